package e2e

import "testing"

func TestARouteSeesNoForgedAddressBehindTrustedProxies(t *testing.T) {
	r := newRig(t)
	r.edit("office", `
origins: {app: {url: %q}}
routes:
  - {match: {headers: [{name: x-forwarded-for, exact: 192.0.2.1}]}, origin: app}
  - respond: {status: 403}
`, newOrigin(t, "office").URL)
	r.serve("acme/office", "*.acme.test")
	e := r.newEdge("cdn", r.xds.Addr(), "--proxy-protocol", "--trusted-proxies", "198.51.100.0/24")
	for host, c := range map[string]struct{ from, says, want string }{
		"forged":  {"203.0.113.1", "192.0.2.1", "403"},
		"relayed": {"198.51.100.1", "203.0.113.1, 192.0.2.1", "office"},
		"chained": {"198.51.100.1", "192.0.2.1, 203.0.113.1", "403"},
		"direct":  {"192.0.2.1", "203.0.113.1", "office"},
	} {
		w := wire{visitor: e.visitor, proxy: proxyV1(c.from), sni: "www.acme.test"}
		for _, state := range []string{"cold", "warm"} {
			if got := w.get(host+".acme.test", "X-Forwarded-For: "+c.says); got.String() != c.want {
				t.Errorf("%s, %s: got %s, want %s", host, state, got, c.want)
			}
		}
	}
}
