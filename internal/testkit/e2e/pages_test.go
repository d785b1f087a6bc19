package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
)

func TestEnvoysOwnErrorsSuitTheClientAndNameTheRequest(t *testing.T) {
	r := newRig(t)
	dead := newOrigin(t, "dead")
	r.site("acme/web", dead)
	r.serve("acme/web", "shop.acme.test")
	if own := r.gets(mainDoor, "shop.acme.test", ask{}.with(acceptsHTML, "Do-Dead: 503"), "503"); own.body != "" {
		t.Errorf("the origin's own error became %q", own.body)
	}
	dead.Close()

	html := r.gets(mainDoor, "shop.acme.test", ask{}.with(acceptsHTML), "503")
	id := html.header.Get("X-Request-Id")
	contains(t, "the page", html.body+html.header.Get("Content-Type"), "<h1>this site cannot be reached just now.</h1>", "<code>"+id+"</code>", "text/html")
	if len(id) != 36 || strings.Contains(strings.ToLower(html.body), "upstream") || html.header.Get("Cache-Control") != "no-store" {
		t.Errorf("the page is %v\n%s", html.header, html.body)
	}

	var problem struct {
		Status    int    `json:"status"`
		Error     string `json:"error"`
		RequestID string `json:"request_id"`
	}
	got := r.gets(mainDoor, "shop.acme.test", ask{}.with("Accept: application/json"), "503")
	if check(t, json.Unmarshal([]byte(got.body), &problem)); problem.Status != 503 || problem.Error != "origin-failed" || problem.RequestID != got.header.Get("X-Request-Id") {
		t.Errorf("a JSON client gets %s", got.body)
	}
	if got := r.gets(mainDoor, "shop.acme.test", ask{}.with("Accept: */*"), "503"); got.body != "this site cannot be reached just now\n" {
		t.Errorf("curl gets %q", got.body)
	}
	call := r.send(mainDoor, "shop.acme.test", ask{method: http.MethodPost}.with("Content-Type: application/grpc", acceptsHTML)).header
	if call.Get("Grpc-Status") != "14" || !strings.HasPrefix(call.Get("Grpc-Message"), "this site cannot be reached") {
		t.Errorf("a gRPC call gets %v", call)
	}
}

func TestTheMostSpecificPageIsShownAsItWasWritten(t *testing.T) {
	r := newPolicyRig(t)
	browser := ask{}.with(acceptsHTML)
	shows := func(name string, a ask, status, want string) page {
		t.Helper()
		got := r.gets(mainDoor, name, a, status)
		if want = strings.ReplaceAll(want, "{{request_id}}", got.header.Get("X-Request-Id")); got.body != want {
			t.Errorf("%s shows %.200q, want %.200q", name, got.body, want)
		}
		return got
	}
	const odd = `100% "é" %REQ(cookie)% %1 \ ]] {{request_id}}`
	largest := odd + strings.Repeat("x", 64<<10-len(odd))
	r.run("policy put --wait --deployment -f", writeFile(t, "pages: {suspended: paused, pending: soon, 429: slowly}"), "--page", "error="+writeFile(t, largest))
	r.serve("acme/web", "own.acme.test", "limited.acme.test", "down.acme.test")
	r.put("--domain own.acme.test", "deny_ips: ["+manyRanges(300)+german+"]\npages: {403: keep out}")
	r.put("--domain limited.acme.test", "rate_limit: {total: 1/h}")
	r.put("--domain down.acme.test", "maintenance: true\npages: {503: back soon}")

	shows("own.acme.test", browser, "403", "keep out")
	shows("own.acme.test", ask{}, "403", "you are not allowed to visit this site\n")
	shows("own.acme.test", ask{method: http.MethodHead}.with(acceptsHTML), "403", "")
	shows("down.acme.test", browser, "503", "back soon")
	shows("down.acme.test", ask{method: http.MethodPost, body: strings.Repeat("x", 1000)}.with(acceptsHTML), "503", "back soon")
	r.gets(mainDoor, "limited.acme.test", browser, "web")
	if got := shows("limited.acme.test", browser, "429", "slowly"); got.header.Get("Retry-After") == "" {
		t.Error("the page has no Retry-After")
	}

	r.run("site put acme/web --wait -f", writeFile(t, fmt.Sprintf(`
origins: {app: {url: %q}}
routes:
  - {match: {exact: /gone}, respond: {status: 410, body: its own}}
  - {match: {exact: /slow}, origin: app, timeout: 50ms, policy: {pages: {504: too slow}}}
  - {match: {exact: /}, origin: app}`, r.origin.URL)))
	shows("www.acme.test", ask{path: "/gone"}.with(acceptsHTML), "410", "its own")
	shows("www.acme.test", ask{path: "/slow"}.with(acceptsHTML, "Do-Web: hang"), "504", "too slow")
	shows("www.acme.test", ask{path: "/none"}.with(acceptsHTML), "404", largest)
	r.origin.Close()
	for _, d := range doors[1:5] {
		if got := r.gets(d, "www.acme.test", browser, "503"); !strings.HasPrefix(got.body, odd[:20]) {
			t.Errorf("by %s the page is %.100q", d.name, got.body)
		}
	}

	r.run("tenant suspend acme --wait")
	shows("own.acme.test", browser, "403", "paused")
	if got := r.gets(plainDoor, "unknown.test", browser, "404"); got.body != "soon" {
		t.Errorf("a name with no domain shows %q", got.body)
	}
}

func TestOnPlainHTTPANameThatIsNotLiveSaysSo(t *testing.T) {
	r := newRig(t, noIssuer)
	r.site("acme/web", newOrigin(t, "web"))
	r.run("domain add claimed.acme.test --site acme/web")
	r.run("domain add uncertified.acme.test --site acme/web --verified")
	r.put("--tenant acme", "pages: {pending: nearly there}")
	for name, want := range map[string]string{"unknown.test": "this site is not live yet.", "claimed.acme.test": "this site is not live yet.", "uncertified.acme.test": "nearly there"} {
		contains(t, "the page of "+name, r.gets(plainDoor, name, ask{}.with(acceptsHTML), "404").body, want)
		contains(t, "the text of "+name, r.gets(plainDoor, name, ask{}, "404").body, "this site is not live yet")
		contains(t, "the explanation of "+name, r.run("explain http://"+name), "not")
		r.expect(name, refused)
	}

	// A domain that asks for plain HTTP needs no certificate for that, and is still not served by HTTPS.
	r.put("--domain uncertified.acme.test", "plain_http: true")
	if got := r.gets(plainDoor, "uncertified.acme.test", ask{}.with("X-Forwarded-Proto: https"), "web").header; got.Get("Saw-Proto") != "http" || got.Get("Got-X-Forwarded-Host") != "uncertified.acme.test" {
		t.Errorf("the origin saw %v", got)
	}
	pair := r.issue("door.acme.test", "uncertified.acme.test")
	r.run("domain add door.acme.test --site acme/web --verified --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	r.open("door.acme.test", http2).expect("uncertified.acme.test", "404")

	r.run("policy delete --wait --domain uncertified.acme.test")
	r.run("domain update uncertified.acme.test --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	r.gets(plainDoor, "uncertified.acme.test", ask{}, "308")
	r.expect("uncertified.acme.test", "web")
}
