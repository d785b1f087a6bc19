package console_test

import (
	"bytes"
	"context"
	"html"
	"io"
	"log/slog"
	"mime/multipart"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/console"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
)

// markup is what a tenant might write wherever it can write anything.
const markup = `"'><script>alert(1)</script>`

const (
	acme = "tenants/acme"
	web  = acme + "/sites/web"
	shop = acme + "/domains/shop.example.com"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A world is a real API with its console, and two tenants. Its calls are the operator's.
type world struct {
	*admintest.Server
	t    *testing.T
	ctx  context.Context
	conn *grpc.ClientConn
}

func newWorld(t *testing.T) *world {
	t.Helper()
	t.Parallel()
	w := &world{t: t, Server: admintest.New(t, func(c *admin.Config) {
		c.UsageRetention = ledger.DefaultRetention
		c.Console = func(dial admin.Dialer) http.Handler {
			return console.New(console.Config{Dial: dial, Keys: c.Store.Keyring(), Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
		}
	})}
	w.conn = must(grpc.NewClient(w.Addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { w.conn.Close() })
	w.ctx = metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+w.Operator)
	notes := map[string]string{"note": markup}
	for tenant, host := range map[string]string{"acme": "shop.example.com", "globex": "www.globex.example"} {
		name := "tenants/" + tenant
		must(pb.NewTenantServiceClient(w.conn).CreateTenant(w.ctx, &pb.CreateTenantRequest{TenantId: tenant, Tenant: &pb.Tenant{DisplayName: markup, Metadata: notes}}))
		w.putSite(name+"/sites/web", "https://app.example.net")
		must(pb.NewDomainServiceClient(w.conn).CreateDomain(w.ctx, &pb.CreateDomainRequest{Parent: name, DomainId: host, Domain: &pb.Domain{Site: name + "/sites/web", Vouched: true, Metadata: notes}}))
		must(pb.NewWebhookServiceClient(w.conn).CreateWebhook(w.ctx, &pb.CreateWebhookRequest{Parent: name, WebhookId: "crm", Webhook: &pb.Webhook{Url: "https://crm.example.net/" + markup}}))
	}
	w.setPolicy(&pb.Policy{Pages: map[string]string{"error": "</textarea>" + markup}, Passwords: map[string]string{"ann": "open sesame"}})
	return w
}

func (w *world) putSite(name, origin string) {
	config := &pb.SiteConfig{Origins: map[string]*pb.Origin{"app": {Url: origin}}}
	must(pb.NewSiteServiceClient(w.conn).UpdateSite(w.ctx, &pb.UpdateSiteRequest{AllowMissing: true, Site: &pb.Site{Name: name, Config: config}}))
}

func (w *world) setPolicy(p *pb.Policy) {
	must(pb.NewRulesServiceClient(w.conn).SetPolicy(w.ctx, &pb.SetPolicyRequest{Resource: shop, Policy: p}))
}

func (w *world) policy() *pb.Policy {
	return must(pb.NewRulesServiceClient(w.conn).GetPolicies(w.ctx, &pb.GetPoliciesRequest{Resource: shop})).GetPlatformPolicy()
}

func (w *world) token(role pb.Token_Role) *pb.Token {
	token := &pb.Token{Role: role, DisplayName: markup}
	if role == pb.Token_TENANT {
		token.Tenant = acme
	}
	return must(pb.NewTokenServiceClient(w.conn).CreateToken(w.ctx, &pb.CreateTokenRequest{Token: token}))
}

func (w *world) revision() int64 {
	return must(w.Store.Etcd.Get(w.t.Context(), "/")).Header.GetRevision()
}

// A person has a browser that runs no script.
type person struct {
	*world
	client *http.Client
}

func (w *world) stranger() person {
	p := person{w, &http.Client{Jar: must(cookiejar.New(nil)), Transport: new(http.Transport)}}
	w.t.Cleanup(p.client.CloseIdleConnections)
	return p
}

func (w *world) signIn(secret string) person {
	p := w.stranger()
	p.post("sign-in", "token", secret).want(http.StatusOK, "Overview")
	return p
}

type page struct {
	t          *testing.T
	status     int
	header     http.Header
	path, html string
}

func (p person) send(req *http.Request) page {
	p.t.Helper()
	resp := must(p.client.Do(req)) //nolint:bodyclose // On the next line.
	defer resp.Body.Close()
	return page{p.t, resp.StatusCode, resp.Header, resp.Request.URL.RequestURI(), strings.ReplaceAll(string(must(io.ReadAll(resp.Body))), "<wbr>", "")}
}

func (p person) request(method, path string, body io.Reader) *http.Request {
	return must(http.NewRequestWithContext(p.t.Context(), method, "http://"+p.Addr+console.Root+strings.TrimPrefix(path, console.Root), body))
}

func (p person) get(path string) page { return p.send(p.request(http.MethodGet, path, nil)) }

// form returns the request of a form with some fields, given as pairs. One called "file" is an upload.
func (p person) form(path string, pairs ...string) *http.Request {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i] == "file" {
			must(io.WriteString(must(form.CreateFormFile("file", "upload.csv")), pairs[i+1]))
		} else {
			must(io.WriteString(must(form.CreateFormField(pairs[i])), pairs[i+1]))
		}
	}
	form.Close()
	req := p.request(http.MethodPost, path, &body)
	req.Header.Set("Content-Type", form.FormDataContentType())
	return req
}

func (p person) post(path string, pairs ...string) page { return p.send(p.form(path, pairs...)) }

// text returns what the page says, without its frame.
func (p page) text() string {
	_, main, _ := strings.Cut(p.html, "<main")
	return strings.Join(strings.Fields(html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(main, " "))), " ")
}

