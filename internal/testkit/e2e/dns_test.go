package e2e

import (
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
)

// useDNS restarts the shard with a resolver of the test's own, and allows origins only 127.0.0.1.
func (r *rig) useDNS() *dnstest.Server {
	dns := dnstest.New(r.t)
	check(r.t, r.shard.Stop())
	r.shard.Origins, r.shard.Flags = "127.0.0.1/32", append(r.shard.Flags, "--dns-addr", dns.Addr.String())
	r.shard.start()
	r.shard.await("Envoy connected")
	return dns
}

func named(o *origin, name string) string { return strings.Replace(o.URL, "127.0.0.1", name, 1) }

func TestAnOriginWhoseDNSStallsHoldsUpOnlyItsOwnSite(t *testing.T) {
	r := newRig(t)
	dns, slow := r.useDNS(), newOrigin(t, "slow")
	dns.Stall("slow.origin.test")
	r.run("site put acme/slow --origin " + named(slow, "slow.origin.test."))
	r.serve("acme/slow", "slow.acme.test")

	// An Envoy starts, and another tenant gets an origin, while the lookup is under way.
	stalled := make(chan string, 1)
	go func() { stalled <- r.visit("slow.acme.test") }()
	eventually(t, "DNS is asked", func() bool { return dns.Asked("slow.origin.test") > 0 })
	e := r.newEdge("second", r.xds.Addr())
	dns.Set("quick.origin.test", "A 127.0.0.1")
	r.run("site put bystander/quick --origin " + named(newOrigin(t, "quick"), "quick.origin.test."))
	r.serve("bystander/quick", "quick.bystander.test")
	r.expect("quick.bystander.test", "quick")
	e.expect("quick.bystander.test", "quick")
	if got := <-stalled; got != "503" {
		t.Errorf("the visit to the stalled site got %s", got)
	}

	dns.Set("slow.origin.test", "A 127.0.0.1")
	eventually(t, "the site recovers with its DNS", func() bool { return r.visit("slow.acme.test") == "slow" })
}

func TestAnOriginIsNotFollowedOutOfTheAllowedRanges(t *testing.T) {
	r := newRig(t)
	dns, allowed := r.useDNS(), newOrigin(t, "allowed")
	denied := &origin{label: "denied"}
	denied.Server = httptest.NewUnstartedServer(denied)
	check(t, denied.Listener.Close())
	denied.Listener = must(net.Listen("tcp", strings.Replace(allowed.Listener.Addr().String(), "127.0.0.1", "127.0.0.2", 1)))(t)
	denied.Start()
	t.Cleanup(denied.Close)

	url := named(allowed, "moving.origin.test.")
	dns.Set("moving.origin.test", "A 127.0.0.1")
	r.run("site put acme/web --origin " + url)
	r.serve("acme/web", "shop.acme.test")
	r.expect("shop.acme.test", "allowed")
	dns.Set("moving.origin.test", "A 127.0.0.2")
	eventually(t, "the origin is taken away", func() bool { return r.visit("shop.acme.test") == "503" })
	r.refuse(2, "not a public address", "site put acme/direct --origin "+denied.URL)
	if n := denied.requests.Load(); n > 0 {
		t.Errorf("the denied origin has had %d requests", n)
	}

	// The operator can allow it to one site, and the traffic to the other still does not move.
	r.run("site put acme/inside --allow-origins 127.0.0.2/32 --origin " + url)
	r.serve("acme/inside", "inside.acme.test")
	r.expect("inside.acme.test", "denied")
	r.expect("shop.acme.test", "503")
}

func TestAnOriginGoesWithItsNameAndNotWithTheResolver(t *testing.T) {
	r := newRig(t)
	dns, web := r.useDNS(), newOrigin(t, "web")
	serves := func(want string) {
		t.Helper()
		eventually(t, "the site gives "+want, func() bool { return r.visit("shop.acme.test") == want })
	}
	dns.Set("app.origin.test", "A 127.0.0.1")
	r.run("site put acme/web --origin " + named(web, "app.origin.test."))
	r.serve("acme/web", "shop.acme.test")
	r.expect("shop.acme.test", "web")

	dns.Set("app.origin.test")
	serves("503")
	dns.Set("app.origin.test", "A 127.0.0.1")
	serves("web")
	r.diagnose(0)

	dns.Stop()
	r.shard.await("cannot resolve an origin")
	r.shard.await("the DNS resolver is failing")
	contains(t, "the findings", r.diagnose(10, shinglev1.Finding_RESOLVER_FAILING), dns.Addr.String())
	r.expect("shop.acme.test", "web")
}
