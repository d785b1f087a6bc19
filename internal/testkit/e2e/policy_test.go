package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A guard is a rule, a request that it stops, and one that it lets through.
type guard struct {
	name, policy string
	stopped      ask
	status       string
	passed       ask
}

func guards(t *testing.T) []guard {
	t.Helper()
	long := strings.Repeat("x", 101)
	return []guard{
		{"deny", "deny_ips: [203.0.113.0/24]", ask{}, "403", ask{from: french}},
		{"denylong", "deny_ips: [" + manyRanges(300) + "'2001:db8:1::/48']", ask{from: germanV6}, "403", ask{}},
		{"allow", "allow_ips: [198.51.100.1-198.51.100.9]", ask{}.with("X-Shingle-Client-Ip: " + french), "403", ask{from: "::ffff:" + french}},
		{"country", "deny_countries: [de]", ask{}.with("X-Shingle-Country: FR"), "403", ask{from: stateless}},
		{"countries", "allow_countries: [DE]", ask{from: stateless}.with("X-Shingle-Country: DE"), "403", ask{from: germanV6}},
		{"password", "passwords: {ann: 'open sesame'}", ask{}.with(basic("ann", "open")), "401", ask{}.with(basic("ann", "open sesame"))},
		{"forward", "forward_auth: {url: '" + newGatekeeper(t) + "/auth'}", ask{}, "401", ask{}.with("Cookie: pass=ann")},
		{"maintenance", "maintenance: true\nmaintenance_except: [198.51.100.0/24]", ask{}, "503", ask{from: french}},
		{"body", "max_body: 100B", ask{method: http.MethodPost, body: long}, "413", ask{}},
		{"chunks", "max_body: 100B", ask{method: http.MethodPost, body: long}.with("Transfer-Encoding: chunked"), "413", ask{}},
	}
}

func TestEachRuleHoldsOnTheVeryFirstRequestByEveryDoor(t *testing.T) {
	r := newPolicyRig(t)
	type trial struct {
		guard
		door       door
		kind, host string
	}
	var (
		trials  []trial
		entries []*shinglev1.Entry
	)
	for _, g := range guards(t) {
		for _, d := range doors {
			for _, kind := range []string{"get", "post", "socket"} {
				if kind == "socket" && d.protocol != http1 && d.protocol != "" {
					continue
				}
				trials = append(trials, trial{g, d, kind, fmt.Sprintf("%s-%s-%s.%s", g.name, d.name, kind, d.parent)})
				entries = append(entries, domainWith(trials[len(trials)-1].host, parsePolicy(t, g.policy+"\nplain_http: true")))
			}
		}
	}
	r.importAll(entries...)

	for _, tr := range trials {
		shaped := func(a ask) ask {
			switch {
			case a.body != "":
			case tr.kind == "post":
				a.method, a.body = http.MethodPost, "a=1"
			case tr.kind == "socket":
				a = a.socket()
			}
			return a
		}
		before := r.origin.requests.Load()
		r.gets(tr.door, tr.host, shaped(tr.stopped), tr.status)
		// A body of unknown length is on its way before its size is known. And visits to the door reach this origin.
		if tr.name != "chunks" && tr.door.protocol != http3Protocol && r.origin.requests.Load() != before {
			t.Errorf("a refused request for %s has reached the origin", tr.host)
		}
		r.gets(tr.door, tr.host, shaped(tr.passed), "web")
		r.gets(tr.door, "door."+tr.door.parent, ask{}, map[bool]string{true: "308", false: "web"}[tr.door == plainDoor])
	}
}