func (p page) want(status int, parts ...string) page {
	p.t.Helper()
	lacking := slices.DeleteFunc(parts, func(part string) bool { return strings.Contains(html.UnescapeString(p.html), part) })
	if p.status != status || len(lacking) > 0 {
		p.t.Fatalf("%s has status %d, want %d, and lacks %q: %s", p.path, p.status, status, lacking, p.text())
	}
	return p
}

func (p page) hidden(name string) string {
	return html.UnescapeString(regexp.MustCompile(`name="` + name + `" value="([^"]*)"`).FindStringSubmatch(p.html)[1])
}

var links = regexp.MustCompile(`(?:href|data-load)="(/console/[^"]*)"`)

// crawl returns every page that a person can reach by links, but for other orders of the same list.
func (p person) crawl() map[string]page {
	seen := make(map[string]page)
	for queue := []string{console.Root}; len(queue) > 0; queue = queue[1:] {
		if _, done := seen[queue[0]]; done || strings.Contains(queue[0], "sort=-") || strings.Contains(queue[0], "page=4") || strings.Contains(queue[0], "page=5") {
			continue
		}
		seen[queue[0]] = p.get(queue[0])
		for _, match := range links.FindAllStringSubmatch(seen[queue[0]].html, -1) {
			queue = append(queue, html.UnescapeString(match[1]))
		}
	}
	return seen
}

func TestEachRoleCanOpenEveryPageThatItIsOffered(t *testing.T) {
	w := newWorld(t)
	for role, least := range map[pb.Token_Role]int{pb.Token_OPERATOR: 150, pb.Token_PROVISIONER: 150, pb.Token_VIEWER: 150, pb.Token_TENANT: 60} {
		p := w.signIn(w.token(role).GetSecret())
		before, pages := w.revision(), p.crawl()
		for path, got := range pages {
			switch {
			case got.status == http.StatusNotFound && role == pb.Token_TENANT && strings.HasSuffix(path, "/webhooks/crm"): // the platform's, which its history names
			case got.status != http.StatusOK:
				t.Errorf("%v: %s has status %d: %s", role, path, got.status, got.text())
			case strings.Contains(got.html, "<script>alert"), strings.Contains(got.html, "open sesame"):
				t.Errorf("%v: %s has a tenant's markup, or a password", role, path)
			case role == pb.Token_TENANT && strings.Contains(got.html, "globex"):
				t.Errorf("%s shows a tenant another", path)
			case !strings.Contains(got.header.Get("Content-Security-Policy"), "default-src 'none'"):
				t.Errorf("%s has no content security policy", path)
			}
		}
		if len(pages) < least || w.revision() != before {
			t.Errorf("%v: %d pages were reached, and etcd went from revision %d to %d", role, len(pages), before, w.revision())
		}
	}
}

