package e2e

import (
	"debug/buildinfo"
	"fmt"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/acmetest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

const (
	forTraffic     = shinglev1.DnsRecord_TRAFFIC
	forOwnership   = shinglev1.DnsRecord_OWNERSHIP
	forCertificate = shinglev1.DnsRecord_CERTIFICATE
)

func TestDomainsGoFromPendingToCertifiedWhileAnotherTenantsDoNotPointHere(t *testing.T) {
	r := newACMERig(t, false)
	r.site("acme/web", newOrigin(t, "astray"))
	astray := numbered("d%d.astray.test", 200)
	for _, name := range astray[20:] {
		r.dns.Stall(name)
	}
	r.addBatch("web", astray[:20])
	r.addBatch("web", astray[20:])

	r.certifyByHTTP()
	waiting := 0
	for _, name := range astray {
		if r.orderOf(name).GetFailures() == 0 {
			waiting++
		}
	}
	if waiting == 0 {
		t.Error("the name that points here has waited for all those that do not")
	}
	r.certifyByDNS()
	r.renewUnderTraffic()
	r.waitOutCAA()
	r.refuseAnUnderscore()

	if p := r.awaitProblem("acme", astray[0], shinglev1.Problem_RECORD_MISSING); p.GetNextCheckTime() == nil {
		t.Errorf("a name that is astray has %v", p)
	}
	for _, o := range r.acme.Orders("") {
		if !strings.HasSuffix(o.Name, ".globex.test") {
			t.Errorf("%s has been ordered", o.Name)
		}
	}
	r.expectNoAnswers()
}

func (r *acmeRig) orderOf(name string) (o *model.Order) {
	r.view(func(tx *store.Tx) (err error) { o, err = issuingdb.Order(tx, name); return err })
	return o
}

// The shard that the CA sees is slow to learn of the answer that the other presents.
func (r *acmeRig) certifyByHTTP() {
	name := r.nameFor(r.shard, "www%d.globex.test")
	r.run("site put globex/moved -f " + writeFile(r.t, redirectEverything))
	r.second.etcd.SetDelay(300 * time.Millisecond)
	r.claim(name, "moved", forTraffic)
	order := r.awaitOrder(name, name, 1)
	r.second.etcd.SetDelay(0)

	r.public.expect(name, "308")
	d := r.domain("globex", name)
	if c := d.GetCertificate(); d.GetState() != shinglev1.Domain_ACTIVE || len(d.GetProblems()) > 0 || order.Profile != acmetest.ShortLived ||
		c.GetSource() != shinglev1.Certificate_ACME || c.GetAcmeDirectory() != r.acme.Directory || c.GetAcmeAccount() != order.Account {
		r.t.Errorf("after the order %+v, the domain is %v", order, d)
	}
}

// A name whose traffic has not moved, and its wildcard, have their answers up at once.
func (r *acmeRig) certifyByDNS() {
	const name, wildcard = "early.globex.test", "*.early.globex.test"
	holds := []*acmetest.Hold{r.acme.Hold(name, acmetest.Challenge, acmetest.Before), r.acme.Hold(wildcard, acmetest.Challenge, acmetest.Before)}
	r.dns.Set(name, "TXT only-here-for-mail")
	r.claim(name, "web", forOwnership, forCertificate)
	r.run("domain add " + wildcard + " --site globex/web")
	r.checkDNS(wildcard)
	r.awaitHolds(holds...)
	for _, hold := range holds {
		hold.Release()
	}
	r.awaitOrder(name, name, 1)
	r.awaitOrder(wildcard, "any."+name, 1)
	r.public.expect("any."+name, "web")
}

func (r *acmeRig) renewUnderTraffic() {
	name := r.nameFor(r.second, "busy%d.globex.test")
	r.claim(name, "web", forTraffic)
	first := r.awaitOrder(name, name, 1)
	open := r.public.open(name, http2)
	defer r.public.traffic(name, "web")()
	if second := r.renew(name); first.Replaces != "" || second.Replaces == "" || second.Account != first.Account {
		r.t.Errorf("the orders are %+v and %+v", first, second)
	}
	open.expect(name, "web")
}

func (r *acmeRig) waitOutCAA() {
	const name, parent = "shop.strict.globex.test", "strict.globex.test"
	r.dns.Set(parent, `CAA 0 issue "another-ca.test"`)
	r.claim(name, "web", forTraffic)
	eventually(r.t, "the issuer has seen the record", func() bool { return r.orderOf(name).GetFailure() == shinglev1.Problem_CAA_FORBIDS })
	p, retry := r.awaitProblem("globex", name, shinglev1.Problem_CAA_FORBIDS), time.UnixMilli(r.orderOf(name).GetRetryUnixMilli())
	if len(p.GetSeen()) == 0 || p.GetSeen()[0].GetName() != parent || time.Until(retry) < 10*time.Minute || len(r.acme.Orders(name)) > 0 {
		r.t.Errorf("the problem is %v, the next try is at %v, and the orders are %+v", p, retry, r.acme.Orders(name))
	}
	r.dns.Set(parent)
	r.checkDNS(name)
	r.awaitOrder(name, name, 1)
}

func (r *acmeRig) refuseAnUnderscore() {
	const name = "my_shop.odd.globex.test"
	r.dns.Set(name, "CNAME globex.edge.platform.test")
	r.run("domain add " + name + " --site globex/web --verified")
	if d := r.domain("globex", name); len(d.GetProblems()) != 1 || d.GetProblems()[0].GetCode() != shinglev1.Problem_NAME_NOT_ELIGIBLE {
		r.t.Errorf("the new domain is %v", d)
	}
	pair := r.issue("*.odd.globex.test")
	r.run("domain update "+name+" --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	r.expect(name, "web")
	if orders := r.acme.Orders(name); len(orders) > 0 {
		r.t.Errorf("the orders are %+v", orders)
	}
}

func (r *acmeRig) expectNoAnswers() {
	eventually(r.t, "every answer has been cleared", func() bool {
		answers := 0
		r.view(func(tx *store.Tx) error {
			for _, key := range model.ChallengesKeys() {
				answers += len(must(issuingdb.Challenges(tx, key))(r.t).GetAnswers())
			}
			return nil
		})
		return answers == 0
	})
}

// A stop is a side of a step at which an order is held.
type stop struct {
	step   acmetest.Step
	moment acmetest.Moment
}

// strand has the second shard take an order as far as each stop, and returns their names.
func (r *acmeRig) strand(label string, stops ...stop) (names []string, holds []*acmetest.Hold) {
	for _, s := range stops {
		name := r.nameFor(r.second, fmt.Sprintf("%s-%s-%s%%d.globex.test", label, s.moment, s.step))
		names, holds = append(names, name), append(holds, r.acme.Hold(name, s.step, s.moment))
	}
	for _, name := range names {
		r.claim(name, "web", forTraffic)
	}
	r.awaitHolds(holds...)
	return names, holds
}

func TestAnotherShardFinishesAnOrderFromAnyStepAndTheFirstOverwritesNothing(t *testing.T) {
	r := newACMERig(t, true)
	var everywhere []stop
	for _, step := range []acmetest.Step{acmetest.NewOrder, acmetest.Authorization, acmetest.Challenge, acmetest.Finalize, acmetest.Certificate} {
		everywhere = append(everywhere, stop{step, acmetest.Before}, stop{step, acmetest.After})
	}
	killed, _ := r.strand("killed", everywhere...)
	r.second.Kill()
	for _, name := range killed {
		r.awaitOrder(name, name, 1)
	}

	// This time it stands still past its lease, and wakes to find its replies waiting. One
	// is a certificate that has since been replaced.
	r.second.start()
	paused, holds := r.strand("paused",
		stop{acmetest.Certificate, acmetest.After}, stop{acmetest.Finalize, acmetest.Before},
		stop{acmetest.Authorization, acmetest.After}, stop{acmetest.NewOrder, acmetest.After})
	check(t, r.second.Freeze())
	defer r.second.Thaw() //nolint:errcheck // It is for a test that has failed.
	r.renew(paused[0])
	generations := make(map[string]int64)
	for i, name := range paused {
		if i > 0 {
			r.awaitOrder(name, name, 1)
		}
		generations[name] = r.store.Serving(t, name).GetMeta().GetGeneration()
		holds[i].Release()
	}
	check(t, r.second.Thaw())
	later := r.nameFor(r.second, "later%d.globex.test")
	r.claim(later, "web", forTraffic)
	r.awaitOrder(later, later, 1)
	check(t, r.second.Stop())

	for name, generation := range generations {
		if d := r.store.Serving(t, name); d.GetMeta().GetGeneration() != generation || len(r.domain("globex", name).GetProblems()) > 0 {
			t.Errorf("the shard that woke has touched %v", r.domain("globex", name))
		}
	}
	r.awaitOrder(paused[0], paused[0], 2)
	if got, want := len(r.acme.Orders("")), len(killed)+len(paused)+2; got != want {
		t.Errorf("there have been %d orders, want %d", got, want)
	}
	r.expectNoAnswers()
}

func TestTheTestCAIsNotInTheBinary(t *testing.T) {
	for _, module := range must(buildinfo.ReadFile(shingleBinary))(t).Deps {
		if strings.Contains(module.Path, "letsencrypt") {
			t.Errorf("shingle is built with %s", module.Path)
		}
	}
}
