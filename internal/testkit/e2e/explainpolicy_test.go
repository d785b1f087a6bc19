package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/policy"
)

var countryOf = map[string]string{german: "DE", germanV6: "DE", french: "FR", stateless: "XX"}

func (g sketcher) ranges() []string {
	list := []string{oneOf(g, german, "203.0.113.0/25", "198.51.100.0-198.51.100.99", "2001:db8::/32", "192.0.2.0/24", "0.0.0.0/0")}
	if g.oneIn(3) { // which makes it an annex
		list = append(list, strings.Split(strings.TrimSuffix(manyRanges(200), ", "), ", ")...)
	}
	return list
}

// policy returns one for a level, or nil. Its pages say whose they are.
func (g sketcher) policy(l policy.Layer) *shinglev1.Policy {
	if g.oneIn(3) {
		return nil
	}
	p := &shinglev1.Policy{Pages: make(map[string]string)}
	rules := []func(){
		func() { p.DenyIps = g.ranges() },
		func() { p.AllowIps, p.AllowCountries = g.ranges(), oneOf(g, nil, []string{"DE", "FR"}) },
		func() { p.DenyCountries = []string{oneOf(g, "FR", "XX")} },
		func() { p.Passwords = map[string]string{"ann": oneOf(g, "one", "one", "two"), "bob": "two"} },
		func() { p.MaxBody = oneOf(g, "10B", "1KB") },
		func() { p.Maintenance, p.MaintenanceExcept = new(true), oneOf(g, nil, g.ranges()) },
		func() { p.Maintenance = new(false) },
		func() {
			p.Cors = &shinglev1.Cors{AllowOrigins: []string{oneOf(g, "*", "https://*.example", "https://b.example")}}
		},
		func() { p.RateLimit = &shinglev1.RateLimit{PerIp: "100000/s", Total: oneOf(g, "", "100000/s")} },
	}
	for _, rule := range rules {
		if g.oneIn(14) {
			rule()
		}
	}
	if l.Level != policy.Route && g.oneIn(3) {
		p.PlainHttp = new(!g.oneIn(4))
	}
	for _, key := range []string{"401", "403", "404", "413", "503", policy.AnyError, policy.Maintenance} {
		if g.oneIn(8) {
			p.Pages[key] = fmt.Sprintf("the page %q of %s", key, &l)
		}
	}
	return p
}

var shownPage = regexp.MustCompile(`the page "\w+" of [a-z' ]+`)

