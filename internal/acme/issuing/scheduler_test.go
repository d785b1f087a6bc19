package issuing_test

import (
	"bytes"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestFirstCertificates(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{RequireEAB: true, BadNoncePercent: 5})
	r.Profile = acmetest.ShortLived
	// Two that both take every partition for theirs, as happens while the roster changes.
	r.schedule(t)
	r.schedule(t)

	t.Run("by HTTP-01, from one account and one order", func(t *testing.T) {
		r.add(t, "shop.example.com")
		c := r.awaitNew(t, "shop.example.com", nil)
		order, accounts := r.wantOrders(t, "shop.example.com", 1)[0], r.fleet(t).Accounts
		if len(accounts) != 1 || accounts[0].GetUrl() != order.Account || accounts[0].GetId() != c.GetAccount() || order.Profile != acmetest.ShortLived {
			t.Errorf("the order is %+v, of accounts %v", order, accounts)
		}
		if c.GetSource() != shinglev1.Certificate_ACME || c.GetRenewUnix() <= time.Now().Unix() || c.GetRenewUnix() >= c.GetNotAfterUnix() || !c.GetPointed() {
			t.Errorf("the certificate is %v", c)
		}
		// A public CA's leaf has some 1,000 bytes, with its SCTs.
		if size := proto.Size(r.Serving(t, "shop.example.com")) - len(c.GetLeaf()); size > 500 {
			t.Errorf("the record has %d bytes besides its leaf", size)
		}
		if o := r.order(t, "shop.example.com"); o != nil {
			t.Errorf("%v was left behind", o)
		}
	})

	t.Run("by DNS-01 for a wildcard and before traffic moves, and none for a borrower", func(t *testing.T) {
		r.Put(t, storetest.Domain("acme", "*.wild.example.com"))
		r.awaitProblem(t, "*.wild.example.com", shinglev1.Problem_DELEGATION_MISSING)
		r.add(t, "a.wild.example.com")
		r.delegate(t, "*.wild.example.com")
		r.Write(t, func(tx *store.Tx) error { return issuingdb.RetryOrderNow(tx, r.Serving(t, "*.wild.example.com")) })
		r.awaitNew(t, "*.wild.example.com", nil)

		r.delegate(t, "moving.example.com")
		r.dns.Set("moving.example.com", "A 192.0.2.1")
		r.Put(t, storetest.Domain("acme", "moving.example.com"))
		if r.awaitNew(t, "moving.example.com", nil).GetPointed() {
			t.Error("it is taken to point at the edge")
		}
		r.wantOrders(t, "a.wild.example.com", 0)
	})

	t.Run("never for a name with an underscore", func(t *testing.T) {
		r.add(t, "my_shop.example.com")
		if r.problem(t, "my_shop.example.com", shinglev1.Problem_NAME_NOT_ELIGIBLE) == nil {
			t.Error("it is not refused at once")
		}
		r.add(t, "after.example.com")
		r.awaitNew(t, "after.example.com", nil)
		r.wantOrders(t, "my_shop.example.com", 0)
		if r.dns.Asked("my_shop.example.com") > 0 {
			t.Error("DNS was asked about it")
		}
	})

	t.Run("not while CAA forbids, and again once it does not", func(t *testing.T) {
		const name = "www.caa.example.com"
		r.dns.Set("caa.example.com", `CAA 0 issue "other.example"`)
		r.add(t, name)
		p := r.awaitProblem(t, name, shinglev1.Problem_CAA_FORBIDS)
		r.wantOrders(t, name, 0)
		if p.GetNextCheckTime().AsTime().Sub(p.GetStartTime().AsTime()) < 10*time.Minute {
			t.Errorf("the retry is not slow: %v", p)
		}
		r.dns.Set("caa.example.com")
		r.Write(t, func(tx *store.Tx) error { return issuingdb.RetryOrderNow(tx, r.Serving(t, name)) })
		r.awaitNew(t, name, nil)
	})

	t.Run("not when the CA's own look at CAA forbids", func(t *testing.T) {
		r.pebble.ForbidByCAA("late.example.com", true)
		r.add(t, "late.example.com")
		r.awaitProblem(t, "late.example.com", shinglev1.Problem_CAA_FORBIDS)
	})

	t.Run("not while the CA has paused the name, which only the operator can end", func(t *testing.T) {
		r.pebble.RefuseNext(acmetest.NewOrder, http.StatusTooManyRequests, "rateLimited",
			"Your account is temporarily prevented from requesting certificates for paused.example.com and possibly others. Please visit: https://ca.example/unpause?jwt=secret")
		r.add(t, "paused.example.com")
		if p := r.awaitProblem(t, "paused.example.com", shinglev1.Problem_CA_REFUSED); p.GetActor() != shinglev1.Problem_OPERATOR {
			t.Errorf("the problem is %v", p)
		}
		for key, value := range r.Dump(t) {
			if strings.Contains(value, "jwt=") {
				t.Errorf("%s has the link", key)
			}
		}
		r.Delete(t, "acme", "paused.example.com")
	})

	t.Run("for one tenant while another's 200 point elsewhere", func(t *testing.T) {
		before := len(r.pebble.Orders(""))
		for batch := range 10 {
			r.Write(t, func(tx *store.Tx) (err error) {
				for i := range 20 {
					err = errors.Join(err, domaindb.Put(tx, storetest.Domain("other", fmt.Sprintf("n%d-%d.astray.test", batch, i))))
				}
				return err
			})
		}
		r.add(t, "good.example.com")
		r.awaitNew(t, "good.example.com", nil)
		r.awaitProblem(t, "n9-19.astray.test", shinglev1.Problem_RECORD_MISSING)
		r.wantOrders(t, "", before+1)
	})
	eventually(t, "the answers to be cleared", func() bool { return r.standingAnswers() == 0 })
}

