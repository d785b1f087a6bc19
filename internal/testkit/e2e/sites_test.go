package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

func TestASiteFileRoutesSplitsAndSetsHeaders(t *testing.T) {
	r := newRig(t)
	const text = `100% %REQ(cookie)% %% %DOWNSTREAM_REMOTE_ADDRESS% %UPSTREAM_METADATA(["a", "b"])% %PER_REQUEST_STATE(a)% ` +
		`%DYNAMIC_METADATA(["\u0025ENVIRONMENT(PATH)\u0025"])%`
	dead := newOrigin(t, "dead")
	dead.Close()
	r.run("site put acme/web -f " + writeFile(t, fmt.Sprintf(`
origins:
  stable: {url: %q}
  canary: {url: %q}
  dead: {url: %q}
routes:
  - match: {prefix: /api}
    split: [{origin: stable, weight: 1}, {origin: canary, weight: 1}, {origin: dead, weight: 0}]
  - {match: {prefix: /dead}, origin: dead}
  - {match: {prefix: /app}, origin: stable}
response_headers:
  set: {x-frame-options: DENY, server: acme, x-text: '%s'}
  remove: [saw-host]
`, newOrigin(t, "stable").URL, strings.Replace(newOrigin(t, "canary").URL, "127.0.0.1", "localhost", 1), dead.URL, text)))
	r.serve("acme/web", "shop.acme.test")

	b := r.open("shop.acme.test", http2)
	header := b.expect("shop.acme.test/app", "stable").header
	for name, want := range map[string]string{"X-Frame-Options": "DENY", "Server": "acme", "X-Text": text, "Saw-Host": ""} {
		if got := header.Get(name); got != want {
			t.Errorf("%s is %q, want %q", name, got, want)
		}
	}
	b.expect("shop.acme.test/dead", "503")
	b.expect("shop.acme.test/other", "404")
	b.expect("shop.acme.test/app/../other", "404")

	answers := make(map[string]int)
	for range 100 {
		answers[must(b.do(http.MethodGet, "shop.acme.test/api/items", nil))(t).String()]++
	}
	if len(answers) != 2 || answers["stable"] == 0 || answers["canary"] == 0 {
		t.Errorf("the split was answered by %v", answers)
	}
}

func TestOriginsShareAClusterOnlyIfEverySettingIsEqual(t *testing.T) {
	r := newRig(t)
	r.run("tenant create rival")
	privateCA := certstest.NewCA(t)
	secure := newOrigin(t, "secure", r.issue("one.origin.test"), r.issue("two.origin.test"),
		privateCA.Issue(t, certstest.Spec{Names: []string{"private.origin.test"}}))
	verified := func(name, more string) string {
		return fmt.Sprintf("{url: %q, tls: {server_name: %s%s}}", secure.URL, name, more)
	}

	clusters := len(r.dump("dynamic_active_clusters"))
	for i, c := range []struct {
		tenant, origin, want, sni string
		shares                    bool
	}{
		{"acme", fmt.Sprintf("{url: %q}", newOrigin(t, "acme").URL), "acme", "", false},
		{"rival", fmt.Sprintf("{url: %q}", newOrigin(t, "rival").URL), "rival", "", false},
		{"acme", verified("one.origin.test", ""), "secure", "one.origin.test", false},
		{"rival", verified("two.origin.test", ""), "secure", "two.origin.test", false},
		{"rival", verified("one.origin.test", ""), "secure", "one.origin.test", true},
		{"acme", verified("private.origin.test", fmt.Sprintf(", ca_pem: %q", privateCA.RootPEM())), "secure", "private.origin.test", false},
		// Each of these fails verification: of the chain, of the name, and of the address.
		{"rival", verified("private.origin.test", ""), "503", "", false},
		{"rival", verified("wrong.origin.test", ""), "503", "", false},
		{"rival", fmt.Sprintf("{url: %q}", secure.URL), "503", "", false},
	} {
		site, name := fmt.Sprintf("%s/s%d", c.tenant, i), fmt.Sprintf("s%d.example.test", i)
		r.run("site put " + site + " -f " + writeFile(t, fmt.Sprintf("origins: {%s: %s}", strings.Repeat("o", 60), c.origin)))
		r.serve(site, name)
		if sni := r.open(name, http1).expect(name, c.want).header.Get("Saw-Sni"); sni != c.sni {
			t.Errorf("%.90s: the origin saw SNI %q, want %q", c.origin, sni, c.sni)
		}
		if !c.shares {
			clusters++
		}
		if got := len(r.dump("dynamic_active_clusters")); got != clusters {
			t.Fatalf("%.90s: Envoy has %d clusters, want %d", c.origin, got, clusters)
		}
	}
}

func TestASiteOfAThousandRoutesIsHeldOnceForAllOfItsNames(t *testing.T) {
	r := newRig(t)
	r.fill(50)
	put := func(text string) {
		lines := []string{"routes:"}
		for i := range 1000 {
			lines = append(lines, fmt.Sprintf("- {match: {exact: /page%d}, respond: {body: %s%d}}", i, text, i))
		}
		r.run("site put acme/web --wait -f", writeFile(t, strings.Join(lines, "\n")))
	}
	put("old")
	start := r.received()
	b := r.open("first.many.test", http2)
	b.expect("first.many.test/page999", "old999")
	table := r.received() - start

	names := numbered("d%d.many.test", 50)
	for _, name := range names {
		b.expect(name+"/page500", "old500")
	}
	put("new")
	for _, name := range names {
		b.expect(name+"/page999", "new999")
	}
	if all := r.received() - start; all > 3*table {
		t.Errorf("51 names and an edit took %d bytes, and the first name %d", all, table)
	}
}
