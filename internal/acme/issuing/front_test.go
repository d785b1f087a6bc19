package issuing_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

func (r *acmeRig) wantIssued(t *testing.T, name string) *model.Certificate {
	t.Helper()
	r.add(t, name)
	return r.awaitNew(t, name, nil)
}

func (r *acmeRig) wantWaiting(t *testing.T, name string) {
	t.Helper()
	r.add(t, name)
	r.awaitProblem(t, name, shinglev1.Problem_AWAITING_ALLOWANCE)
}

func TestLimitsThatMatchTheCAsMeetNo429(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{Limits: acmetest.Limits{
		Orders: acmetest.Limit{Count: 3, Per: time.Hour}, Certificates: acmetest.Limit{Count: 2, Per: time.Hour},
	}})
	r.Limits.Orders, r.Limits.Certificates = schedule.Rate{N: 3, Per: time.Hour}, schedule.Rate{N: 2, Per: time.Hour}
	r.schedule(t)
	first := r.wantIssued(t, "a.one.test")
	r.wantIssued(t, "b.one.test")
	r.wantWaiting(t, "c.one.test")
	r.wantIssued(t, "two.test")
	r.wantWaiting(t, "three.test")

	r.control(t, &model.IssuingControl{Reissues: 1, ReissuePerHour: 3600}) // both take these as exempt
	r.awaitNew(t, "a.one.test", first)
	if r.pebble.RateLimited() > 0 {
		t.Errorf("the CA refused %d orders", r.pebble.RateLimited())
	}
}

func TestCAsLowerLimitOnARegisteredDomainHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{Limits: acmetest.Limits{Certificates: acmetest.Limit{Count: 1, Per: time.Hour}}})
	r.schedule(t)
	r.wantIssued(t, "a.one.test")
	r.wantWaiting(t, "b.one.test")
	r.wantWaiting(t, "c.one.test")
	r.wantIssued(t, "two.test")
	if r.pebble.RateLimited() != 1 {
		t.Errorf("the CA refused %d orders, want 1", r.pebble.RateLimited())
	}
}

func TestChangeDuringAnOrder(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{})

	t.Run("a delete leaves nothing, and a move gets a certificate of its own", func(t *testing.T) {
		const deleted, moved = "deleted.test", "moved.test"
		r.schedule(t)
		holds := []*acmetest.Hold{r.pebble.Hold(deleted, acmetest.Challenge, acmetest.After), r.pebble.Hold(moved, acmetest.Certificate, acmetest.After)}
		r.add(t, deleted)
		r.add(t, moved)
		for _, hold := range holds {
			<-hold.Reached()
		}
		r.Delete(t, "acme", deleted)
		r.Write(t, func(tx *store.Tx) error {
			old, err := domaindb.Get(tx, "acme", hostname.MustParse(moved))
			if err != nil {
				return err
			}
			next := proto.CloneOf(old)
			next.Tenant, next.TenantUid, next.Site = "other", 0, &model.SiteRef{Tenant: "other", Id: "web"}
			return domaindb.Move(tx, old, next)
		})
		for _, hold := range holds {
			hold.Release()
		}

		if c := r.awaitNew(t, moved, nil); !leafOf(t, c).Equal(r.wantOrders(t, moved, 2)[1].Leaf) {
			t.Error("the new tenant has the certificate of the old one's order")
		}
		eventually(t, "the answers to be cleared", func() bool { return r.standingAnswers() == 0 })
		for key := range r.Dump(t) {
			if strings.HasPrefix(key, "order/") || strings.HasPrefix(key, "status/") {
				t.Errorf("%s was left behind", key)
			}
		}
		if r.wantOrders(t, deleted, 1)[0].Leaf != nil || r.Serving(t, deleted) != nil {
			t.Error("the deleted domain's order went on")
		}
	})

	t.Run("a reissue that is cancelled finishes what it has begun", func(t *testing.T) {
		const name = "moved.test"
		stop, old := r.schedule(t), r.Serving(t, name).GetCertificate()
		hold := r.pebble.Hold(name, acmetest.Finalize, acmetest.Before)
		r.control(t, &model.IssuingControl{Reissues: 1, ReissuePerHour: 3600})
		<-hold.Reached()
		stop()
		r.control(t, &model.IssuingControl{Reissues: 1})
		r.schedule(t)
		r.awaitNew(t, name, old)
	})
}

func TestHTTP01IsTriedAfterDNS01HasFailed(t *testing.T) {
	t.Parallel()
	const name = "shop.example.com"
	dns, edge := dnstest.New(t), httptest.NewUnstartedServer(nil)
	t.Cleanup(edge.Close)
	r := newACMERig(t, dns, acmetest.Config{DNS: dns.Addr, HTTPPort: netip.MustParseAddrPort(edge.Listener.Addr().String()).Port()})
	edge.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_ = r.View(req.Context(), func(tx *store.Tx) error { // the CA then finds no answer
			o, err := issuingdb.Order(tx, name)
			fmt.Fprint(w, o.GetAttempt().GetKeyAuthorization())
			return err
		})
	})
	edge.Start()
	r.delegate(t, name) // to a zone that nobody serves
	r.schedule(t)
	r.add(t, name)
	r.awaitProblem(t, name, shinglev1.Problem_VALIDATION_FAILED)
	r.endWait(t, name)
	r.awaitNew(t, name, nil)
	r.wantOrders(t, name, 2)
}