func TestRenewal(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{ARIRetry: time.Second})
	r.schedule(t)
	const name = "shop.example.com"
	r.add(t, name)
	first := r.awaitNew(t, name, nil)
	c := first
	renew := func(t *testing.T) (replaces string, order acmetest.Order) {
		t.Helper()
		id, err := acme.ARIUniqueIdentifier(leafOf(t, c))
		must(t, err)
		r.renewNow(t, c)
		c = r.awaitNew(t, name, c)
		orders := r.pebble.Orders(name)
		return id, orders[len(orders)-1]
	}

	t.Run("follows the CA's advice, and says what it replaces", func(t *testing.T) {
		if id, order := renew(t); order.Replaces != id {
			t.Errorf("the order replaces %q, want %q", order.Replaces, id)
		}
		r.wantOrders(t, name, 2)
	})

	t.Run("goes on if the certificate counts as replaced already", func(t *testing.T) {
		d := r.Serving(t, name) // as a restore from backup would leave it
		d.Certificate, c = first, first
		r.Put(t, d)
		if _, order := renew(t); order.Replaces != "" {
			t.Errorf("the order replaces %q", order.Replaces)
		}
		r.wantOrders(t, name, 3)
	})

	t.Run("moves to an imported account, which replaces nothing of another's", func(t *testing.T) {
		client := acmeclient.New(r.Config)
		defer client.Close()
		keys := []*ecdsa.PrivateKey{certstest.NewKey(), certstest.NewKey()}
		account, err := client.Register(t.Context(), keys[0], false)
		must(t, err)
		for _, key := range keys { // the CA does not know the second
			r.Write(t, func(tx *store.Tx) error { _, err := issuingdb.AddAccount(tx, r.Directory, key, true); return err })
		}
		eventually(t, "the import", func() bool { return r.fleet(t).Current(r.Directory).GetUrl() == account.Location })
		if refusal := r.fleet(t).Accounts[2].GetRefusal(); !strings.Contains(refusal, "accountDoesNotExist") {
			t.Errorf("the unknown account's refusal is %q", refusal)
		}
		if _, order := renew(t); order.Replaces != "" || order.Account != account.Location {
			t.Errorf("the order is %+v", order)
		}
	})

	t.Run("stays with its account whyever the CA refuses an import", func(t *testing.T) {
		before := r.fleet(t).Current(r.Directory).GetId()
		key := certstest.NewKey()
		r.pebble.RefuseNext(acmetest.NewAccount, http.StatusBadRequest, "badPublicKey", "the key is too weak")
		r.Write(t, func(tx *store.Tx) error { _, err := issuingdb.AddAccount(tx, r.Directory, key, true); return err })
		eventually(t, "the account before", func() bool { return r.fleet(t).Current(r.Directory).GetId() == before })
		if refusal := r.fleet(t).Accounts[3].GetRefusal(); !strings.Contains(refusal, "too weak") {
			t.Errorf("the refusal is %q", refusal)
		}
	})

	t.Run("goes on for a name that shares its traffic with another edge", func(t *testing.T) {
		const shared = "shared.example.com"
		r.delegate(t, shared)
		r.add(t, shared)
		old := r.awaitNew(t, shared, nil)
		r.dns.Set(shared, "A 127.0.0.1", "A 127.0.0.2")
		r.renewNow(t, old)
		if !r.awaitNew(t, shared, old).GetPointed() {
			t.Error("it is forgotten that it pointed at the edge")
		}
		r.Delete(t, "acme", shared)
	})

	t.Run("stops for a name that has left, whose certificate stays", func(t *testing.T) {
		const left = "left.example.com"
		var start eventlog.Cursor
		r.read(t, func(tx *store.Tx) (err error) { start, err = eventlog.End(tx); return err })
		r.delegate(t, left)
		r.add(t, left)
		old := r.awaitNew(t, left, nil)
		r.dns.Set(left, "A 192.0.2.1")
		r.renewNow(t, old)
		r.awaitProblem(t, left, shinglev1.Problem_RECORD_WRONG)
		r.awaitProblem(t, left, shinglev1.Problem_RENEWAL_FAILING)
		r.awaitMetric(t, `shingle_issuing_domains{state="renewal_failing"} 1`)
		r.wantOrders(t, left, 1)
		if !bytes.Equal(r.Serving(t, left).GetCertificate().GetLeaf(), old.GetLeaf()) {
			t.Error("the certificate has changed")
		}
		var actions []shinglev1.Event_Action
		r.read(t, func(tx *store.Tx) error {
			page, err := eventlog.Read(tx, start)
			for _, e := range page.Events {
				if strings.HasSuffix(e.GetResources()[0], left) {
					actions = append(actions, e.GetAction())
				}
			}
			return err
		})
		if fmt.Sprint(actions) != "[CERTIFICATE_ISSUED WENT_LIVE CERTIFICATE_FAILED PROBLEM_STARTED]" {
			t.Errorf("the events are %v", actions)
		}
		r.Delete(t, "acme", left)
		if r.order(t, left) != nil {
			t.Error("the order outlasts its domain")
		}
	})

	t.Run("takes over from an upload only if asked to", func(t *testing.T) {
		for name, handOver := range map[string]bool{"kept.example.com": false, "handed.example.com": true} {
			b, err := r.ca.Issue(time.Now().Add(-80*24*time.Hour), life, hostname.MustParse(name))
			must(t, err)
			d := storetest.Domain("acme", name)
			d.HandOver = handOver
			r.dns.Set(name, "A 127.0.0.1")
			r.Upload(t, d, b)
		}
		eventually(t, "the handover", func() bool {
			return r.Serving(t, "handed.example.com").GetCertificate().GetSource() == shinglev1.Certificate_ACME
		})
		r.awaitProblem(t, "kept.example.com", shinglev1.Problem_UPLOAD_EXPIRING)
		r.wantOrders(t, "kept.example.com", 0)
	})

	t.Run("waits out a pause, and is forced by a reissue", func(t *testing.T) {
		r.control(t, &model.IssuingControl{Paused: true, Reissues: 1, ReissuePerHour: 3600})
		r.add(t, "paused.example.com")
		r.awaitMetric(t, `shingle_issuing_domains{state="waiting"} 1`)
		r.awaitMetric(t, `shingle_issuing_domains{state="reissuing"} 2`)
		r.awaitProblem(t, "paused.example.com", shinglev1.Problem_ISSUING_PAUSED)
		r.wantOrders(t, "paused.example.com", 0)

		r.control(t, &model.IssuingControl{Reissues: 1, ReissuePerHour: 3600})
		for _, c := range []*model.Certificate{r.awaitNew(t, name, c), r.awaitNew(t, "paused.example.com", nil)} {
			if c.GetReissues() != 1 {
				t.Errorf("%s would be reissued again", leafOf(t, c).DNSNames)
			}
		}
	})
}

