package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
)

// expands is text in which Envoy would find commands of every kind that it has.
const expands = `%REQ(cookie)%$1%%%DYNAMIC_METADATA(a)%`

// expandsInURL is the like for a redirect, where "$1" is a capture.
const expandsInURL = `%REQ(cookie)%%%%DYNAMIC_METADATA(a)%`

// expandsInPath is the like for a path, which holds "%" only in escapes.
const expandsInPath = `/%25REQ(a)%25%241`

// publish writes a site file as acme/NAME, and returns a browser at NAME.acme.test.
func (r *rig) publish(name, file string, args ...any) *browser {
	r.t.Helper()
	r.edit(name, file, args...)
	r.serve("acme/"+name, name+".acme.test")
	return r.open(name+".acme.test", http2)
}

func (r *rig) edit(name, file string, args ...any) {
	r.t.Helper()
	r.run("site put acme/" + name + " --wait -f " + writeFile(r.t, fmt.Sprintf(file, args...)))
}

// ask sends a request such as "GET /path", with headers such as "Name: value".
func (b *browser) ask(line string, headers ...string) page {
	b.t.Helper()
	method, target, _ := strings.Cut(line, " ")
	req := must(http.NewRequestWithContext(patient(b.t), method, "https://"+b.sni+target, nil))(b.t)
	req.Header.Set("Accept-Encoding", "identity")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	resp, err := b.conn.RoundTrip(req)
	check(b.t, err)
	defer resp.Body.Close()
	return page{resp.StatusCode, resp.Proto, resp.Header, string(must(io.ReadAll(resp.Body))(b.t))}
}

// answers checks who answers a request: an origin's label, or a status.
func (b *browser) answers(want, line string, headers ...string) page {
	b.t.Helper()
	got := b.ask(line, headers...)
	if got.String() != want {
		b.t.Errorf("%s %q at %s: got %.80s, want %s", line, headers, b.sni, got, want)
	}
	return got
}

