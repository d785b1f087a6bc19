//go:build browser

package e2e

import (
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/shingle-proxy/shingle/internal/testkit/browsertest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/internal/testkit/hooktest"
	"github.com/shingle-proxy/shingle/internal/testkit/oidctest"
)

// A staffer has a browser on the console of `shingle dev`.
type staffer struct {
	*browsertest.Browser
	*dev
	t    *testing.T
	root string
}

func newStaffer(t *testing.T, flags ...string) staffer {
	t.Helper()
	t.Parallel()
	d := startDev(t, filepath.Join(t.TempDir(), "data"), append(flags, "--sample", "--usage-interval", "200ms")...)
	s := staffer{browsertest.New(t), d, t, d.vars["SHINGLE_API"] + "/console/"}
	s.Allow("the server responded with a status of 4") // as for a form that is refused
	return s
}

func (s staffer) useLink() {
	s.t.Helper()
	s.Go(regexp.MustCompile(`http://\S+/console/sign-in\?link=\S+`).FindString(s.Log.String()))
}

// review checks the page once all its parts have loaded.
func (s staffer) review(name string) {
	s.t.Helper()
	s.WaitUntil(`!document.querySelector(".loading, [aria-busy]")`)
	if s.Has("[data-load] > .failed") {
		s.t.Errorf("a part of %s has failed: %s", name, s.Text("[data-load] > .failed"))
	}
	s.Review("console-" + name)
}

func (s staffer) open(path, name string) {
	s.t.Helper()
	if s.Go(s.root + path); s.Status() != http.StatusOK {
		s.t.Fatalf("%s has status %d", path, s.Status())
	}
	s.review(name)
}

func (s staffer) do(action string) { s.t.Helper(); s.Follow(`button[value="` + action + `"]`) }

func (s staffer) confirm() { s.t.Helper(); s.Follow(`button[name="confirmed"]`) }

func (s staffer) sees(parts ...string) {
	s.t.Helper()
	contains(s.t, s.URL(), s.Text("main"), parts...)
}

func (s staffer) signOut() { s.t.Helper(); s.Follow(".who button") }

func (s staffer) signIn(token string) {
	s.t.Helper()
	s.Go(s.root)
	s.Fill("#f-token", strings.TrimSpace(token))
	s.PressAndLoad(kb.Enter)
}

func TestBrowserTakesADomainFromAddedToLiveInTheConsole(t *testing.T) {
	dns := dnstest.New(t)
	dns.Set("*.edge.platform.test", "A 127.0.0.1")
	dns.Set("www.acme.test", "A 192.0.2.80")
	s := newStaffer(t, "--dns-addr", dns.Addr.String(), "--cname-target", "edge.platform.test", "--edge-ips", "127.0.0.1", "--setup-addr", must(harness.FreeAddr())(t).String())
	s.useLink()

	s.open("new/tenant", "new-tenant")
	s.Fill("#f-tenant_id", "acme")
	s.Fill("#f-display_name", "Acme <img src=x onerror=alert(1)>")
	s.do("create")
	s.open("new/site?tenant=acme", "new-site")
	s.Fill("#f-site_id", "web")
	s.Fill("#f-url", newOrigin(t, "web").URL)
	s.do("create")

	s.Go(s.root + "new/domain")
	s.Fill("#f-domain_id", "www.acme.test")
	s.Fill("#f-site", "acme/wen")
	s.do("create")
	if s.review("new-domain"); browsertest.Eval[string](s.Browser, `document.querySelector("#f-domain_id").value`) != "www.acme.test" {
		t.Error("a failed save has lost what was typed")
	}
	s.Fill("#f-site", "acme/web")
	s.PressAndLoad(kb.Enter)
	s.do("check")
	s.sees("Awaiting proof", "The customer must act", "A 192.0.2.80")
	s.review("domain-pending")
	s.Click("button.copy")
	s.WaitForText("Copied")
	target, page := s.Clipboard(), s.root+"tenants/acme/domains/www.acme.test"
	s.do("link")
	s.review("handout")
	contains(t, "the link", s.Text("#handout"), "http://127.0.0.1:")
	s.open("", "overview")
	s.sees("The customer must act", "www.acme.test")

	// The page follows the customer's work without a reload.
	s.Go(page)
	dns.Set("www.acme.test", "CNAME "+target)
	s.run("domain check www.acme.test")
	s.WaitUntil(`document.querySelector("#title .badge").textContent == "Live"`)
	s.review("domain-live")
	s.expect("www.acme.test", "web")

	s.Go(page + "/explain")
	s.Follow("#explain")
	s.sees("Forwarded")
	s.review("explain")
	s.open("tenants/acme/domains/www.acme.test/settings", "domain-settings")
	s.do("delete")
	s.review("confirm")
	s.confirm()
	s.WaitFor("#in-effect")
	s.review("domain-deleted")
	s.expect("www.acme.test", refused)
	s.do("restore")
	s.WaitFor("#in-effect")
	s.expect("www.acme.test", "web")
	s.open("tenants/acme/domains/www.acme.test/history", "history")

	s.Press("/")
	s.WaitUntil(`document.activeElement.id == "search"`)
	s.Fill("#search", "acme")
	s.PressAndLoad(kb.Enter)
	s.sees("acme.test", "acme/web", "Acme <img src=x onerror=alert(1)>")
	s.review("search")
}