// holdEachStep returns, by name, the holds of orders that have each come to another step.
func (r *acmeRig) holdEachStep(t *testing.T, parent string) map[string]*acmetest.Hold {
	t.Helper()
	holds := make(map[string]*acmetest.Hold)
	for _, step := range []acmetest.Step{acmetest.NewOrder, acmetest.Authorization, acmetest.Challenge, acmetest.Finalize, acmetest.Certificate} {
		for _, moment := range []acmetest.Moment{acmetest.Before, acmetest.After} {
			name := fmt.Sprintf("%s-%s.%s", moment, step, parent)
			holds[name] = r.pebble.Hold(name, step, moment)
			r.add(t, name)
		}
	}
	for _, hold := range holds {
		<-hold.Reached()
	}
	return holds
}

func TestOrderIsResumedAfterEachStep(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{})

	t.Run("when its scheduler has stopped", func(t *testing.T) {
		stop := r.schedule(t)
		holds := r.holdEachStep(t, "stopped.test")
		stop()
		for key, value := range r.Dump(t) {
			// The object identifier of an ECDSA key, with the length that it has only in PKCS#8.
			if strings.Contains(value, "\x02\x01\x00\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01") {
				t.Errorf("%s has a key that is not sealed", key)
			}
		}
		r.schedule(t)
		for name := range holds {
			r.endWait(t, name)
		}
		for name := range holds {
			if c := r.awaitNew(t, name, nil); !bytes.Equal(c.GetLeaf(), r.wantOrders(t, name, 1)[0].Leaf.Raw) {
				t.Errorf("%s does not have its order's certificate", name)
			}
		}
	})

	t.Run("when its scheduler stands still, and that one then overwrites nothing", func(t *testing.T) {
		r.schedule(t)
		holds := r.holdEachStep(t, "paused.test")
		still := r.metrics
		// A request that is on its way cannot be called back. See the client's tests for one that is not.
		delete(holds, "before-new-order.paused.test")
		r.Delete(t, "acme", "before-new-order.paused.test")
		stop := r.schedule(t)
		first, newer := make(map[string]*model.Certificate), make(map[string]*model.Certificate)
		for name := range holds {
			r.endWait(t, name)
		}
		for name := range holds {
			first[name] = r.awaitNew(t, name, nil)
		}
		r.control(t, &model.IssuingControl{Reissues: 1, ReissuePerHour: 100_000})
		for name := range holds {
			newer[name] = r.awaitNew(t, name, first[name])
		}
		stop()

		// It takes up a name again only once its job for that name is over.
		r.metrics = still
		r.control(t, &model.IssuingControl{Paused: true, Reissues: 2, ReissuePerHour: 1})
		for _, hold := range holds {
			hold.Release()
		}
		r.awaitMetric(t, `shingle_issuing_domains{state="reissuing"} 19`)
		for name := range holds {
			r.wantOrders(t, name, 2)
			if !bytes.Equal(r.Serving(t, name).GetCertificate().GetLeaf(), newer[name].GetLeaf()) || r.order(t, name) != nil {
				t.Errorf("%s has lost its newer certificate, or has an order", name)
			}
		}
	})
}

