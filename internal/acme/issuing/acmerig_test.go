package issuing_test

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

var zone = hostname.MustParse("acme.platform.test")

// An acmeRig adds Pebble and a resolver to a rig. It is the presenter, and only keeps the
// answers: the tests with Envoy have them found.
type acmeRig struct {
	*rig
	issuing.CA
	fallbacks []issuing.CA
	pebble    *acmetest.CA
	dns       *dnstest.Server
	metrics   *telemetry.Metrics // of the latest scheduler
	answers   sync.Map
}

func newACMERig(t *testing.T, dns *dnstest.Server, c acmetest.Config) *acmeRig {
	t.Helper()
	r := &acmeRig{rig: newRig(t), dns: dns}
	r.pebble, r.CA = newCA(t, c)
	<-r.shard.Ready()
	return r
}

func newCA(t *testing.T, c acmetest.Config) (pebble *acmetest.CA, ca issuing.CA) {
	t.Helper()
	pebble = acmetest.New(t, c)
	roots, err := os.ReadFile(pebble.TLSRootFile)
	must(t, err)
	ca.Directory, ca.Roots, ca.Limits = pebble.Directory, x509.NewCertPool(), schedule.DefaultLimits()
	ca.Roots.AppendCertsFromPEM(roots)
	if c.RequireEAB {
		ca.Binding = acme.EAB{KeyID: pebble.EABKeyID, MACKey: pebble.EABKey}
	}
	return pebble, ca
}

func (r *acmeRig) acme() *issuing.ACME {
	return &issuing.ACME{CAs: append([]issuing.CA{r.CA}, r.fallbacks...)}
}

func (r *acmeRig) Present(_ context.Context, a challenge.Answer) error {
	r.answers.Store(a, true)
	return nil
}

func (r *acmeRig) Clear(_ context.Context, a challenge.Answer) error {
	r.answers.Delete(a)
	return nil
}

func (r *acmeRig) standingAnswers() (n int) {
	for range r.answers.Range {
		n++
	}
	return n
}

// schedule starts a scheduler for every partition, as another process would.
func (r *acmeRig) schedule(t *testing.T) (stop func()) {
	t.Helper()
	return background(t, r.newScheduler(t).Run)
}

func (r *acmeRig) newScheduler(t *testing.T) *issuing.Scheduler {
	t.Helper()
	dns, err := dnscheck.New(dnscheck.Config{
		Edge: dnscheck.Edge{Addresses: []netip.Addr{netip.MustParseAddr("127.0.0.1")}}, Resolver: r.dns.Resolver(), ChallengeZone: zone,
	})
	must(t, err)
	r.metrics = telemetry.NewMetrics()
	return issuing.NewScheduler(issuing.SchedulerConfig{
		ACME: *r.acme(), Shard: "only", Store: r.Replica(), Copy: r.shard, Duties: model.AllPartitions,
		DNS: dns, Presenter: r, Meter: r.metrics.Meter, Log: slog.New(slog.NewTextHandler(t.Output(), nil)),
	})
}

// add adds a domain of acme's that points at the edge.
func (r *acmeRig) add(t *testing.T, name string) {
	t.Helper()
	r.dns.Set(name, "A 127.0.0.1")
	r.Put(t, storetest.Domain("acme", name))
}

func (r *acmeRig) delegate(t *testing.T, text string) {
	t.Helper()
	name := hostname.MustParse(text)
	r.read(t, func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, "acme")
		r.dns.Set(challenge.DelegationName(name), "CNAME "+challenge.DelegationTarget(zone, tenant.GetMeta().GetUid(), name)+".")
		return err
	})
}

func (r *acmeRig) read(t *testing.T, fn func(*store.Tx) error) {
	t.Helper()
	must(t, r.View(t.Context(), fn))
}

func (r *acmeRig) fleet(t *testing.T) (fleet model.Issuing) {
	t.Helper()
	r.read(t, func(tx *store.Tx) (err error) { fleet, err = issuingdb.Fleet(tx); return err })
	return fleet
}

func (r *acmeRig) order(t *testing.T, name string) (o *model.Order) {
	t.Helper()
	r.read(t, func(tx *store.Tx) (err error) { o, err = issuingdb.Order(tx, name); return err })
	return o
}

func (r *acmeRig) control(t *testing.T, c *model.IssuingControl) {
	t.Helper()
	r.Write(t, func(tx *store.Tx) error { return issuingdb.PutControl(tx, c) })
}

// endWait makes it time for a name's order to go on, and has the name looked at.
func (r *acmeRig) endWait(t *testing.T, name string) {
	t.Helper()
	r.Write(t, func(tx *store.Tx) error {
		o, err := issuingdb.Order(tx, name)
		if o == nil {
			return err
		}
		o.RetryUnixMilli = 0
		d, err := domaindb.Serving(tx, hostname.MustParse(name))
		return errors.Join(err, issuingdb.PutOrder(tx, o), domaindb.Put(tx, d))
	})
}

// eventually waits for something that sends no event.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(45 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// awaitNew returns the certificate that name gets in place of old, which may be nil.
func (r *acmeRig) awaitNew(t *testing.T, name string, old *model.Certificate) (c *model.Certificate) {
	t.Helper()
	eventually(t, "a certificate for "+name, func() bool {
		c = r.Serving(t, name).GetCertificate()
		return !bytes.Equal(c.GetLeaf(), old.GetLeaf())
	})
	return c
}

// problem returns that of name's problems, as the API would show them, which has code.
func (r *acmeRig) problem(t *testing.T, name string, code shinglev1.Problem_Code) (found *shinglev1.Problem) {
	t.Helper()
	d := r.Serving(t, name)
	r.read(t, func(tx *store.Tx) error {
		status, err := domaindb.Status(tx, d)
		for _, p := range r.acme().Rules(r.fleet(t)).Explain(time.Now(), d, status.GetIssuer()) {
			if p.GetCode() == code {
				found = p
			}
		}
		return err
	})
	return found
}

func (r *acmeRig) awaitProblem(t *testing.T, name string, code shinglev1.Problem_Code) (p *shinglev1.Problem) {
	t.Helper()
	eventually(t, code.String()+" for "+name, func() bool { p = r.problem(t, name, code); return p != nil })
	return p
}

func (r *acmeRig) awaitMetric(t *testing.T, line string) {
	t.Helper()
	eventually(t, line, func() bool {
		page := httptest.NewRecorder()
		r.metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return strings.Contains(page.Body.String(), line+"\n")
	})
}

func (r *acmeRig) wantOrders(t *testing.T, name string, want int) []acmetest.Order {
	t.Helper()
	orders := r.pebble.Orders(name)
	if len(orders) != want {
		t.Fatalf("the CA has %d orders for %s, want %d", len(orders), name, want)
	}
	return orders
}

func leafOf(t *testing.T, c *model.Certificate) *x509.Certificate {
	t.Helper()
	leaf, err := x509.ParseCertificate(c.GetLeaf())
	must(t, err)
	return leaf
}

// renewNow has the CA suggest that a certificate be renewed at once.
func (r *acmeRig) renewNow(t *testing.T, c *model.Certificate) {
	t.Helper()
	r.pebble.SuggestRenewal(leafOf(t, c), time.Now().Add(-24*time.Hour), time.Now().Add(time.Hour))
}
