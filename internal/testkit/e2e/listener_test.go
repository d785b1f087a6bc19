package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// forgeries are what a visitor might say to pass for another.
var forgeries = []string{
	"X-Shingle-Tenant: forged", "X-Shingle-Tenant: forged again", "X-Shingle-Metadata: forged", "X-Shingle-Client-Ip: forged",
	"X-Shingle-Tenant-Uid: forged", "X-Shingle-Other: forged", "X_Shingle_Tenant: forged", "X.Shingle.Tenant: forged", "X-Shingle~Metadata: forged",
	"X-Shingle-Referer: forged", "X_Real.Ip: forged", "X-Forwarded_For: forged", "Transfer_Encoding: chunked", "Cdn_Loop: forged",
	"X-Forwarded-Proto: forged", "X-Forwarded-Host: forged", "X-Forwarded-Port: 1", "X-Forwarded-Prefix: /forged",
	"X-Forwarded-For-Original: forged", "X-Forwarded-Client-Cert: forged", "X_Forwarded_For: forged", "Forwarded: for=forged",
	"X-Real-Ip: forged", "True-Client-Ip: forged", "Client-Ip: forged", "X-Original-Url: /forged", "Proxy: forged", "X-Request-Id: forged",
	"X-Envoy-Internal: true", "X-Envoy-External-Address: forged", "X-Envoy-Original-Path: /forged",
	"X-Envoy-Upstream-Rq-Timeout-Ms: 1", "X-Envoy-Retry-On: 5xx",
}

// expectIntroduced checks all the headers that the origin gets for a visitor who tries
// every forgery, and that one who says X-Forwarded-For is taken to be at client.
func (w wire) expectIntroduced(host, forwardedFor, client, metadata string) {
	w.t.Helper()
	headers := append([]string{"Ordinary: kept"}, forgeries...)
	for value := range strings.Lines(forwardedFor) {
		headers = append(headers, "X-Forwarded-For: "+strings.TrimSpace(value))
	}
	got := w.echo(host, headers...).Header
	want := http.Header{
		"Ordinary": {"kept"}, "Cdn-Loop": {"shingle"}, "X-Shingle-Tenant": {"acme"}, "X-Shingle-Client-Ip": {client},
		"X-Forwarded-For": {client}, "X-Real-Ip": {client}, "X-Forwarded-Proto": {"https"}, "X-Forwarded-Host": {host + w.addr[strings.LastIndex(w.addr, ":"):]},
	}
	if metadata != "" {
		want.Set("X-Shingle-Metadata", metadata)
	}
	if id := got.Get("X-Request-Id"); len(id) != 36 {
		w.t.Errorf("the request's id is %q", id)
	}
	if uid := got.Values("X-Shingle-Tenant-Uid"); len(uid) != 1 || len(uid[0]) != 16 {
		w.t.Errorf("the tenant's uid is %q", uid)
	}
	got.Del("X-Request-Id")
	got.Del("X-Shingle-Tenant-Uid")
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Errorf("%s from %q %q, forwarded for %q (-want +got):\n%s", host, w.from, w.proxy, forwardedFor, diff)
	}
}