func TestLimits(t *testing.T) {
	t.Parallel()
	dns, nothing := dnstest.New(t), httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(nothing.Close)
	// This CA looks for answers, and finds none.
	r := newACMERig(t, dns, acmetest.Config{DNS: dns.Addr, HTTPPort: netip.MustParseAddrPort(nothing.Listener.Addr().String()).Port()})
	r.Limits.Failures, r.Limits.Orders = schedule.Rate{N: 2, Per: time.Hour}, schedule.Rate{N: 4, Per: 4 * time.Hour}

	t.Run("on failures hold for a name that is added again", func(t *testing.T) {
		const name = "unseen.example.com"
		r.schedule(t)
		for range 2 {
			r.add(t, name)
			if p := r.awaitProblem(t, name, shinglev1.Problem_VALIDATION_FAILED); !strings.Contains(p.GetMessage(), "404") {
				t.Errorf("the CA's reason is missing from %q", p.GetMessage())
			}
			r.Delete(t, "acme", name)
		}
		r.add(t, name)
		if p := r.awaitProblem(t, name, shinglev1.Problem_AWAITING_ALLOWANCE); time.Until(p.GetEstimateTime().AsTime()) < 25*time.Minute {
			t.Errorf("the problem is %v", p)
		}
		r.wantOrders(t, name, 2)
		if r.standingAnswers() > 0 {
			t.Error("an answer was left standing")
		}
	})

	t.Run("on orders are shared, and give an estimate", func(t *testing.T) {
		r.schedule(t)
		r.schedule(t)
		for i := range 5 {
			r.add(t, fmt.Sprintf("n%d.example.net", i))
		}
		eventually(t, "two orders, and estimates for the other three", func() bool {
			var failed, waiting int
			for i := range 5 {
				name := fmt.Sprintf("n%d.example.net", i)
				if r.problem(t, name, shinglev1.Problem_VALIDATION_FAILED) != nil {
					failed++
				} else if time.Until(r.problem(t, name, shinglev1.Problem_AWAITING_ALLOWANCE).GetEstimateTime().AsTime()) > 150*time.Minute {
					waiting++
				}
			}
			return failed == 2 && waiting == 3
		})
		r.wantOrders(t, "", 4)
	})

	t.Run("of the CA's own are obeyed across a restart", func(t *testing.T) {
		for i := range 5 {
			r.Delete(t, "acme", fmt.Sprintf("n%d.example.net", i))
		}
		r.Limits = schedule.DefaultLimits()
		r.Limits.Orders = schedule.Rate{}
		r.pebble.RefuseOrders(time.Hour)
		stop := r.schedule(t)
		r.add(t, "refused.example.org")
		// The estimate of the last scheduler gives the same code, before the CA has been asked.
		eventually(t, "the CA's refusal is stored", func() bool {
			return strings.Contains(r.problem(t, "refused.example.org", shinglev1.Problem_AWAITING_ALLOWANCE).GetMessage(), "asked for a wait")
		})
		stop()

		r.schedule(t)
		r.add(t, "next.example.org")
		r.awaitMetric(t, `shingle_issuing_domains{state="waiting"} 1`)
		p := r.awaitProblem(t, "next.example.org", shinglev1.Problem_AWAITING_ALLOWANCE)
		if n := r.pebble.RateLimited(); n != 1 || time.Until(p.GetEstimateTime().AsTime()) < 55*time.Minute {
			t.Errorf("the CA refused %d orders, and the problem is %v", n, p)
		}
	})
}