func TestTheAPIRefusesWhatARoleIsNotOffered(t *testing.T) {
	w := newWorld(t)
	viewer, tenant := w.signIn(w.token(pb.Token_VIEWER).GetSecret()), w.signIn(w.token(pb.Token_TENANT).GetSecret())
	before := w.revision()
	viewer.post(shop+"/settings", "do", "delete", "confirmed", "yes").want(http.StatusForbidden)
	viewer.post("tokens", "do", "create", "role", "operator").want(http.StatusForbidden)
	tenant.post(acme+"/settings", "do", "suspend", "confirmed", "yes").want(http.StatusForbidden)
	tenant.post("tenants/globex/domains/www.globex.example/settings", "do", "delete", "confirmed", "yes").want(http.StatusForbidden)
	tenant.get("tenants/globex").want(http.StatusForbidden)
	tenant.get("fleet").want(http.StatusForbidden)
	tenant.get("search?q=globex").want(http.StatusOK, "No domain, tenant or site matches")
	if w.revision() != before {
		t.Error("something was written")
	}
}

func TestASessionIsACookieThatNoOtherSiteCanUse(t *testing.T) {
	w := newWorld(t)
	token, p := w.token(pb.Token_PROVISIONER), w.stranger()
	p.get(shop+"/history").want(http.StatusOK, "Sign in", `value="/console/`+shop+`/history"`)
	p.post("sign-in", "token", "shingle_wrong").want(http.StatusUnauthorized, "The token is not valid")

	p.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for next, want := range map[string]string{"/console/sites?q=a": "/console/sites?q=a", "//example.net/console/": console.Root, "/console/../v1/x": console.Root} {
		req := p.form("sign-in", "token", " "+token.GetSecret()+"\n", "next", next)
		req.Header.Set("X-Forwarded-Proto", "https")
		got := w.stranger()
		got.client.CheckRedirect = p.client.CheckRedirect
		header := got.send(req).header
		cookie := must(http.ParseSetCookie(header.Get("Set-Cookie")))
		if header.Get("Location") != want || !cookie.HttpOnly || !cookie.Secure || cookie.SameSite != http.SameSiteLaxMode || strings.Contains(cookie.Value, "shingle_") {
			t.Errorf("with next %q, the headers are %v", next, header)
		}
	}

	p = w.signIn(token.GetSecret())
	for header, value := range map[string]string{"Sec-Fetch-Site": "same-site", "Origin": "https://shop.example.com"} {
		forged := p.form(acme+"/settings", "do", "suspend", "confirmed", "yes")
		forged.Header.Set(header, value)
		p.send(forged).want(http.StatusForbidden)
	}
	root := must(url.Parse("http://" + w.Addr + console.Root))
	cookie := p.client.Jar.Cookies(root)[0]
	prolonged := w.stranger()
	prolonged.client.Jar.SetCookies(root, []*http.Cookie{{Name: cookie.Name, Value: "9" + cookie.Value}})
	prolonged.get("").want(http.StatusOK, "Sign in")
	w.stranger().get("sign-in?link="+cookie.Value).want(http.StatusUnauthorized, "That link has expired")
	w.stranger().get(console.SignInPath(w.Store.Keyring(), token.GetSecret())).want(http.StatusOK, "Overview")

	must(pb.NewTokenServiceClient(w.conn).DeleteToken(w.ctx, &pb.DeleteTokenRequest{Name: token.GetName()}))
	p.get("domains").want(http.StatusOK, "Sign in")
	p.post(acme+"/settings", "do", "save", "display_name", "Typed").want(http.StatusUnauthorized, "session has ended", `value="Typed"`)
}

func TestASiteIsReviewedBeforeItIsSavedAndNoEditIsOverwritten(t *testing.T) {
	w := newWorld(t)
	p := w.signIn(w.Operator)
	const bad, good = "# mine\r\norigins:\r\n  app:\r\n    url: http://10.0.0.1\r\n", "# mine\r\norigins:\r\n  app:\r\n    url: https://mine.example.net\r\n"
	p.post(web, "do", "review", "base", "1", "config", "origins:\n  app:\n    uri: x\n").want(http.StatusBadRequest, "Line 3", "uri: x")
	p.post(web, "do", "review", "base", "1", "config", bad).want(http.StatusBadRequest, "Line 4", "not a public address", "# mine")
	reviewed := p.post(web, "do", "save", "base", "1", "config", good).want(http.StatusOK, "Your changes", "+    url: https://mine.example.net").hidden("reviewed")

	w.putSite(web, "https://theirs.example.net")
	conflict := p.post(web, "do", "save", "base", "1", "config", good, "reviewed", reviewed).want(http.StatusConflict, "+    url: https://theirs.example.net", "# mine")
	p.post(web, "do", "save", "base", conflict.hidden("base"), "config", good, "reviewed", reviewed).want(http.StatusOK, "Saved.", "Version 3")
	versions := p.get(web+"/versions?version=2").want(http.StatusOK, "-    url: https://mine.example.net")
	p.post(web+"/versions", "do", "rollback", "version", "2", "base", versions.hidden("base")).want(http.StatusOK, "Rolled back.", "What version 4 changed")
	p.post(web, "do", "delete", "etag", conflict.hidden("etag"), "confirmed", "yes").want(http.StatusConflict)
}