func TestRulesHoldThroughEvictionAReconnectANACKAndAnOutage(t *testing.T) {
	r := newPolicyRig(t, "--idle-after", "1s")
	all := guards(t)
	for _, g := range all {
		r.importAll(domainWith(g.name+".acme.test", parsePolicy(t, g.policy)))
	}
	r.importAll(domainWith("limited.acme.test", parsePolicy(t, "rate_limit: {total: 2/h}")))
	r.run("redirects put --wait --domain limited.acme.test", writeFile(t, "/old,/new"))
	r.gets(mainDoor, "limited.acme.test", ask{path: "/old"}, "301")
	r.gets(mainDoor, "limited.acme.test", ask{}, "web")
	hold := func(send func(g guard, a ask, want string)) {
		t.Helper()
		for _, g := range append(all, guard{name: "limited", status: "429"}) {
			if send(g, g.stopped, g.status); g.name != "limited" {
				send(g, g.passed, "web")
			}
		}
	}
	visit := func(g guard, a ask, want string) { r.gets(mainDoor, g.name+".acme.test", a, want) }
	hold(visit)

	eventually(t, "every name is evicted", func() bool { return len(r.hosts()) == 0 })
	hold(visit)

	r.xds.Cut()
	r.xds.Restore()
	r.site("acme/web", r.origin) // whose wait ends once Envoy is back
	hold(visit)

	r.refuse(exitRejected, "", "site put acme/web --wait -f", rawSite(t, r.origin, "%NO_SUCH_COMMAND%"))
	hold(visit)

	// This Envoy has evicted nothing by the time that its shard is gone.
	e := r.newEdge("stranded", r.xds.Addr(), "--trusted-proxies", "127.0.0.0/8", "--country-database", countryDatabase(t))
	e.send(mainDoor, "limited.acme.test", ask{})
	e.send(mainDoor, "limited.acme.test", ask{})
	visit = func(g guard, a ask, want string) { e.gets(mainDoor, g.name+".acme.test", a, want) }
	hold(visit)
	r.xds.Cut()
	hold(visit)
	r.xds.Restore()
}

func TestAnEnvoyWithoutCountriesRefusesWhatItCannotEnforce(t *testing.T) {
	r := newRig(t, "--countries")
	r.serveOwn("shop.acme.test", "web")
	r.put("--domain shop.acme.test", "deny_countries: [DE]")
	r.gets(mainDoor, "shop.acme.test", ask{}.with("X-Shingle-Country: FR"), "503")
}

func TestSecretsGoNoFurtherAndAServerOfAuthenticationCannotForgeATenant(t *testing.T) {
	r := newPolicyRig(t)
	gatekeeper := newGatekeeper(t)
	r.serve("acme/web", "staging.acme.test", "members.acme.test")
	r.put("--domain staging.acme.test", "passwords: {ann: 'open sesame', bob: '{SHA}GpHWL3ymc5liWkNopqtdSjuqYHM='}")
	r.put("--domain members.acme.test", "forward_auth: {url: '"+gatekeeper+"/auth?app=1', copy_headers: [X-User, X-Asked]}")

	if got := r.gets(mainDoor, "staging.acme.test", ask{}, "401").header.Get("WWW-Authenticate"); got != `Basic realm="Restricted"` {
		t.Errorf("the challenge is %q", got)
	}
	seen := r.gets(mainDoor, "staging.acme.test", ask{}.with(basic("ann", "open sesame"), "X-Shingle-User: root"), "web").header
	if seen.Get("Got-Authorization") != "" || seen.Get("Got-X-Shingle-User") != "ann" {
		t.Errorf("the origin got %v", seen)
	}
	r.gets(mainDoor, "staging.acme.test", ask{}.with(basic("bob", "pw")), "web")
	shown := r.run("policy get --domain staging.acme.test -o yaml")
	if dump := r.admin("/config_dump") + shown + r.run("export"); strings.Contains(dump, "sesame") || strings.Contains(dump, "{SHA}") {
		t.Error("a password or its digest is shown")
	}
	r.put("--domain staging.acme.test", shown+"max_body: 1MB\n")
	r.gets(mainDoor, "staging.acme.test", ask{}.with(basic("ann", "open sesame")), "web")

	got := r.gets(mainDoor, "members.acme.test", ask{method: http.MethodPost, path: "/a?b=1", body: "x"}.with("Cookie: pass=ann", "X-User: root"), "web").header
	asked := fmt.Sprintf("GET %s/auth?app=1 for POST members.acme.test:%d/a?b=1 from %s", strings.TrimPrefix(gatekeeper, "http://"), r.envoy.HTTPS.Port(), german)
	for name, want := range map[string]string{"Got-X-User": "ann", "Got-X-Shingle-Tenant": "acme", "Got-X-Asked": asked, "Set-Cookie": "renewed=1", "Got-X-Shingle-Return": ""} {
		if strings.Join(got.Values(name), "|") != want {
			t.Errorf("%s is %q, want %q", name, got.Values(name), want)
		}
	}
	got = r.gets(mainDoor, "members.acme.test", ask{}.with("Cookie: pass=nobody", "X-User: root", "X_User: root"), "web").header
	if forged := got.Get("Got-X-User") + got.Get("Got-X_user"); forged != "" {
		t.Errorf("the origin was told of user %q", forged)
	}
	if own := r.gets(mainDoor, "members.acme.test", ask{}.with(acceptsHTML), "401"); own.body != "sign in" || own.header.Get("Content-Type") != "text/html" {
		t.Errorf("the server's own answer became %q, %v", own.body, own.header)
	}
	if to := r.gets(mainDoor, "members.acme.test", ask{}.with("Cookie: pass=lost"), "302").header.Get("Location"); to != "https://login.example/" {
		t.Errorf("the visitor is sent to %q", to)
	}
	r.gets(mainDoor, "members.acme.test", ask{}.with("Cookie: pass=broken"), "503")
}

