package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var habits = map[string]habit{
	"a plain GET": {},

	"a URL within a path":        {target: "/resize/w_300/https://img.example.net/a.png"},
	"repeated slashes":           {target: "/reports//2026.pdf///?u=http://x//"},
	"escapes":                    {target: "/a%2Fb/%20%25%3f%C3%A9?q=%2F+%26&%61"},
	"stray percent signs":        {target: "/a?off=100%&b=%zz"},
	"marks in a path":            {target: "/a;v=1/@me/b:c,d/(e)/[f]/g=h&i!$'*+~"},
	"marks in a query":           {target: `/?f={"a":[1|2]}&b=^\;c`},
	"an empty query":             {target: "/a?"},
	"dots in names":              {target: "/.well-known/a..b/.../c."},
	"a long URL":                 {target: "/?state=" + strings.Repeat("s", 16<<10)},
	"an origin's own challenge":  {target: "/.well-known/acme-challenge/its-own"},
	"dot segments":               {target: "/a/../b", safeguard: "origin: GET /b "},
	"a needless escape":          {target: "/%7Eme", safeguard: "origin: GET /~me "},
	"a mark that a path lacks":   {target: "/a|b", safeguard: "origin: GET /a%7Cb ", unlikeCaddy: "it escapes them too"},
	"raw UTF-8 over HTTP/1.1":    {target: "/?q=é", http1Only: true, safeguard: "visitor: status 400"},
	"WebDAV":                     {method: "PROPFIND", headers: []string{"Depth: 1"}, body: "<propfind/>"},
	"a cache's own method":       {method: "BAN", http1Only: true, safeguard: "visitor: status 400"},
	"PURGE":                      {method: "PURGE"},
	"a method in lower case":     {method: "post", safeguard: "visitor: status 400"},
	"QUERY":                      {method: "QUERY", headers: []string{"Content-Type: text/plain"}, body: "q=1"},
	"a GET with a body":          {body: "{}"},
	"a POST with none":           {method: "POST"},
	"a body of unknown length":   {method: "POST", body: "streamed", chunked: true},
	"waiting to send a body":     {method: "PUT", headers: []string{"Expect: 100-continue"}, body: "file", unlikeCaddy: "it says 100 twice"},
	"being refused before it":    {method: "PUT", headers: []string{"Expect: 100-continue"}, body: "file", early: true, reply: "HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n", unlikeCaddy: "it says 100 itself"},
	"odd names of headers":       {headers: []string{"api_key: 1", "app.version: 2", "X-Amz-Meta-my_key: 3"}},
	"odd values of headers":      {headers: []string{"X-Empty: ", "X-Name: José", "X-Latin: \xe9", "X-Tab: a\tb"}},
	"a header that is repeated":  {headers: []string{"Accept: a/b", "Accept: c/d", "X-Tag: 1", "X-Tag: 2"}},
	"all the cookies that fit":   {headers: []string{"Cookie: " + strings.Join(numbered("c%d=1", 180), "; ")}},
	"a large token":              {headers: []string{"Authorization: Negotiate " + strings.Repeat("k", 48<<10)}},
	"a Referer with underscores": {headers: []string{"Referer: https://my_shop.example.com/a?b"}},
	"an app's Referer":           {headers: []string{"Referer: android-app://com.example.mail"}},
	"conditions and ranges":      {headers: []string{"Range: bytes=0-1", `If-Range: "1"`, `If-None-Match: W/"1"`, "Accept-Encoding: zstd", "Via: 1.1 cache"}, unlikeCaddy: "it adds to Via"},
	"Java's offer of HTTP/2":     {headers: []string{"Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAEAAEAA"}, http1Only: true},
	"Apache's offer of TLS":      {headers: []string{"Connection: Upgrade", "Upgrade: TLS/1.2"}, http1Only: true},
	"any other upgrade":          {headers: []string{"Connection: Upgrade", "Upgrade: SPDY/3.1"}, http1Only: true, safeguard: "visitor: status 403"},
	"a look-alike of a CDN's":    {headers: []string{"CF-Connecting-IP: 192.0.2.1", "CF_Connecting.IP: forged"}, safeguard: "origin: cf_connecting.ip: \n"},

	"early hints":               {reply: "HTTP/1.1 103 Early Hints\r\nLink: </a.css>; rel=preload\r\n\r\n" + plainReply},
	"many cookies set":          {reply: replyWith(numbered("Set-Cookie: c%d=1; Expires=Wed, 21 Oct 2037 07:28:00 GMT", 180)...)},
	"a large security policy":   {reply: replyWith("Content-Security-Policy: " + strings.Repeat("p", 60<<10))},
	"an origin's own headers":   {reply: replyWith("Server: app", "Date: Wed, 21 Oct 2026 07:28:00 GMT", "request_id: 1", "X-File: é.pdf", "Alt-Svc: clear", "X-Empty: "), unlikeCaddy: "it drops Alt-Svc"},
	"a relative redirect":       {reply: "HTTP/1.1 302 Found\r\nLocation: ../a b//c\r\nContent-Length: 0\r\n\r\n"},
	"a status with no reason":   {reply: "HTTP/1.1 499\r\nContent-Length: 0\r\n\r\n"},
	"a status above 599":        {reply: "HTTP/1.1 999 Denied\r\nContent-Length: 0\r\n\r\n"},
	"a body ended by closing":   {reply: "HTTP/1.0 200 OK\r\n\r\nold"},
	"chunks with extensions":    {reply: "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x=1\r\nok\r\n0\r\n\r\n"},
	"a length in reply to HEAD": {method: "HEAD", reply: "HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\n"},
	"chunks in reply to HEAD":   {method: "HEAD", reply: "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"},
	"no content":                {reply: "HTTP/1.1 204 No Content\r\n\r\n"},
	"not modified":              {reply: "HTTP/1.1 304 Not Modified\r\nETag: \"1\"\r\n\r\n"},
	"a range":                   {reply: "HTTP/1.1 206 Partial Content\r\nContent-Range: bytes 0-1/9\r\nContent-Length: 2\r\n\r\nok"},
	"a trailer over HTTP/1.1":   {reply: "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nX-Sum: 1\r\n\r\n", safeguard: `visitor: body "ok" map[] <nil>`},
}

