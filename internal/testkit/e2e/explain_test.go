package e2e

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

var (
	explainSeed  = flag.Uint64("explain-seed", 1, "the seed of the sites and requests that explain is compared with Envoy on")
	explainSites = flag.Int("explain-sites", 25, "how many sites that is")
)

func (r *rig) explain(req *shinglev1.ExplainUrlRequest) *shinglev1.Explanation {
	r.t.Helper()
	return must(r.api.ExplainUrl(patient(r.t), req))(r.t)
}

func TestExplainAgreesWithEnvoyOnRandomSitesAndRequests(t *testing.T) {
	const requestsPerSite = 60
	r := newRig(t)
	g := sketcher{Rand: rand.New(rand.NewPCG(*explainSeed, 0)), origins: make(map[string]*shinglev1.Origin)}
	for _, name := range sketchedOrigins {
		g.origins[name] = &shinglev1.Origin{Url: newLiteralOrigin(t, name)}
	}
	r.site("acme/web", newOrigin(t, "unused"))
	r.serve("acme/web", "*.acme.test")
	_, port, _ := net.SplitHostPort(r.addr)
	conn := must(r.dial(patient(t), "www.acme.test", http1))(t)
	defer func() { conn.Close() }()

	outcomes := make(map[shinglev1.Explanation_Outcome]int)
	for sites := 0; sites < *explainSites && !t.Failed(); {
		config := g.site()
		site, err := r.api.UpdateSite(patient(t), &shinglev1.UpdateSiteRequest{Site: &shinglev1.Site{Name: "tenants/acme/sites/web", Config: config}})
		if status.Code(err) == codes.InvalidArgument { // as when one route hides another
			continue
		}
		check(t, err)
		check(t, r.api.Wait(patient(t), site))
		sites++

		for range requestsPerSite {
			host, target, req := g.request()
			req.Url = "https://" + host + ":" + port + target
			e := r.explain(req)
			outcomes[e.GetOutcome()]++

			head := new(strings.Builder)
			fmt.Fprintf(head, "%s %s HTTP/1.1\r\nHost: %s:%s\r\n", req.GetMethod(), target, host, port)
			for name, value := range req.GetHeaders() {
				fmt.Fprintf(head, "%s: %s\r\n", name, value)
			}
			check(t, conn.SetDeadline(time.Now().Add(patience)))
			must(fmt.Fprint(conn, head, "\r\n"))(t)
			resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
			check(t, err)
			body := must(io.ReadAll(resp.Body))(t)
			resp.Body.Close()
			if resp.Close {
				conn.Close()
				conn = must(r.dial(patient(t), "www.acme.test", http1))(t)
			}
			if resp.StatusCode == http.StatusBadRequest {
				resp.Header.Del("Route") // a refusal has the headers of the route that it forestalls
			}
			got := fmt.Sprintf("route=%s %d %s", resp.Header.Get("Route"), resp.StatusCode, resp.Header.Get("Location"))
			if resp.StatusCode == http.StatusOK {
				got += string(body)
			}
			if want := foreseen(e); !slices.Contains(want, got) {
				t.Errorf("seed %d, site %d:\n%sEnvoy: %q\nexplain: %q", *explainSeed, sites, head, got, want)
			}
		}
		if t.Failed() {
			t.Log(protojson.MarshalOptions{}.Format(config))
		}
	}
	for outcome := shinglev1.Explanation_FORWARDED; outcome <= shinglev1.Explanation_BAD_PATH; outcome++ {
		if outcomes[outcome] < 10 && !t.Failed() {
			t.Errorf("too few requests were %v to tell: %v", outcome, outcomes)
		}
	}
}

// foreseen returns each answer that e allows.
func foreseen(e *shinglev1.Explanation) (answers []string) {
	route := ""
	if m := e.GetMatchedRoute(); m != nil {
		route = fmt.Sprint(m.GetIndex())
	}
	if e.GetOutcome() != shinglev1.Explanation_FORWARDED {
		return []string{fmt.Sprintf("route=%s %d %s", route, e.GetStatus(), e.GetLocation())}
	}
	for _, o := range e.GetOrigins() {
		answers = append(answers, fmt.Sprintf("route=%s 200 %s %s %s", route, o.GetName(), o.GetHost(), o.GetPath()))
	}
	return answers
}