func TestDroppingAHeaderDoesNotLeadToARouteWithOtherRules(t *testing.T) {
	r := newPolicyRig(t)
	r.run("site put acme/web --wait -f", writeFile(t, fmt.Sprintf(`
origins: {app: {url: '%s'}}
policy: {passwords: {ann: pw}}
routes:
  - {match: {headers: [{name: authorization, present: true}]}, respond: {status: 202}}
  - {origin: app, policy: {deny_ips: [%s]}}`, r.origin.URL, german)))
	r.run("redirects put --site acme/web --wait", writeFile(t, "/old,/new"))
	r.gets(mainDoor, "a.acme.test", ask{}.with(basic("ann", "pw")), "202")
	r.gets(mainDoor, "a.acme.test", ask{}, "403")
}

func TestATenantAddsToThePlatformsRulesAndCannotLoosenThem(t *testing.T) {
	r := newPolicyRig(t)
	r.run("site put bystander/web --shared --wait")
	r.serve("bystander/web --tenant acme", "one.acme.test", "two.acme.test")
	own := shell{t: t, env: []string{"SHINGLE_API=" + r.shard.API.String(), "SHINGLE_TOKEN=" + strings.TrimSpace(r.run("token create --role tenant --tenant acme"))}}

	r.put("--domain one.acme.test", "deny_ips: ["+german+"]\nplain_http: false")
	own.run("policy put --wait --domain one.acme.test -f", writeFile(t, "allow_ips: ["+german+", "+french+"]\nplain_http: true"))
	for from, want := range map[string]string{german: "403", french: "bystander", stateless: "403"} {
		r.gets(mainDoor, "one.acme.test", ask{from: from}, want)
		r.gets(mainDoor, "two.acme.test", ask{from: from}, "bystander")
	}
	r.gets(plainDoor, "one.acme.test", ask{from: french}, "308")
	own.refuse(exitDenied, "the platform has set a policy", "domain delete one.acme.test")

	r.put("--tenant acme", "maintenance: true")
	own.run("policy put --wait --domain two.acme.test -f", writeFile(t, "maintenance: false"))
	r.gets(mainDoor, "two.acme.test", ask{}, "503")
	r.put("--domain two.acme.test", "maintenance: false")
	r.gets(mainDoor, "two.acme.test", ask{}, "bystander")
}

func TestCORSAnswersPreflightsAheadOfAPassword(t *testing.T) {
	r := newPolicyRig(t)
	r.put("--site acme/web", "passwords: {ann: pw}\ncors: {allow_origins: ['https://*.app.example'], allow_methods: [put], allow_headers: ['*'], allow_credentials: true, max_age: 1h}")
	preflight := ask{method: http.MethodOptions}.with("Access-Control-Request-Method: PUT", "Access-Control-Request-Headers: x-one")
	before := r.origin.requests.Load()
	got := r.gets(mainDoor, "www.acme.test", preflight.with("Origin: https://a.app.example"), "").header
	for name, want := range map[string]string{"Origin": "https://a.app.example", "Methods": "PUT", "Headers": "x-one", "Credentials": "true"} {
		if got.Get("Access-Control-Allow-"+name) != want {
			t.Errorf("the preflight's answer is %v", got)
		}
	}
	if got := r.gets(mainDoor, "www.acme.test", preflight.with("Origin: https://a.app.example.evil.test"), "").header; got.Get("Access-Control-Allow-Origin") != "" {
		t.Errorf("a stranger's preflight gets %v", got)
	}
	if r.origin.requests.Load() != before {
		t.Error("a preflight has reached the origin without a password")
	}
	got = r.gets(mainDoor, "www.acme.test", ask{}.with("Origin: https://a.app.example", basic("ann", "pw")), "web").header
	if got.Get("Access-Control-Allow-Origin") != "https://a.app.example" || got.Get("Vary") != "Origin" {
		t.Errorf("the response has %v", got)
	}
}
