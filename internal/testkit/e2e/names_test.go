package e2e

import (
	"crypto/tls"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

func TestEverySpellingOfANameReachesOneDomain(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newOrigin(t, "web"))
	pair := r.issue("SHOP.Example.com")
	r.run("domain add Shop.Example.COM. --site acme/web --verified --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)

	r.expect("Shop.Example.com", "web")
	r.expect("shop.example.com", "web")
	if hosts := r.hosts(); !slices.Equal(hosts, []string{"shop.example.com"}) {
		t.Errorf("Envoy has hosts %v, want one", hosts)
	}
	if !r.hello("shop.example.com.") {
		t.Error("an SNI with a final dot is refused")
	}

	r.serve("acme/web", "bücher.example.com")
	r.expect("xn--bcher-kva.example.com", "web")
}

func TestAPortOrAFinalDotInTheHostIsIgnored(t *testing.T) {
	r := newRig(t)
	r.serveOwn("*.example.com", "web")
	for i, suffix := range []string{":443", ".", ".:8443"} {
		for _, protocol := range []string{http1, http2} {
			prefix := string(rune('a'+i)) + protocol[:2]
			b := r.open(prefix+".example.com", protocol)
			for range 2 { // cold, then warm
				b.expect(prefix+".example.com"+suffix, "web")
				b.expect(prefix+"-Sibling.example.com"+suffix, "web")
			}
		}
	}
}

func TestAnExactNameBeatsAWildcardWhicheverLoadsFirst(t *testing.T) {
	r := newRig(t)
	r.serveOwn("*.example.com", "wild")
	r.site("acme/app", newOrigin(t, "app"))
	pair := r.issue("app.example.com")
	r.run("domain add app.example.com --site acme/app --verified --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)

	first := r.open("x.example.com", http2)
	first.expect("x.example.com", "wild")
	first.expect("app.example.com", "app")
	exact := r.open("app.example.com", http2)
	exact.expect("app.example.com", "app")
	if !exact.leaf.Equal(pair.Cert) {
		t.Errorf("app.example.com is served with a certificate for %v", exact.leaf.DNSNames)
	}

	// A wildcard covers one label.
	r.expect("a.b.example.com", refused)
	r.expect("example.com", refused)
	first.expect("a.x.example.com", "404")

	// A name that is loaded passes from the wildcard to an exact domain, and back.
	r.serve("acme/app", "x.example.com")
	first.expect("x.example.com", "app")
	r.run("domain delete x.example.com --wait")
	first.expect("x.example.com", "wild")
	r.run("domain delete *.example.com --wait")
	r.expect("x.example.com", refused)
	r.expect("app.example.com", "app")
}

func TestCertificatesAreBorrowedOnlyFromOwnAndSharedWildcards(t *testing.T) {
	r := newRig(t)
	r.run("tenant create platform")
	r.run("site put platform/app --shared --origin " + newOrigin(t, "v1").URL)
	shared, private := r.issue("*.platform.test"), r.issue("*.private.test")
	r.run("domain add *.platform.test --tenant platform --certificate-only --shared --verified --wait", r.upload(shared.ChainPEM, shared.KeyPEM)...)
	r.run("domain add *.private.test --tenant platform --certificate-only --verified --wait", r.upload(private.ChainPEM, private.KeyPEM)...)
	r.run("domain add acme.platform.test --tenant acme --site platform/app --verified --wait")
	r.run("domain add acme.private.test --tenant acme --site platform/app --verified --wait")
	r.run("domain add own.private.test --site platform/app --wait") // its own wildcard is proof enough

	servedWith := func(name string) string {
		b := r.open(name, http2)
		return strings.Join(b.leaf.DNSNames, " ")
	}
	for name, want := range map[string]string{
		"acme.platform.test": "*.platform.test",
		"own.private.test":   "*.private.test",
		"acme.private.test":  "acme.private.test",
	} {
		if got := servedWith(name); got != want {
			t.Errorf("%s is served with a certificate for %s, want %s", name, got, want)
		}
		r.expect(name, "v1")
	}
	r.expect("nobody.platform.test", refused) // the wildcard only lends

	// One write moves every tenant on the shared site, and one renews every borrower.
	r.site("platform/app", newOrigin(t, "v2"))
	r.expect("acme.platform.test", "v2")
	r.expect("own.private.test", "v2")
	renewed := r.issue("*.platform.test")
	r.run("domain update *.platform.test --wait", r.upload(renewed.ChainPEM, renewed.KeyPEM)...)
	if !r.open("acme.platform.test", http2).leaf.Equal(renewed.Cert) {
		t.Error("the borrower still has the wildcard's old certificate")
	}

	// A borrower that loses the loan is issued a certificate of its own.
	r.run("domain update *.platform.test --shared=false --wait")
	eventually(t, "the borrower is served again", func() bool { return r.visit("acme.platform.test") == "v2" })
	if got := servedWith("acme.platform.test"); got != "acme.platform.test" {
		t.Errorf("it is served with a certificate for %s", got)
	}
}

func TestAReusedConnectionGetsTheHostsOwnRoutesOr421(t *testing.T) {
	r := newRig(t)
	r.serveOwn("*.example.com", "wild")
	r.serveOwn("a.example.com", "a")
	r.serveOwn("b.example.com", "b")
	r.serveOwn("example.com", "parent")
	r.serveOwn("www.a.example.com", "child")
	r.run("tenant create rival")
	r.site("rival/web", newOrigin(t, "rival"))
	r.serve("rival/web", "rival.example.com")

	for _, protocol := range []string{http2, http1} {
		b := r.open("a.example.com", protocol)
		for host, want := range map[string]string{
			"a.example.com":     "a",
			"b.example.com":     "b",
			"rival.example.com": "rival", // the certificate is the wildcard's
			"example.com":       "parent",
			"www.a.example.com": "child",
			"no.a.example.com":  "404",
			"www.b.example.com": "421",
			bystanderName:       "421",
			"*.example.com":     "421",
			"[::1]":             "421",

			strings.Repeat("x", 20_000) + ".example.com": "421",
		} {
			b.expect(host, want)
		}
	}
}

func TestAHostIsServedAcrossTenantsOnlyIfTheCertificateCoversIt(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newOrigin(t, "web"))
	names := []string{"bank.com", "shop.example.org", "unrelated.test"}
	pair := r.issue(names...)
	for _, name := range names {
		r.run("domain add "+name+" --site acme/web --verified --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	}
	r.serve("bystander/web", "other.com")
	r.shareWildcard()
	r.serve("acme/web", "a.apps.test")
	r.serve("bystander/web", "b.apps.test")

	b := r.open("bank.com", http2)
	for _, name := range names {
		b.expect(name, "web")
	}
	b.expect("other.com", "421")
	r.open("other.com", http2).expect("bank.com", "421")
	r.open("a.apps.test", http2).expect("b.apps.test", "bystander")
}

func TestAVisitorWithNoSNIGetsTheFallback(t *testing.T) {
	r := newRig(t)
	r.serveOwn("status.acme.test", "status")
	e := r.newEdge("lenient", r.xds.Addr(), "--fallback", "status.acme.test")
	get := func(e *edge, host string) (page, error) {
		transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} // an address is never sent as an SNI
		conn, err := transport.NewClientConn(patient(t), "https", e.addr)
		if err != nil {
			return page{}, err
		}
		defer conn.Close()
		return (&browser{t: t, sni: e.addr, conn: conn}).do(http.MethodGet, host, nil)
	}
	for host, want := range map[string]string{e.addr: "status", "status.acme.test": "status", bystanderName: "bystander", "nobody.test": "404"} {
		if got := must(get(e, host))(t); got.String() != want {
			t.Errorf("Host %s: got %s, want %s", host, got, want)
		}
	}
	e.expect("nobody.test", refused)
	if _, err := get(r.edge, "status.acme.test"); err == nil {
		t.Error("an Envoy with no fallback takes a connection with no SNI")
	}
}

func TestAHostThatWasNotFoundIsServedOnceItIsAdded(t *testing.T) {
	r := newRig(t)
	r.serveOwn("a.example.com", "web")
	b := r.open("a.example.com", http2)
	for range 2 {
		b.expect("late.example.com", "404")
		r.expect("late.example.com", refused)
		r.serve("acme/web", "late.example.com")
		b.expect("late.example.com", "web")
		r.expect("late.example.com", "web")
		r.run("domain delete late.example.com --wait")
	}
}

func TestOddSNIsHarmNothing(t *testing.T) {
	r := newRig(t)
	r.serveOwn("*.acme.test", "web")
	if !r.hello("good.acme.test") {
		t.Fatal("a hello for a name that is served is refused")
	}
	held := r.stat(harness.SecretsHeld)

	odd := []string{
		"", "*", "*.acme.test", "xdstp:x", "xdstp://a/b/c", "\xff\xfe.acme.test", "a\x00.acme.test", "a b.acme.test",
		"a\n.acme.test", "good.acme.test\n", "t0/good.acme.test", "%REQ(x)%", "-", "_", ".", "a..acme.test", "good.acme.test..",
		"127.0.0.1", "[::1]", "good.acme.test:443", "bücher.acme.test", "none", "origin-roots", "nobody.test",
		strings.Repeat("a", 64) + ".acme.test", strings.Repeat("a.", 123) + "acme.test", strings.Repeat("a", 5000),
	}
	for i, name := range numbered("cold%d.acme.test", len(odd)) {
		if r.hello(odd[i]) {
			t.Errorf("Envoy goes on with a handshake for %.40q", odd[i])
		}
		r.expect(name, "web")
	}
	eventually(t, "Envoy keeps only the real names", func() bool { return r.stat(harness.SecretsHeld) == held+len(odd) })
	if n := r.stat("listener.https.downstream_cx_transport_socket_connect_timeout"); n > 0 {
		t.Errorf("%d handshakes were left to time out", n)
	}
	if n := strings.Count(r.shard.Log.String(), "Envoy connected"); n != 1 {
		t.Errorf("Envoy has connected %d times", n)
	}
}