// newLiteralOrigin returns the URL of an origin that answers with its label, the Host and the
// target. Package http would refuse some targets that Envoy passes on.
func newLiteralOrigin(t *testing.T, label string) string {
	t.Helper()
	serve := func(conn net.Conn) {
		defer conn.Close()
		var target, host string
		for lines := bufio.NewScanner(conn); lines.Scan(); {
			switch words := strings.Fields(lines.Text()); {
			case len(words) == 0:
				body := label + " " + host + " " + target
				fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
				target = ""
			case target == "":
				target = words[1]
			case words[0] == "host:":
				host = words[1]
			}
		}
	}
	return "http://" + serveRaw(t, serve)
}

// A sketcher makes sites and requests from so few words that they often meet.
type sketcher struct {
	*rand.Rand
	origins map[string]*shinglev1.Origin
}

var (
	sketchedOrigins = []string{"one", "two", "three"}
	matchedHeaders  = []string{"x-a", "x-a", "X-B", "x-request-id", "x-forwarded-for", "x-forwarded-proto"}
	sketchedHeaders = append([]string{"x_a", "true-client-ip", "x-forwarded-host"}, matchedHeaders...)
	sketchedValues  = []string{"", "1", "1", "12", "A", "a,b", "https", "%31", "é"}
	oddSegments     = []string{
		"", "", ".", "..", "..", "...", "%2e", "%2E%2e", ".%2e", "..;", ".;v", "..;v=1", "%2e%2e;v", "a;v", "..%3bv", "%61", "%41pi", "%7e", "%2d%5f", "%2F", "a%2fb",
		"..%2Fb", "a%5C..", `a\b`, `\..`, "a.css", "a%2ecss", "%20", "%25", "%2561", "%", "%6", "%zz", "%%36%31", "%6%31", "%%361", `..;v\a`, "%00", "%0a", "%c3%a9", "%ff", "%3F", "%40",
		`"`, "<>", "^", "`", "{}", "|", "[]", "!$&'()*+,:=@",
	}
)

func oneOf[T any](g sketcher, among ...T) T { return among[g.IntN(len(among))] }

func (g sketcher) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g sketcher) condition(name string, values ...string) *shinglev1.ValueMatch {
	v := oneOf(g,
		&shinglev1.ValueMatch{Test: &shinglev1.ValueMatch_Exact{Exact: oneOf(g, values...)}},
		&shinglev1.ValueMatch{Test: &shinglev1.ValueMatch_Prefix{Prefix: cmp.Or(oneOf(g, values...), "1")}},
		&shinglev1.ValueMatch{Test: &shinglev1.ValueMatch_Regex{Regex: oneOf(g, `\d*`, ".", "..", `1|12`, `[a-z,]+`, `WWW\..*`, `\Q1`)}},
		&shinglev1.ValueMatch{Test: &shinglev1.ValueMatch_Present{Present: g.oneIn(2)}},
	)
	v.Name = name
	if name == "x-request-id" { // whose value Envoy draws at random
		v.Test = &shinglev1.ValueMatch_Present{Present: g.oneIn(2)}
	}
	return v
}

func (g sketcher) match() *shinglev1.RouteMatch {
	m := new(shinglev1.RouteMatch)
	switch g.IntN(6) {
	case 0:
		m.Exact = new(oneOf(g, "/", "/a", "/a/", "/api/b"))
	case 1:
		m.Regex = new(oneOf(g, `/a(/.*)?`, `.*\.css`, `(?i)/API.*`, `/[^/]*`, `.*%.*`, `/a|/a/b`))
	default:
		m.Prefix = oneOf(g, "", "", "/", "/a", "/a/", "/api/", "/b")
	}
	if g.oneIn(4) {
		m.Methods = oneOf(g, []string{"GET"}, []string{"post", "PUT"})
	}
	for g.oneIn(2) && len(m.GetHeaders()) < 2 {
		v := g.condition(oneOf(g, matchedHeaders...), sketchedValues...)
		if g.oneIn(6) {
			v = g.condition("Host", "WWW.acme.test", "shop.")
		}
		_, presence := v.GetTest().(*shinglev1.ValueMatch_Present)
		v.Negate = !presence && g.oneIn(2)
		m.Headers = append(m.Headers, v)
	}
	if g.oneIn(3) {
		m.Query = append(m.Query, g.condition(oneOf(g, "q", "v"), "", "1", "%31"))
	}
	return m
}