func TestSetUpThatTheCARefusesIsShownToAll(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{RequireEAB: true})
	r.add(t, "shop.example.com")
	right := r.CA
	for want, spoil := range map[string]func(){
		"externalAccountRequired": func() { r.Binding = acme.EAB{} },
		`no profile "eternal"`:    func() { r.Profile = "eternal" },
	} {
		spoil()
		stop := r.schedule(t)
		eventually(t, want, func() bool {
			p := r.problem(t, "shop.example.com", shinglev1.Problem_CA_REFUSED)
			return strings.Contains(p.GetMessage(), want) && p.GetActor() == shinglev1.Problem_OPERATOR
		})
		stop()
		r.CA = right
	}
	stop := r.schedule(t)
	r.awaitNew(t, "shop.example.com", nil)
	if len(r.fleet(t).Accounts) != 1 {
		t.Errorf("the accounts are %v", r.fleet(t).Accounts)
	}
	stop()

	broken := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(broken.Close)
	r.Directory = broken.URL
	r.Roots.AddCert(broken.Certificate())
	r.schedule(t)
	r.add(t, "next.example.com")
	r.awaitProblem(t, "next.example.com", shinglev1.Problem_CA_UNREACHABLE)
}

func TestOrdersOfNoMoreUseAreCleared(t *testing.T) {
	t.Parallel()
	r := newACMERig(t, dnstest.New(t), acmetest.Config{})
	waiting, uploaded, borrower, gone := storetest.NameIn(7, "a.test"), storetest.NameIn(7, "b.test"), storetest.NameIn(7, "c.test"), storetest.NameIn(7, "d.test")
	for _, name := range []string{waiting, uploaded, borrower} {
		r.add(t, name)
		d := r.Serving(t, name)
		r.Write(t, func(tx *store.Tx) error {
			return errors.Join(issuingdb.PutOrder(tx, model.NewOrder(d)), domaindb.SetIssuerProblem(tx, d, &shinglev1.Problem{Code: shinglev1.Problem_CA_REFUSED}))
		})
	}
	r.Write(t, func(tx *store.Tx) error { return issuingdb.PutOrder(tx, &model.Order{Hostname: gone, DomainUid: 1}) })
	r.Upload(t, r.Serving(t, uploaded), storetest.Bundle(t, uploaded))
	must(t, r.shard.Await(t.Context(), r.Put(t, storetest.Domain("acme", "*.c.test"))))

	must(t, r.newScheduler(t).Tidy(t.Context(), 7))
	var left []string
	for key := range r.Dump(t) {
		if strings.HasPrefix(key, "order/") || strings.HasPrefix(key, "status/") {
			left = append(left, key)
		}
	}
	if len(left) != 2 || !strings.Contains(left[0], waiting) || !strings.Contains(left[1], waiting) {
		t.Errorf("what is left is %q", left)
	}
}