// What works between a client and an origin must work through Shingle. Caddy is the second opinion
// that a habit is one that a proxy can pass.
func TestOrdinaryTrafficPassesAsItDoesDirectly(t *testing.T) {
	r, s := newRig(t), newStage(t)
	r.run("site put acme/web --origin http://" + s.addr)
	r.serve("acme/web", stageName)
	caddy := s.caddy()
	for what, h := range habits {
		direct := s.play(h, plainWay(s.addr))
		if !strings.HasPrefix(direct[0], "origin: ") {
			t.Fatalf("%s does not work directly: %q", what, direct)
		}
		if caddy != "" && h.unlikeCaddy == "" {
			if diff := cmp.Diff(direct, s.play(h, plainWay(caddy))); diff != "" {
				t.Errorf("%s (-directly +through Caddy):\n%.2000s", what, diff)
			}
		}
		for _, protocol := range []string{http1, http2} {
			if protocol == http2 && h.http1Only {
				continue
			}
			got := s.play(h, r.way(stageName, protocol))
			switch diff := cmp.Diff(direct, got); {
			case h.safeguard == "" && diff != "":
				t.Errorf("%s, over %s (-directly +through Shingle):\n%.2000s", what, protocol, diff)
			case h.safeguard != "" && (diff == "" || !strings.Contains(strings.Join(got, "\n"), h.safeguard)):
				t.Errorf("%s, over %s: got %q, want %q", what, protocol, got, h.safeguard)
			}
		}
	}
}

func TestTheHTTPPortRedirectsOrdinaryRequestsToTheirOwnURLs(t *testing.T) {
	r, s := newRig(t), newStage(t)
	r.serveOwn(stageName, "web")
	for what, h := range habits {
		if h.reply != "" || h.safeguard != "" {
			continue
		}
		h.reply = "HTTP/1.1 308\r\nLocation: \r\n\r\n" // which is never sent, and names the header to look at
		want := "visitor: status 308\nvisitor: location: https://" + stageName + r.addr[strings.LastIndex(r.addr, ":"):] + "/" + strings.TrimPrefix(h.target, "/") + "\n"
		if got := strings.Join(s.play(h, plainWay(r.envoy.HTTP.String())), "\n"); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %.300q, want %.300q", what, got, want)
		}
	}
}

func TestRepeatedSlashesAndLookalikeHeadersLeadPastNoRule(t *testing.T) {
	r := newRig(t)
	r.edit("web", `
origins: {app: {url: %q}}
request_headers: {set: {x-plan: free}, remove: [remote-user]}
routes:
  - {match: {prefix: /admin/users}, respond: {status: 403}}
  - {match: {headers: [{name: x-internal, present: true}]}, respond: {status: 403}}
  - {match: {headers: [{name: api_key, exact: "1"}]}, origin: app, rewrite: {path: /keyed}}
  - {match: {prefix: /img/}, origin: app, rewrite: {prefix: /}}
  - {match: {prefix: /raw/}, origin: app, envoy: {route: {prefix_rewrite: /}}}
  - origin: app
`, newEchoOrigin(t).URL)
	r.serve("acme/web", "*.acme.test")
	w := wire{visitor: r.visitor, sni: "www.acme.test"}

	for i, path := range []string{"//admin/users", "/admin//users", "/admin///users//1", "/admin/.//users", `/admin/\users`} {
		for _, host := range []string{numbered("cold%d.acme.test", i+1)[i], w.sni} {
			if got := w.get(host + path); got.String() != "403" {
				t.Errorf("%s%s: got %s", host, path, got)
			}
		}
	}
	for path, want := range map[string]string{
		"/img/300/https://a.example/b.png": "/300/https://a.example/b.png",
		"/img//a.example/admin/users":      "/a.example/admin/users",
		"//a.example/admin/users":          "/a.example/admin/users",
		"//img/a//b?c=//":                  "/a/b?c=//",
		"/raw//a//b":                       "/a/b",
		"/admin//other":                    "/admin//other",
	} {
		if got := w.echo(w.sni + path); got.Target != want || got.Header.Get("X-Shingle-Tenant") != "acme" {
			t.Errorf("%s reaches the origin as %s, want %s, with %v", path, got.Target, want, got.Header)
		}
	}

	got := w.echo(w.sni, "X_Plan: forged", "Remote.User: forged", "x_internal: forged", "api_key: 1", "api.key: forged", "api-key: 2")
	for name, values := range got.Header {
		if values[0] == "forged" {
			t.Errorf("the origin got %s", name)
		}
	}
	if got.Target != "/keyed" || got.Header.Get("api_key") != "1" || got.Header.Get("X-Plan") != "free" {
		t.Errorf("the origin got %v", got)
	}
}