func (g sketcher) site() *shinglev1.SiteConfig {
	c := &shinglev1.SiteConfig{Origins: g.origins}
	for i := range 3 + g.IntN(6) {
		r := &shinglev1.Route{Match: g.match(), ResponseHeaders: &shinglev1.HeaderChanges{Set: map[string]string{"route": strconv.Itoa(i)}}}
		var path, prefix string
		if m := r.GetMatch(); g.oneIn(3) {
			path = "/new"
		} else if g.oneIn(2) && m.Exact == nil && m.Regex == nil {
			prefix = "/v2"
			if strings.HasSuffix(cmp.Or(m.GetPrefix(), "/"), "/") {
				prefix = oneOf(g, "/", "/v2/")
			}
		}
		rewrite := oneOf(g, &shinglev1.Rewrite{}, &shinglev1.Rewrite{Host: "app.test:81"}, &shinglev1.Rewrite{HostFromUrl: true})
		rewrite.Path, rewrite.Prefix = path, prefix
		switch g.IntN(7) {
		case 0:
			r.Respond = &shinglev1.FixedResponse{Status: oneOf[int32](g, 0, 410)}
		case 1:
			r.Redirect = &shinglev1.Redirect{Hostname: oneOf(g, "", "b.example"), Path: path, Prefix: prefix, DropQuery: g.oneIn(2), Status: oneOf[int32](g, 0, 302)}
		case 2:
			r.Redirect = &shinglev1.Redirect{Url: oneOf(g, "https://b.example/x%20y", "/login?from=old")}
		case 3, 4:
			r.Split = []*shinglev1.WeightedOrigin{{Origin: "one", Weight: 1}, {Origin: "two", Weight: 1}, {Origin: "three"}}
			r.Sticky, r.Rewrite = oneOf(g, nil, &shinglev1.Sticky{}, &shinglev1.Sticky{Cookie: "c"}), rewrite
		default:
			r.Origin, r.Rewrite = oneOf(g, sketchedOrigins...), rewrite
		}
		c.Routes = append(c.Routes, r)
	}
	return c
}

func (g sketcher) request() (host, target string, req *shinglev1.ExplainUrlRequest) {
	for range 1 + g.IntN(3) {
		if g.oneIn(3) {
			target += "/" + oneOf(g, oddSegments...)
		} else {
			target += "/" + oneOf(g, "a", "a", "b", "api", "API", "")
		}
	}
	target += oneOf(g, "", "", "", "?", "?q", "?q=", "?q=1", "?v=12&q=%31", "?q=2&q=1", "?%71=1", "?&v=1=1", "?v=/../a//%61")
	req = &shinglev1.ExplainUrlRequest{Method: oneOf(g, "GET", "GET", "POST", "DELETE"), Headers: make(map[string]string)}
	for range g.IntN(4) {
		req.Headers[oneOf(g, sketchedHeaders...)] = oneOf(g, sketchedValues...)
	}
	req.Headers["x-forwarded-for"] = "127.0.0.1" // which tells explain who the visitor is
	if g.oneIn(2) {
		req.Headers["Cookie"] = oneOf(g, "c=one", "c=three", `x=1;c="two"`, "c=x; c=one", "C=one; shingle-origin=two", "shingle-origin=one ; c=two", "c; c=one")
	}
	return oneOf(g, "www.acme.test", "shop.acme.test"), target, req
}