func TestBrowserEditsASiteAndItsRulesInTheConsole(t *testing.T) {
	s := newStaffer(t)
	s.useLink()
	const site, domain, host = "tenants/sample/sites/hello", "tenants/sample/domains/hello.sample.localhost", "hello.sample.localhost"
	s.Go(s.root + site)
	s.Fill("#f-config", "origins:\n  default:\n    url: http://10.0.0.1\n")
	s.do("review")
	s.sees("Line 3", "not a public address")
	s.review("site-error")
	s.Click("[data-line]")
	s.Press("    url: " + newOrigin(t, "edited").URL) // in place of the line, which that link has selected
	s.do("review")
	s.review("site-review")
	s.do("save")
	s.WaitFor("#in-effect")
	s.expect(host, "edited")
	s.open(site+"/versions?version=1", "versions")
	s.do("rollback")
	s.WaitFor("#in-effect")
	contains(t, "the page after a rollback", s.visit(host), "Hello from")

	s.Go(s.root + domain + "/redirects")
	s.Fill("#f-from", "/old")
	s.Fill("#f-to", "/new")
	s.do("add")
	s.review("redirects")

	s.Allow("Blocked script execution")
	s.Go(s.root + domain + "/pages?page=maintenance")
	s.Fill("#f-pages", `<h1 style="font-family: sans-serif">Back soon</h1><script>parent.document.title = "ran"</script>`)
	s.do("save")
	s.Exec(`document.querySelector("iframe").scrollIntoView()`) // Chromium paints no sandboxed frame that is out of view
	s.WaitForMarkup("Back soon</h1>")
	s.review("pages")
	if title := browsertest.Eval[string](s.Browser, "document.title"); title == "ran" || browsertest.Eval[bool](s.Browser, `!!document.querySelector("iframe").contentDocument`) {
		t.Error("the preview shares the console's origin")
	}

	s.Go(s.root + domain + "/policy")
	s.Click("details:nth-of-type(2) summary")
	s.Fill("#f-maintenance", "true")
	s.run("policy put --domain "+host+" -f", writeFile(t, "max_body: 5MB\npages: {maintenance: Theirs}"))
	s.do("save")
	s.sees("Somebody else has changed this", "max_body")
	s.review("policy-conflict")
	s.do("save")
	s.WaitFor("#in-effect")
	s.review("policy")
	if got := must(s.fetch(host))(t); !strings.HasPrefix(got.String(), "503") {
		t.Errorf("in maintenance, a visitor gets %v", got)
	}

	s.Go(s.root + "import")
	s.Upload("#f-file", writeFile(t, "Domain;Site\r\nimported.sample.localhost;sample/hello\r\nnot a name;sample/hello\r\n"))
	s.Click("#f-verified")
	s.Click(`button[value="check"]`)
	s.WaitForText("Dry run")
	s.review("import")
	s.refuse(3, "imported", "domain get imported.sample.localhost")
	s.Click(`button[value="import"]`)
	s.WaitForText("Imported")
	eventually(t, "the imported name is served", func() bool { return strings.HasPrefix(s.visit("imported.sample.localhost"), "Hello from") })

	eventually(t, "the traffic is drawn", func() bool { s.Go(s.root + "tenants/sample/traffic?period=hour"); return s.Has("rect.served") })
	s.review("traffic")
}