func TestAPolicyFormKeepsWhatItDoesNotShowAndWhatWasTyped(t *testing.T) {
	w := newWorld(t)
	p, path := w.signIn(w.Operator), shop+"/policy"
	before, base := w.policy(), p.get(path).hidden("base")
	save := func(pairs ...string) page {
		return p.post(path, append([]string{"do", "save", "base", base, "passwords", "ann\r\nbob:pass:word"}, pairs...)...)
	}
	save("deny_ips", "203.0.113.0/24\r\nnonsense", "rate_limit.per_ip", "5/s").want(http.StatusBadRequest, "Deny addresses, entry 2", "nonsense", `value="5/s"`, "aria-invalid")
	save("cors.max_age", "soon").want(http.StatusBadRequest, "give a duration")
	save("deny_ips", " 203.0.113.0/24,198.51.100.7\r\n\r\n", "maintenance", "false", "rate_limit.per_ip", "5/s", "rate_limit.count_only", "on").want(http.StatusOK, "Saved.")
	got := w.policy()
	if got.GetPasswords()["ann"] != before.GetPasswords()["ann"] || len(got.GetPasswords()) != 2 || got.GetPages()["error"] != before.GetPages()["error"] ||
		len(got.GetDenyIps()) != 2 || got.Maintenance == nil || got.GetMaintenance() || got.PlainHttp != nil || !got.GetRateLimit().GetCountOnly() || got.GetCors() != nil {
		t.Errorf("the policy is %v", got)
	}
	save("max_body", "1MB").want(http.StatusConflict, "What saving again would change", `value="1MB"`, "203.0.113.0/24", `-  bob: "(the stored password)"`, `+  bob: "(a new password)"`)
	if w.policy().GetMaxBody() != "" {
		t.Error("a stale form was saved")
	}

	preview := p.post("preview", "do", "preview", "pages", markup)
	if preview.html != markup || !strings.HasPrefix(preview.header.Get("Content-Security-Policy"), "sandbox; default-src 'none'") {
		t.Errorf("the preview is %v", preview)
	}
}

func TestEveryFieldOfAPolicyIsInAForm(t *testing.T) {
	w := newWorld(t)
	form := w.signIn(w.Operator).get(shop + "/policy")
	for i, fields := 0, new(pb.Policy).ProtoReflect().Descriptor().Fields(); i < fields.Len(); i++ {
		switch field := fields.Get(i); {
		case field.Name() == "pages":
		case field.Message() == nil || field.IsMap():
			form.want(http.StatusOK, `name="`+field.TextName()+`"`)
		default:
			for j := range field.Message().Fields().Len() {
				form.want(http.StatusOK, `name="`+field.TextName()+"."+field.Message().Fields().Get(j).TextName()+`"`)
			}
		}
	}
}

func TestRedirectsAreAddedRemovedAndReplaced(t *testing.T) {
	w := newWorld(t)
	p, path := w.signIn(w.Operator), shop+"/redirects"
	stale := p.get(path).hidden("base")
	p.post(path, "do", "add", "from", "/a", "to", "/b", "status", "302").want(http.StatusOK, "Saved.")
	base := p.post(path, "do", "add", "from", "/b", "to", "/a", "status", "301").want(http.StatusBadRequest, "loop", `value="/b"`).hidden("base")
	const file = "From;To\r\n/x;/y\r\n/p;/q\r\n"
	p.post(path, "do", "replace", "base", stale, "file", file, "discard", "on").want(http.StatusConflict)
	p.post(path, "do", "replace", "base", base, "file", file).want(http.StatusBadRequest, "take the place of 1 redirect")
	p.post(path, "do", "replace", "base", base, "file", file, "discard", "on").want(http.StatusOK, "2 in all")
	p.post(path, "do", "remove", "entry", "/x", "confirmed", "yes").want(http.StatusOK, "1 in all")
	p.get(path+".csv").want(http.StatusOK, "/p,/q")
}