func TestExplainChoosesTheDomainAndCertificateThatEnvoyDoes(t *testing.T) {
	r := newRig(t)
	r.run("tenant create idle")
	r.site("acme/wild", newOrigin(t, "wild"))
	r.site("acme/exact", newOrigin(t, "exact"))
	r.site("idle/web", newOrigin(t, "idle"))
	r.serve("acme/wild", "*.acme.test")
	r.serve("acme/exact", "borrows.acme.test", "was.acme.test", "gone.test", "own.test")
	r.serve("idle/web", "idle.acme.test")
	for _, line := range []string{
		"domain add *.lender.test --tenant acme --certificate-only --verified --wait",
		"domain add old.test --tenant acme --redirect own.test --redirect-status 301 --verified --wait",
		"domain add claimed.acme.test --site idle/web",
		"domain add claimed.test --site acme/exact",
		"domain delete was.acme.test --wait",
		"domain delete gone.test --wait",
		"tenant suspend idle --status 402 --wait",
	} {
		r.run(line)
	}
	labels := map[string]string{"tenants/acme/sites/wild": "wild", "tenants/acme/sites/exact": "exact"}
	for name, want := range map[string]shinglev1.Explanation_Outcome{
		"any.acme.test":     shinglev1.Explanation_FORWARDED,
		"borrows.acme.test": shinglev1.Explanation_FORWARDED,
		"was.acme.test":     shinglev1.Explanation_FORWARDED,
		"claimed.acme.test": shinglev1.Explanation_FORWARDED,
		"own.test":          shinglev1.Explanation_FORWARDED,
		"old.test":          shinglev1.Explanation_REDIRECTED,
		"idle.acme.test":    shinglev1.Explanation_SUSPENDED,
		"acme.test":         shinglev1.Explanation_NO_DOMAIN,
		"a.b.acme.test":     shinglev1.Explanation_NO_DOMAIN,
		"a.lender.test":     shinglev1.Explanation_CERTIFICATE_ONLY,
		"claimed.test":      shinglev1.Explanation_PENDING_VERIFICATION,
		"gone.test":         shinglev1.Explanation_DELETED,
	} {
		_, port, _ := net.SplitHostPort(r.addr)
		e := r.explain(&shinglev1.ExplainUrlRequest{Url: name + ":" + port + "/a?b", Tenant: "tenants/acme"})
		if e.GetOutcome() != want {
			t.Errorf("%s: the outcome is %v, want %v", name, e.GetOutcome(), want)
		}
		if want >= shinglev1.Explanation_NO_DOMAIN {
			r.expect(name, refused)
			continue
		}
		answer := labels[e.GetDomain().GetSite()]
		if e.GetStatus() != 0 {
			answer = fmt.Sprint(e.GetStatus())
		}
		b := r.open(name, http2)
		if got := b.expect(name+"/a?b", answer).header.Get("Location"); got != e.GetLocation() {
			t.Errorf("%s: Envoy redirects to %q, and explain to %q", name, got, e.GetLocation())
		}
		if got, want := fmt.Sprintf("%x", sha256.Sum256(b.leaf.Raw)), e.GetDomain().GetCertificate().GetSha256Fingerprint(); got != want {
			t.Errorf("%s: Envoy has certificate %s, and explain %s", name, got, want)
		}
	}

	plain := wire{visitor: visitor{t, r.envoy.HTTP.String(), nil}}
	e := r.explain(&shinglev1.ExplainUrlRequest{Url: "http://own.test/a/../b?c"})
	_, port, _ := net.SplitHostPort(r.addr)
	if got := plain.get("own.test/a/../b?c").header.Get("Location"); strings.Replace(got, ":"+port, "", 1) != e.GetHttpsRedirect() {
		t.Errorf("Envoy redirects to %q, and explain to %q", got, e.GetHttpsRedirect())
	}
	e = r.explain(&shinglev1.ExplainUrlRequest{Url: "http://own.test/.well-known/acme-challenge/x"})
	if got := plain.get("own.test/.well-known/acme-challenge/x").status; got != int(e.GetStatus()) {
		t.Errorf("Envoy answers a challenge with %d, and explain with %d", got, e.GetStatus())
	}
}

func TestExplainNamesTheEnvoysThatHoldANameAndLoadsItIntoNone(t *testing.T) {
	const name = "shop.acme.test"
	r := newRig(t)
	second := r.newEdge("second", r.grow(1)[1].XDS.String())
	r.serveOwn(name, "shop")
	heldBy := func(want ...string) {
		t.Helper()
		var held *shinglev1.HoldingEnvoys
		eventually(t, "every Envoy answers", func() bool {
			held = r.explain(&shinglev1.ExplainUrlRequest{Url: name}).GetEnvoys()
			return !held.GetIncomplete()
		})
		if !slices.Equal(held.GetIds(), want) {
			t.Errorf("it is held by %v, want %v", held.GetIds(), want)
		}
	}

	heldBy()
	second.expect(name, "shop")
	heldBy("second")
	if hosts := r.hosts(); len(hosts) > 0 {
		t.Errorf("asking loaded %v", hosts)
	}
	r.expect(name, "shop")
	heldBy("first", "second")
	r.run("domain delete --wait " + name)
	heldBy()
}