// has checks headers given as "Name: value", with " | " between several values.
func (p page) has(t *testing.T, headers ...string) {
	t.Helper()
	for _, header := range headers {
		name, want, _ := strings.Cut(header, ": ")
		if got := strings.Join(p.header.Values(name), " | "); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
}

// tally counts who answers n requests.
func (b *browser) tally(n int, line string, headers ...string) map[string]int {
	b.t.Helper()
	counts := make(map[string]int)
	for range n {
		counts[b.ask(line, headers...).String()]++
	}
	return counts
}

func TestRoutes(t *testing.T) {
	r := newRig(t)
	for _, test := range []func(*rig){
		testMatches, testRedirects, testFixedResponses, testRewrites, testHeaders, testStickySplits, testCompression, testRawFields,
	} {
		test(r)
	}
}

func testMatches(r *rig) {
	b := r.publish("match", `
routes:
  - {match: {exact: /a}, respond: {body: exact}}
  - {match: {regex: '/users/[0-9]+'}, respond: {body: regex}}
  - {match: {prefix: /m, methods: [put, DELETE]}, respond: {body: methods}}
  - {match: {prefix: /m, methods: [POST]}, respond: {body: method}}
  - {match: {prefix: /h, headers: [{name: X-A, exact: one}, {name: x-b, present: true}]}, respond: {body: both}}
  - {match: {prefix: /h, headers: [{name: x-a, prefix: tw}]}, respond: {body: prefix}}
  - {match: {prefix: /h, headers: [{name: x-a, regex: 'v[0-9]'}]}, respond: {body: regex}}
  - {match: {prefix: /h, headers: [{name: x-a, present: false}]}, respond: {body: absent}}
  - {match: {prefix: /not, headers: [{name: x-key, exact: open, negate: true}]}, respond: {status: 401}}
  - {match: {prefix: /who, headers: [{name: Host, exact: Match.acme.test}, {name: host, regex: MATCH.*}]}, respond: {body: host}}
  - {match: {prefix: /q, query: [{name: v, exact: a%%20b}]}, respond: {body: exact}}
  - {match: {prefix: /q, query: [{name: v, prefix: be}]}, respond: {body: prefix}}
  - {match: {prefix: /q, query: [{name: v, regex: '[0-9]+'}]}, respond: {body: regex}}
  - {match: {prefix: /q, query: [{name: debug, present: true}]}, respond: {body: present}}
  - {match: {prefix: /q, query: [{name: v, present: false}]}, respond: {body: absent}}
`)
	for _, c := range [][]string{
		{"exact", "GET /a"}, {"exact", "GET /a?x=1"}, {"404", "GET /a/"}, {"404", "GET /A"},
		{"regex", "GET /users/12?x=y"}, {"404", "GET /users/12/posts"}, {"404", "GET /v1/users/12"},
		{"methods", "PUT /m"}, {"methods", "DELETE /m"}, {"method", "POST /m"}, {"404", "GET /m"},
		{"both", "GET /h", "X-A: one", "X-B: "}, {"404", "GET /h", "X-A: one"}, {"prefix", "GET /h", "X-A: two"},
		{"regex", "GET /h", "X-A: v2"}, {"404", "GET /h", "X-A: v22"}, {"absent", "GET /h"},
		{"401", "GET /not"}, {"401", "GET /not", "X-Key: shut"}, {"404", "GET /not", "X-Key: open"},
		{"host", "GET /who"},
		{"exact", "GET /q?v=a%20b"}, {"prefix", "GET /q?x&v=beta"}, {"regex", "GET /q?v=42"}, {"404", "GET /q?v=42x"},
		{"present", "GET /q?debug&v=x"}, {"absent", "GET /q?w=1"}, {"absent", "GET /q"},
	} {
		b.answers(c[0], c[1], c[2:]...)
	}

	// Envoy's own default would reject the second too.
	const file = "routes: [{match: {regex: '^/o/[a-z0-9-]{%d}$'}, respond: {body: long}}]"
	if _, stderr, code := r.try("site put acme/match -f " + writeFile(r.t, fmt.Sprintf(file, 120))); code == 0 || !strings.Contains(stderr, "routes[0].match.regex: is too complex") {
		r.t.Errorf("exit %d: %s", code, stderr)
	}
	r.edit("match", file, 115)
	b.answers("long", "GET /o/"+strings.Repeat("a", 115))
}

func testRedirects(r *rig) {
	t := r.t
	b := r.publish("go", `
routes:
  - {match: {prefix: /url}, redirect: {url: "https://docs.example.net/a%%20b?c=%[1]s#d", status: 302}}
  - {match: {prefix: /local}, redirect: {url: "/login?next=1", status: 303}}
  - {match: {prefix: /host}, redirect: {hostname: Bücher.Example., status: 301}}
  - {match: {prefix: /old/}, redirect: {prefix: /, status: 307}}
  - {match: {exact: /one}, redirect: {path: /two}}
  - {match: {prefix: /any}, redirect: {path: "%[2]s"}}
  - {match: {prefix: /bare}, redirect: {hostname: www.acme.test, drop_query: true}}
  - redirect: {hostname: www.acme.test, prefix: /v2/}
`, expandsInURL, expandsInPath)
	_, port, _ := net.SplitHostPort(r.addr)
	for _, c := range [][3]string{
		{"/url/x?y", "302", "https://docs.example.net/a%20b?c=" + expandsInURL + "#d"},
		{"/local?y", "303", "/login?next=1"},
		{"/host/a%2Fb?q=%25", "301", "https://xn--bcher-kva.example:PORT/host/a%2Fb?q=%25"},
		{"/old/page?q", "307", "https://go.acme.test:PORT/page?q"},
		{"/one?q", "308", "https://go.acme.test:PORT/two?q"},
		{"/any/thing?q", "308", "https://go.acme.test:PORT" + expandsInPath + "?q"},
		{"/bare/x?q", "308", "https://www.acme.test:PORT/bare/x"},
		{"/", "308", "https://www.acme.test:PORT/v2/"},
		{"/x?q", "308", "https://www.acme.test:PORT/v2/x?q"},
	} {
		b.answers(c[1], "GET "+c[0]).has(t, "Location: "+strings.Replace(c[2], "PORT", port, 1))
	}

	r.run("domain add acme.test --tenant acme --redirect www.acme.test --redirect-status 301 --redirect-hsts 1h --verified --wait")
	r.open("acme.test", http1).answers("301", "GET /a/b?c=d").has(t,
		"Location: https://www.acme.test:"+port+"/a/b?c=d", "Strict-Transport-Security: max-age=3600")

	// Behind a load balancer, the visitors' port is not the listener's.
	balanced := r.newEdge("balanced", r.xds.Addr(), "--public-https-port", "443")
	balanced.open("go.acme.test", http1).answers("308", "GET /one?q").has(t, "Location: https://go.acme.test/two?q")
}

func testFixedResponses(r *rig) {
	t := r.t
	longest := strings.Repeat("é", 2048)
	b := r.publish("fixed", `
routes:
  - {match: {exact: /text}, respond: {body: '%s'}}
  - {match: {exact: /long}, respond: {body: %s}}
  - {match: {exact: /made}, respond: {status: 201}}
  - {respond: {status: 503, body: "<h1>Back soon</h1>", content_type: text/html}, response_headers: {set: {retry-after: 60}}}
`, expands, longest)
	b.answers(expands, "GET /text").has(t, "Content-Type: text/plain; charset=utf-8")
	b.answers(longest, "POST /long")
	b.answers("201", "POST /made").has(t, "Location: ")
	down := b.answers("503", "GET /")
	down.has(t, "Content-Type: text/html", "Retry-After: 60")
	if down.body != "<h1>Back soon</h1>" {
		t.Errorf("the body is %q", down.body)
	}
}

func testRewrites(r *rig) {
	t := r.t
	app := newOrigin(t, "app")
	b := r.publish("rewrite", `
origins: {app: {url: %q}}
routes:
  - {match: {prefix: /api/}, origin: app, rewrite: {prefix: /}}
  - {match: {prefix: /text}, origin: app, rewrite: {prefix: "%[2]s"}}
  - {match: {regex: /spa/.*}, origin: app, rewrite: {path: "%[2]s"}}
  - {match: {exact: /}, origin: app, rewrite: {path: /index.html}}
  - {match: {prefix: /host}, origin: app, rewrite: {host: "internal.test:81"}}
  - {match: {prefix: /own}, origin: app, rewrite: {host_from_url: true}}
  - {origin: app, rewrite: {prefix: /acme/}}
`, app.URL, expandsInPath)
	for from, to := range map[string]string{
		"/api/users?q=1": "/users?q=1", "/api/": "/", "/text/a": expandsInPath + "/a", "/spa/a/b?q": expandsInPath + "?q",
		"/?q": "/index.html?q", "/other?q": "/acme/other?q",
	} {
		b.answers("app", "GET "+from).has(t, "Saw-Target: "+to, "Saw-Host: rewrite.acme.test")
	}
	for path, host := range map[string]string{"/host": "internal.test:81", "/own": app.Listener.Addr().String()} {
		b.answers("app", "GET "+path, "X-Forwarded-Host: forged.test").has(t, "Saw-Host: "+host, fmt.Sprint("Got-X-Forwarded-Host: rewrite.acme.test:", r.envoy.HTTPS.Port()))
	}
}

func testHeaders(r *rig) {
	t := r.t
	b := r.publish("headers", `
origins: {app: {url: %q}}
hsts: {max_age: 730d, include_subdomains: true, preload: true}
request_headers: {set: {x-level: site, x-text: '%[2]s'}, add: {x-via: site}, remove: [x-secret]}
response_headers: {set: {x-level: site, x-frame-options: DENY}, add: {saw-host: '%[2]s'}}
routes:
  - match: {prefix: /route}
    origin: app
    request_headers: {set: {x-level: route}, remove: [x-text]}
    response_headers: {set: {x-level: route}, remove: [x-frame-options]}
  - {match: {prefix: /site}, origin: app}
`, newOrigin(t, "app").URL, expands)
	const hsts = "Strict-Transport-Security: max-age=63072000; includeSubDomains; preload"
	sent := []string{"X-Level: visitor", "X-Via: visitor", "X-Secret: 1"}
	b.answers("app", "GET /site", sent...).has(t, hsts,
		"Got-X-Level: site", "Got-X-Text: "+expands, "Got-X-Via: visitor | site", "Got-X-Secret: ",
		"X-Level: site", "X-Frame-Options: DENY", "Saw-Host: headers.acme.test | "+expands)
	b.answers("app", "GET /route", sent...).has(t, hsts, "Got-X-Level: route", "Got-X-Text: ", "X-Level: route", "X-Frame-Options: ")
	b.answers("404", "GET /").has(t, hsts)
}

func testStickySplits(r *rig) {
	t := r.t
	const file = `
origins: {blue: {url: %q}, green: {url: %q}}
routes:
  - split: [{origin: blue, weight: 1}, {origin: green, weight: %d}]
    sticky: {max_age: 1h}
`
	blue, green := newOrigin(t, "blue"), newOrigin(t, "green")
	cookie := func(origin string) string {
		return "Set-Cookie: shingle-origin=" + origin + "; Path=/; Secure; HttpOnly; SameSite=Lax; Max-Age=3600"
	}
	b := r.publish("sticky", file, blue.URL, green.URL, 1)
	for range 64 {
		got := b.ask("GET /", "Cookie: my-shingle-origin=green; shingle-origin=gone")
		got.has(t, cookie(got.String()))
	}
	if blue.requests.Load() == 0 || green.requests.Load() == 0 {
		t.Errorf("new visitors went %d times to blue and %d to green", blue.requests.Load(), green.requests.Load())
	}
	for range 32 {
		b.answers("blue", "GET /", "Cookie: shingle-origin=blue").has(t, "Set-Cookie: ")
		b.answers("green", "GET /", "Cookie: a=b; shingle-origin=green; c=d")
	}
	r.edit("sticky", file, blue.URL, green.URL, 0)
	for range 32 {
		b.answers("blue", "GET /", "Cookie: shingle-origin=green").has(t, cookie("blue"))
	}
}

func testCompression(r *rig) {
	t := r.t
	const file = "{origins: {app: {url: %q}}, compression: %v}"
	text := strings.Repeat("compressible ", 100)
	app := newOrigin(t, text)
	b := r.publish("small", file, app.URL, true)
	got := b.ask("GET /", "Accept-Encoding: gzip")
	if plain := must(io.ReadAll(must(gzip.NewReader(strings.NewReader(got.body)))(t)))(t); string(plain) != text {
		t.Errorf("the body unpacks to %.80q", plain)
	}
	b.answers(text, "GET /")
	r.edit("small", file, app.URL, false)
	b.answers(text, "GET /", "Accept-Encoding: gzip")
}

func testRawFields(r *rig) {
	t := r.t
	b := r.publish("raw", `
origins: {app: {url: %q}}
response_headers: {set: {x-site: kept}}
envoy:
  response_headers_to_add: [{header: {key: x-method, value: "%%REQ(:method)%%"}}]
routes:
  - match: {prefix: /slow}
    origin: app
    timeout: 1h
    envoy: {route: {timeout: 0.05s}}
  - match: {prefix: /typed}
    origin: app
    envoy:
      route:
        path_rewrite_policy:
          name: template
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.path.rewrite.uri_template.v3.UriTemplateRewriteConfig
            path_template_rewrite: /{b}/{a}
      match:
        path_match_policy:
          name: template
          typed_config:
            "@type": type.googleapis.com/envoy.extensions.path.match.uri_template.v3.UriTemplateMatchConfig
            path_template: /typed/{a}/{b}
  - origin: app
    envoy: {match: {headers: [{name: x-in, present_match: true}]}}
`, newOrigin(t, "app").URL)
	b.answers("app", "PUT /", "X-In: 1").has(t, "X-Method: PUT", "X-Site: kept")
	b.answers("404", "GET /").has(t, "X-Site: kept")
	b.answers("504", "GET /slow", "Do-app: hang")
	b.answers("app", "GET /typed/one/two").has(t, "Saw-Target: /two/one")
}