func TestAnImportIsADryRunFirstAndReadsNoFileOfTheServers(t *testing.T) {
	w := newWorld(t)
	p, pair := w.signIn(w.token(pb.Token_TENANT).GetSecret()), certstest.SelfSigned(t, certstest.Spec{Names: []string{"b.example.com"}})
	onServer := filepath.Join(t.TempDir(), "both.pem")
	if err := os.WriteFile(onServer, []byte(pair.ChainPEM+pair.KeyPEM), 0o600); err != nil {
		t.Fatal(err)
	}
	file, before := "domain,cert\na.example.com,\nb.example.com,"+onServer+"\n", w.revision()
	checked := p.post("import", "do", "import", "site", "web", "file", file).want(http.StatusOK, "Dry run", "Line 3", "cannot name a file").hidden("checked")
	p.post("import", "do", "import", "site", "web", "file", file+"c.example.com,\n", "checked", checked).want(http.StatusOK, "Dry run")
	if w.revision() != before {
		t.Error("a dry run has written")
	}
	p.post("import", "do", "import", "site", "web", "file", file, "checked", checked).want(http.StatusOK, "Imported")
	p.get("domains").want(http.StatusOK, "a.example.com", "2 in all")
}

func TestListsFilterSortAndPage(t *testing.T) {
	w := newWorld(t)
	p := w.signIn(w.Operator)
	var file strings.Builder
	for i := range 60 {
		file.WriteString("n" + string(rune('a'+i/26)) + string(rune('a'+i%26)) + ".example.org\n")
	}
	p.post("import", "do", "import", "site", "acme/web", "file", file.String(), "checked", p.post("import", "do", "check", "site", "acme/web", "file", file.String()).hidden("checked"))
	names := regexp.MustCompile(`class="name" href="[^"]*">(\w+)`)
	for query, want := range map[string][]string{"q=.org": {"naa", "nch"}, "q=.org&sort=-name": {"nch", "naa"}, "show=unverified&site=acme/web&sort=name": {"naa", "nch"}} {
		first := p.get("domains?"+query).want(http.StatusOK, "60 in all")
		second := p.get(html.UnescapeString(regexp.MustCompile(`rel="next" href="([^"]*)"`).FindStringSubmatch(first.html)[1]))
		all := names.FindAllStringSubmatch(first.html+second.html, -1)
		if len(all) != 60 || all[0][1] != want[0] || all[59][1] != want[1] || strings.Contains(second.html, `rel="next"`) {
			t.Errorf("%s: the pages have %v", query, all)
		}
	}
	if got := p.get("search?q=https://SHOP.example.com/cart").path; got != console.Root+shop {
		t.Errorf("a search for one domain leads to %s", got)
	}
}

func TestADomainIsAddedWithItsTwinMovedDeletedAndRestored(t *testing.T) {
	w := newWorld(t)
	p := w.signIn(w.Operator)
	p.post("new/domain", "do", "create", "domain_id", "bücher.example", "site", "acme/gone").want(http.StatusBadRequest, "Site: ", "no site", "aria-invalid", "bücher.example")
	p.post("new/domain", "do", "create", "domain_id", "https://Example.co.uk/", "site", "acme/web", "twin", "on").want(http.StatusOK, "Created.", "Awaiting proof")
	p.get(acme+"/domains/www.example.co.uk").want(http.StatusOK, "Redirect to example.co.uk")

	move := []string{"do", "move", "destination_tenant", "globex", "destination_site", "web"}
	p.post(shop+"/settings", move...).want(http.StatusOK, "Its metadata will be erased")
	moved := p.post(shop+"/settings", append(move, "confirmed", "yes")...).want(http.StatusOK, "Moved.", "globex/web")
	path, _, _ := strings.Cut(moved.path, "?")
	p.post(path+"/settings", "do", "delete", "base", "stale").want(http.StatusConflict)
	p.post(path+"/settings", "do", "delete").want(http.StatusOK, "Visitors will no longer be served", "It can be restored until")
	p.post(path+"/settings", "do", "delete", "confirmed", "yes").want(http.StatusOK, "This domain is deleted")
	p.get("domains?show=deleted").want(http.StatusOK, "shop.example.com", "1 in all")
	p.post(path, "do", "restore").want(http.StatusOK, "Restored.")
	if history := p.get(path + "/history").html; !regexp.MustCompile(`(?s)Undeleted.*Deleted.*Moved in`).MatchString(history) {
		t.Errorf("the history is not newest first:\n%s", history)
	}
}
