package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func (e *edge) sendsTo(d door, name, path, status, want string) {
	e.t.Helper()
	if got := e.gets(d, name, ask{path: path}, status).header.Get("Location"); got != want {
		e.t.Errorf("%s%s leads to %q, want %q", name, path, got, want)
	}
}

func TestTheLongestListOfRedirectsServesOneDomainOfASharedSite(t *testing.T) {
	r := newPolicyRig(t)
	r.serve("acme/web", "shop.acme.test")
	r.run("domain add old.acme.test --tenant acme --redirect shop.acme.test --verified --wait")
	file := strings.Builder{}
	file.WriteString("\ufeffRedirect from;Redirect to;Status\r\n" +
		"https://SHOP.acme.test/café menu;/menu#top;302\r\n" +
		"/item.php?id=7;https://other.example/seven?from=old;\r\n" +
		`"/a""b]]--";/quoted;` + "\r\n")
	for i := range 19_997 {
		fmt.Fprintf(&file, "/catalogue/products/the-old-address-of-product-%d.html;/collections/everything/products/product-%d;301\r\n", i, i)
	}
	r.run("redirects put --domain shop.acme.test --wait", writeFile(t, file.String()))
	r.run("redirects put --site acme/web --wait", writeFile(t, "/item.php,/items\nhttps://www.acme.test/a,/b\n/self,https://www.acme.test/self"))
	r.run("redirects put --domain old.acme.test --wait", writeFile(t, "/a,https://shop.acme.test/b"))

	for _, d := range doors[1:5] {
		r.sendsTo(d, "shop.acme.test", "/catalogue/products/the-old-address-of-product-19996.html?utm=1&b", "301", "/collections/everything/products/product-19996?utm=1&b")
	}
	r.sendsTo(mainDoor, "shop.acme.test", "/caf%c3%a9%20menu?x=1", "302", "/menu?x=1#top")
	r.sendsTo(mainDoor, "shop.acme.test", "/a%22b]]--", "301", "/quoted")
	r.sendsTo(mainDoor, "shop.acme.test", "/item.php?id=7&utm=1", "301", "https://other.example/seven?from=old&utm=1")
	r.sendsTo(mainDoor, "shop.acme.test", "/item.php?id=70", "301", "/items?id=70")
	r.sendsTo(mainDoor, "www.acme.test", "/a", "301", "/b")
	r.sendsTo(mainDoor, "old.acme.test", "/a", "301", "https://shop.acme.test/b")
	r.gets(mainDoor, "old.acme.test", ask{path: "/c"}, "308")
	for name, path := range map[string]string{"shop.acme.test": "/a", "www.acme.test": "/self", "door.acme.test": "/caf%C3%A9%20menu"} {
		r.gets(mainDoor, name, ask{path: path}, "web")
	}

	contains(t, "the refusal", r.refuse(exitUsage, "line 3: from: is a duplicate of line 1", "redirects put --domain shop.acme.test", writeFile(t, "/a,/b\n/b,/a\n/a,/c")),
		"line 1: to: leads to line 2, and is part of a loop of 2 redirects")
	if n := strings.Count(r.run("redirects get --domain shop.acme.test"), "\n"); n != 20_001 {
		t.Errorf("the list now has %d lines", n)
	}
}

func TestCapturesFillInRedirectsAndRewrites(t *testing.T) {
	r := newPolicyRig(t)
	r.run("site put acme/web --wait -f", writeFile(t, fmt.Sprintf(`
origins: {app: {url: "%s/base/"}}
routes:
  - {match: {regex: '/blog/(\d+)/(.*)'}, redirect: {path: '/posts/$2/${1}0$$'}}
  - {match: {regex: '/out/(.*)'}, redirect: {url: 'https://other.example/$1?from=us#top'}}
  - {match: {regex: '/in-(.*)'}, redirect: {url: /$1}}
  - {match: {regex: '/file(.*)|/none'}, origin: app, rewrite: {path: /files/$1}}
  - {match: {prefix: /api/}, origin: app, rewrite: {prefix: /v2/}}
  - {origin: app}`, r.origin.URL)))
	here := fmt.Sprint("https://www.acme.test:", r.envoy.HTTPS.Port())
	r.sendsTo(mainDoor, "www.acme.test", "/blog/202/a%20b?x=1", "308", here+"/posts/a%20b/2020$?x=1")
	r.sendsTo(mainDoor, "www.acme.test", "/out/a/b?x=1", "308", "https://other.example/a/b?from=us#top")
	r.sendsTo(mainDoor, "www.acme.test", "/in-/evil.example", "308", here+"//evil.example")
	for path, want := range map[string]string{"/filea?q": "/base/files/a?q", "/none": "/base/files/", "/api/a": "/base/v2/a", "/a/b?c": "/base/a/b?c", "/": "/base/", "/../a": "/base/a"} {
		if got := r.gets(mainDoor, "www.acme.test", ask{path: path}, "web").header.Get("Saw-Target"); got != want {
			t.Errorf("%s reaches the origin as %q, want %q", path, got, want)
		}
	}
	r.gets(mainDoor, "www.acme.test", ask{path: "/file../key"}, "400")
	r.refuse(exitUsage, "has $2", "site put acme/web -f", writeFile(t, "routes: [{match: {regex: '/(.*)'}, redirect: {path: /a/$2}}]"))
}