func TestTheOriginLearnsWhoIsAskingAndNothingForged(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newEchoOrigin(t))
	r.serve("acme/web", "*.acme.test")
	r.run("domain add shop.acme.test --site acme/web --verified --wait --metadata plan=100%REQ(ordinary)%&x --metadata id=7")

	// Each Host is new to its Envoy, and not the SNI, so the request itself loads it.
	hosts := 0
	expect := func(w wire, forwardedFor, client string) {
		t.Helper()
		hosts++
		w.sni = "www.acme.test"
		for range 2 {
			w.expectIntroduced(fmt.Sprintf("h%d.acme.test", hosts), forwardedFor, client, "")
		}
	}

	direct := wire{visitor: r.visitor, from: "127.0.0.1", sni: "shop.acme.test"}
	direct.expectIntroduced("shop.acme.test", "", "127.0.0.1", "id=7&plan=100%25REQ%28ordinary%29%25%26x")
	expect(direct, "10.0.0.1", "127.0.0.1")
	if _, err := (wire{visitor: r.visitor, proxy: proxyV1("192.0.2.1"), sni: "shop.acme.test"}).try("GET / HTTP/1.0"); err == nil {
		t.Error("an Envoy that expects no PROXY header takes one")
	}

	b := r.open("shop.acme.test", http2)
	resp, err := b.conn.RoundTrip(must(http.NewRequestWithContext(patient(t), http.MethodGet, "http://shop.acme.test/", nil))(t))
	check(t, err)
	defer resp.Body.Close()
	var sent echo
	check(t, json.NewDecoder(resp.Body).Decode(&sent))
	if got := sent.Header.Get("X-Forwarded-Proto"); got != "https" {
		t.Errorf("an HTTP/2 visitor has made the scheme %q", got)
	}
	if streams := b.conn.Available() + b.conn.InFlight(); streams != 128 {
		t.Errorf("an HTTP/2 connection may have %d streams", streams)
	}

	// IPv4 visitors keep their form, and match IPv4 ranges, on a listener for both families.
	addr, everywhere := must(harness.FreeAddr())(t), "[::]"
	if l, err := net.Listen("tcp", "[::1]:0"); err != nil {
		everywhere = addr.Addr().String() // this machine has no IPv6
	} else {
		l.Close()
	}
	e := r.newEdge("cdn", r.xds.Addr(), "--https-addr", fmt.Sprintf("%s:%d", everywhere, addr.Port()), "--trusted-proxies", "127.0.0.1,2001:db8:cd::/48,10.1.2.3/16")
	e.addr = addr.String()
	for forwardedFor, client := range map[string]string{
		"":                        "127.0.0.1",
		"192.0.2.1":               "192.0.2.1",
		"192.0.2.66, 2001:db8::1": "2001:db8::1",
		"192.0.2.66\n192.0.2.1":   "192.0.2.1",
		"junk, 10.9.0.1, 2001:db8:cd::1, 10.1.0.1": "10.9.0.1",
		"192.0.2.66, junk":                         "127.0.0.1",
	} {
		expect(wire{visitor: e.visitor, from: "127.0.0.1"}, forwardedFor, client)
	}

	e = r.newEdge("balanced", r.xds.Addr(), "--proxy-protocol", "--trusted-proxies", "198.51.100.0/24", "--trusted-proxies", "2001:db8:cd::/48")
	for _, header := range []func(string) string{proxyV1, proxyV2} {
		for source, client := range map[string]string{
			"192.0.2.1": "192.0.2.1", "2001:db8::1": "2001:db8::1", "10.0.0.1": "10.0.0.1",
			"198.51.100.1": "203.0.113.1", "2001:db8:cd::1": "203.0.113.1", "::ffff:198.51.100.1": "203.0.113.1",
		} {
			expect(wire{visitor: e.visitor, proxy: header(source)}, "203.0.113.1", client)
		}
		plain := wire{visitor: visitor{t: t, addr: e.envoy.HTTP.String()}, proxy: header("198.51.100.1")}
		if got := plain.get("shop.acme.test/a", "X-Forwarded-Proto: https"); got.status != http.StatusPermanentRedirect {
			t.Errorf("HTTP with a PROXY header: got %s", got)
		}
	}
	for _, bare := range []wire{{visitor: e.visitor, sni: "shop.acme.test"}, {visitor: visitor{t: t, addr: e.envoy.HTTP.String()}}} {
		if got, err := bare.try("GET / HTTP/1.1", "Host: shop.acme.test"); err == nil {
			t.Errorf("%s answers %s without a PROXY header", bare.addr, got)
		}
	}

	// A tenant that is given the id of an earlier one is not taken for it.
	expectUID := func() {
		t.Helper()
		tenant := must(r.api.GetTenant(patient(t), &shinglev1.GetTenantRequest{Name: "tenants/acme"}))(t)
		w := wire{visitor: r.visitor, sni: "www.acme.test"}
		if got := w.echo("www.acme.test").Header.Get("X-Shingle-Tenant-Uid"); got != tenant.GetUid() {
			t.Errorf("the origin is told the uid %q, and the API %q", got, tenant.GetUid())
		}
	}
	expectUID()
	r.run("tenant delete acme --force")
	r.run("tenant create acme")
	r.site("acme/web", newEchoOrigin(t))
	r.serve("acme/web", "*.acme.test")
	expectUID()
}