func TestBrowserShowsEachRoleItsOwnConsole(t *testing.T) {
	provider, api := oidctest.New(t), must(harness.FreeAddr())(t).String()
	s := newStaffer(t, append(provider.Flags("http://"+api), "--api-addr", api)...)
	s.run("tenant create globex")

	s.Go(s.root + "fleet")
	s.review("sign-in")
	provider.Next("nobody@example.net", "visitors")
	s.Follow("#sso")
	if s.Status() != http.StatusForbidden {
		t.Errorf("somebody with no role gets %d: %s", s.Status(), s.Text("main"))
	}
	s.Go(s.root + "fleet")
	provider.Next("operator@example.net", "operators")
	s.Follow("#sso")
	s.sees("Shards", "Envoys")
	s.review("fleet")
	for path, name := range map[string]string{"domains": "domains", "sites": "sites", "tenants": "tenants", "tenants/sample": "tenant", "tenants/sample/settings": "tenant-settings"} {
		s.open(path, name)
	}
	s.Go(s.root + "tenants/globex/settings")
	s.do("suspend")
	s.confirm()
	contains(t, "the events", s.run("events --resource globex -o json"), "operator@example.net")

	receiver := hooktest.New(t)
	s.Go(s.root + "webhooks")
	s.Fill("#f-url", receiver.URL)
	s.Fill("#f-webhook_id", "backend")
	s.do("create")
	secret := s.Text("#handout")
	s.Follow("main a.button")
	s.Follow("#test")
	if !receiver.Await("webhook.test backend", 1).SignedBy(secret) {
		t.Error("the test is not signed with the secret that was shown")
	}
	s.review("webhook")
	s.open("webhooks", "webhooks")
	s.open("policy", "deployment-policy")
	s.open("history", "deployment-history")
	tokens := make(map[string]string)
	for role, path := range map[string]string{"viewer": "tokens", "provisioner": "tokens", "tenant": "tenants/sample/tokens"} {
		s.Go(s.root + path)
		if s.Fill("#f-display_name", "A "+role); role != "tenant" {
			s.Fill("#f-role", role)
		}
		s.do("create")
		tokens[role] = s.Text("#handout")
	}
	s.open("tokens", "tokens")
	s.signOut()
	if list := s.run("token list -o json"); strings.Contains(list, "operator@example.net") {
		t.Errorf("the token of the session has outlasted it: %s", list)
	}

	for role, want := range map[string]struct{ fleet, globex, deletes bool }{"viewer": {true, true, false}, "provisioner": {false, true, true}, "tenant": {false, false, true}} {
		s.signIn(tokens[role])
		s.review("overview-" + role)
		s.sees("expiring.sample.localhost")
		fleet := s.Has(`nav a[href="/console/fleet"]`)
		s.Go(s.root + "tenants/sample/domains/expiring.sample.localhost/settings")
		deletes := s.Has(`button[value="delete"]:enabled`)
		s.Go(s.root + "tenants/globex")
		if globex := s.Status() == http.StatusOK; fleet != want.fleet || globex != want.globex || deletes != want.deletes {
			t.Errorf("the %s sees the fleet: %t, sees globex: %t, may delete: %t", role, fleet, globex, deletes)
		} else if !globex {
			s.review("error")
		}
		s.signOut()
	}
}