func TestExplainAgreesWithEnvoyOnRandomPoliciesAtAllLevels(t *testing.T) {
	const name, requestsPerRound = "shop.acme.test", 40
	r := newPolicyRig(t)
	g := sketcher{Rand: rand.New(rand.NewPCG(*explainSeed, 1))}
	r.serve("acme/web", name)
	r.stopBystander() // whom the deployment's policy would refuse
	defer r.run("policy delete --deployment --wait")
	owners := map[policy.Level]string{
		policy.Deployment: "deployment", policy.Tenant: "tenants/acme", policy.Site: "tenants/acme/sites/web", policy.Domain: "tenants/acme/domains/" + name,
	}

	outcomes := make(map[shinglev1.Explanation_Outcome]int)
	for round := 0; round < *explainSites && !t.Failed(); round++ {
		var written strings.Builder
		for level := range policy.Domain + 1 {
			for _, platform := range []bool{true, false} {
				if owners[level] == "" || level == policy.Deployment && !platform {
					continue
				}
				req := &shinglev1.SetPolicyRequest{Resource: owners[level], AsTenant: !platform, Policy: g.policy(policy.Layer{Level: level, Platform: platform})}
				fmt.Fprintf(&written, "%.600s\n", prototext.MarshalOptions{}.Format(req))
				check(t, r.api.Wait(patient(t), must(r.api.SetPolicy(patient(t), req))(t)))
			}
			if level == policy.Site || level == policy.Domain {
				list := oneOf(g, nil, []*shinglev1.ListedRedirect{{From: "/old", To: "/" + level.String()}, {From: "/a?x=1", To: "https://b.example/?y", Status: 307}})
				check(t, r.api.Wait(patient(t), must(r.api.SetRedirects(patient(t), &shinglev1.SetRedirectsRequest{Resource: owners[level], List: &shinglev1.RedirectList{Redirects: list}}))(t)))
			}
		}
		route := policy.Layer{Level: policy.Route}
		config := &shinglev1.SiteConfig{
			Origins: map[string]*shinglev1.Origin{"app": {Url: r.origin.URL}}, Policy: g.policy(policy.Layer{Level: policy.Site}),
			Routes: []*shinglev1.Route{
				{Match: &shinglev1.RouteMatch{Prefix: "/admin"}, Origin: "app", Policy: g.policy(route)},
				{Match: &shinglev1.RouteMatch{Prefix: "/fixed"}, Respond: &shinglev1.FixedResponse{Status: 410}, Policy: g.policy(route)},
				{Match: &shinglev1.RouteMatch{Prefix: "/a"}, Origin: "app"},
			},
		}
		fmt.Fprintf(&written, "%.3000s\n", prototext.MarshalOptions{}.Format(config))
		check(t, r.api.Wait(patient(t), must(r.api.UpdateSite(patient(t), &shinglev1.UpdateSiteRequest{Site: &shinglev1.Site{Name: owners[policy.Site], Config: config}}))(t)))

		for range requestsPerRound {
			d := oneOf(g, plainDoor, mainDoor, mainDoor)
			a := ask{path: oneOf(g, "/a", "/a", "/a?x=1&z", "/admin/x", "//admin", "/fixed", "/none", "/old?q=1"), from: oneOf(g, german, germanV6, french, stateless)}.with(acceptsHTML)
			a = oneOf(g, a, a.with(basic("ann", "one")), a.with(basic("ann", "one")), a.with(basic("bob", "two")))
			switch g.IntN(6) {
			case 0:
				a.method, a.body = http.MethodPost, strings.Repeat("x", 20)
			case 1:
				a = a.with("Origin: https://a.example", "Access-Control-Request-Method: PUT")
				a.method = http.MethodOptions
			}
			req := &shinglev1.ExplainUrlRequest{Url: name + a.path, Method: a.method, ClientIp: a.from, Country: countryOf[a.from], Headers: map[string]string{"content-length": fmt.Sprint(len(a.body))}}
			for _, header := range a.headers {
				key, value, _ := strings.Cut(header, ": ")
				req.Headers[key] = value
			}
			if d == plainDoor {
				req.Url = "http://" + req.GetUrl()
			}
			e := r.explain(req)
			outcomes[e.GetOutcome()]++

			want := fmt.Sprintf("%d %s %s", e.GetStatus(), e.GetLocation(), shownPage.FindString(strings.Join(e.GetNotes(), "\n")))
			if e.GetHttpsRedirect() != "" {
				want = fmt.Sprintf("308 https://%s:%d%s ", name, r.envoy.HTTPS.Port(), a.path)
			}
			answer := r.send(d, name, a)
			if answer.body == "web" {
				answer.status = 0
			}
			if got := fmt.Sprintf("%d %s %s", answer.status, answer.header.Get("Location"), shownPage.FindString(answer.body)); got != want {
				t.Errorf("seed %d, round %d, by %s: %v\nEnvoy: %q\nexplain: %q, %s", *explainSeed, round, d.name, a, got, want, e.GetSummary())
			}
		}
		if t.Failed() {
			t.Log(&written)
		}
	}
	for _, outcome := range []shinglev1.Explanation_Outcome{
		shinglev1.Explanation_FORWARDED, shinglev1.Explanation_DENIED, shinglev1.Explanation_MAINTENANCE, shinglev1.Explanation_PASSWORD_REQUIRED,
		shinglev1.Explanation_BODY_TOO_LARGE, shinglev1.Explanation_PREFLIGHT, shinglev1.Explanation_REDIRECTED, shinglev1.Explanation_NO_ROUTE,
	} {
		if outcomes[outcome] == 0 && !t.Failed() {
			t.Errorf("no request was %s", outcome)
		}
	}
}