func TestTheListenerTidiesPathsAndTurnsAwayWhatItCan(t *testing.T) {
	r := newRig(t)
	r.site("acme/web", newEchoOrigin(t))
	r.serve("acme/web", "*.acme.test", "acme.test")
	w := wire{visitor: r.visitor, sni: "acme.test"}

	for path, want := range map[string]string{
		"/a/../b/./c":           "/b/c",
		"/a/..;/b":              "/b",
		"/a/%2e%2E/b":           "/b",
		`/a\..\b`:               "/b",
		"//a///b/?u=http://x//": "/a/b/?u=http://x//",
		"/%61dmin":              "/admin",
		"/projects/a%2Fb":       "/projects/a%2Fb",
		"/a..b/...%2F?p=/../":   "/a..b/...%2F?p=/../",
	} {
		if got := w.echo("acme.test" + path).Target; got != want {
			t.Errorf("%s reaches the origin as %s, want %s", path, got, want)
		}
	}
	for _, path := range []string{"/a/..%2Fb", "/a%2f%2e%2e%2fb", "/a%5C..%5cb", "/a%2F..;/b", "/a%2F..", "/a%2F..?q"} {
		if got := w.get("acme.test" + path); got.status != http.StatusBadRequest || !strings.Contains(got.body, "is not allowed") {
			t.Errorf("%s: got %d %q", path, got.status, got.body)
		}
	}

	w.echo("acme.test", numbered("H%d: v", 500)...)
	w.echo("acme.test", "Cookie: "+strings.Repeat("c", 60<<10))
	for _, headers := range [][]string{numbered("H%d: v", 520), {"Cookie: " + strings.Repeat("c", 65<<10)}} {
		if got := w.get("acme.test", headers...); got.status != http.StatusRequestHeaderFieldsTooLarge {
			t.Errorf("%d headers: got %d", len(headers), got.status)
		}
	}

	label := strings.Repeat("a", 63)
	longest := strings.Repeat(label+".", 3) + strings.Repeat("b", 51) + ".acme.test"
	r.serve("acme/web", longest)
	for _, name := range []string{label + ".acme.test", "_a--1.acme.test", longest} {
		wire{visitor: r.visitor, sni: name}.echo(name)
	}
	if !r.hello(longest + ".") {
		t.Error("the longest name is refused with a final dot")
	}

	const asked = "listener.https.on_demand_secret.cert_requested"
	before := r.stat(asked)
	for _, name := range []string{
		"a" + label + ".acme.test", ".acme.test", "a..acme.test", "-a.acme.test", "a-.acme.test", "test", "192.0.2.1",
		strings.Replace(longest, "b", "bb", 1), "acme.test..",
	} {
		if r.hello(name) {
			t.Errorf("Envoy goes on with a handshake for %q", name)
		}
		if got := w.get(name); got.status != http.StatusMisdirectedRequest {
			t.Errorf("Host %q: got %d", name, got.status)
		}
	}
	if n := r.stat(asked) - before; n != 0 {
		t.Errorf("Envoy asked for %d secrets whose names are no hostnames", n)
	}
	r.hello("nobody.test")
	if r.stat(asked) != before+1 {
		t.Error("a request for a secret was not counted")
	}
}
