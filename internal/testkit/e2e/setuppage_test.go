//go:build browser

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/browsertest"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

// edgeAddress is only ever compared with what DNS says.
const edgeAddress = "192.0.2.10"

// A setupRig is a rig with set-up pages, DNS, a browser and the platform's own web server.
type setupRig struct {
	*rig
	dns      *dnstest.Server
	browser  *browsertest.Browser
	platform string // its origin
	pages    string // theirs
}

func newSetupRig(t *testing.T, flags ...string) *setupRig {
	t.Helper()
	r := &setupRig{rig: newRig(t, flags...)}
	platform := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Referer() != "" {
			t.Errorf("the platform's server was told of %s", req.Referer())
		}
		if req.URL.Path == "/logo.svg" {
			w.Header().Set("Content-Type", "image/svg+xml")
			fmt.Fprint(w, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" width="24" height="24"><path d="M12 2l10 18H2z" fill="#5b3df5"/></svg>`)
			return
		}
		fmt.Fprintf(w, `<!doctype html><link rel="icon" href="data:,"><script>onmessage = e => { window.heard = e.data }</script>
			<iframe src=%q width="700" height="600" onload="window.loaded = true"></iframe>`, req.URL.Query().Get("link"))
	}))
	t.Cleanup(platform.Close)
	addr := must(harness.FreeAddr())(t).String()
	r.platform, r.pages = platform.URL, "http://"+addr
	r.shard.Flags = append(r.shard.Flags, "--cname-target", "edge.platform.test", "--edge-ips", edgeAddress,
		"--setup-addr", addr, "--setup-name", "Platform", "--setup-logo", platform.URL+"/logo.svg", "--setup-color", "5b3df5")
	r.dns = r.useDNS()
	r.dns.Set("*.edge.platform.test", "A "+edgeAddress)
	r.site("acme/web", newOrigin(t, "acme"))
	r.browser = browsertest.New(t)
	return r
}

func (r *setupRig) link(arguments string) string {
	r.t.Helper()
	return strings.TrimSpace(r.run("domain setup-link " + arguments))
}

// copy presses the button of the value in a field of a record, and returns what that copied.
func (r *setupRig) copy(record string, field int) string {
	r.t.Helper()
	button := fmt.Sprintf("#%s-%d-0", record, field)
	r.browser.Click(button)
	r.browser.WaitFor(button + ".copied")
	return r.browser.Clipboard()
}

// checkUntil asks for a check, and waits for the page to show text.
func (r *setupRig) checkUntil(text string) {
	r.t.Helper()
	r.browser.Click("#check")
	r.browser.WaitForText(text)
}

func TestACustomerTakesAnApexAndItsWWWFromAddedToLive(t *testing.T) {
	const apex, www = "customer.test", "www.customer.test"
	r := newSetupRig(t)
	b, servers := r.browser, "NS dns1.registrar-servers.com."
	r.dns.Set(apex, servers)
	r.run("domain add " + apex + " --site acme/web")
	r.run("domain add " + www + " --tenant acme --redirect " + apex)

	b.Go(r.link(apex + " --with-www"))
	b.WaitForText("Your DNS is managed at Namecheap")
	b.WaitForText("Add the 3 records below")
	b.WaitUntil(`document.querySelector("header img").naturalWidth > 0`)
	b.Review("setup-records")

	// The customer copies what the page shows into the provider's form, which adds the zone to each name.
	b.Press(kb.Tab + kb.Enter)
	b.WaitFor("#record0-0-1-0.copied")
	if name, value := b.Clipboard(), r.copy("record0-0", 2); name != "@" || value != edgeAddress {
		t.Fatalf("the A record is %q with %q", name, value)
	}
	r.dns.Set(r.copy("record0-1", 1)+"."+apex, "TXT "+r.copy("record0-1", 2))
	r.dns.Set(apex, servers, "A "+edgeAddress, "A 127.0.0.1") // the old host's is still there
	alias, target := r.copy("record1-0", 1)+"."+apex, r.copy("record1-0", 2)
	r.dns.Set(alias+"."+apex, "CNAME "+target) // and this name was typed in full
	r.checkUntil("Delete the A record with the value 127.0.0.1")
	b.WaitForText("was saved as www.customer.test.customer.test")
	if focused := browsertest.Eval[string](b, "document.activeElement.id"); focused != "check" {
		t.Errorf("after an update the focus is on %q", focused)
	}
	b.Review("setup-mistakes")

	// Nothing more is pressed.
	r.dns.Set(apex, servers, "A "+edgeAddress)
	r.dns.Set(alias, "CNAME "+target)
	b.WaitForText("Your site is live")
	r.expect(apex, "acme")
	if !r.hello(www) {
		t.Error("the page says that the site is live, and its www has no certificate")
	}
	b.Review("setup-live")

	// The guide's way to put the pages on a public name.
	r.run("tenant create platform")
	r.run("site put platform/setup --origin " + r.pages + " --allow-origins 127.0.0.1/32")
	r.serve("platform/setup", "connect.platform.test")
	public := r.open("connect.platform.test", http2)
	for target, want := range map[string]int{strings.TrimPrefix(b.URL(), r.pages): http.StatusOK, "/v1/tenants": http.StatusNotFound} {
		if p := must(public.do(http.MethodGet, "connect.platform.test"+target, nil))(t); p.status != want || !strings.Contains(p.body, "Platform") {
			t.Errorf("on a public name, %s gives %v", target, p)
		}
	}

	r.run("tenant create globex")
	r.site("globex/web", newOrigin(t, "globex"))
	r.run("domain move " + apex + " --to-tenant globex --site globex/web")
	b.Go(b.URL())
	if text := b.Text("body"); b.Status() != http.StatusGone || strings.Contains(text, apex) {
		t.Errorf("after a move the page has status %d, and says:\n%s", b.Status(), text)
	}
	b.Review("setup-expired")
	b.Go(r.pages + "/cut-short")
	b.WaitForText("This link does not work")
	b.Review("setup-invalid")
}

func TestTheSetupPageKeepsItsPlaceThroughEachWaitAndCanBeEmbedded(t *testing.T) {
	const name = "shop.customer.test"
	r := newSetupRig(t, noIssuer, "--challenge-zone", "acme.platform.test")
	b := r.browser
	r.dns.Set("customer.test", "NS kim.ns.cloudflare.com.")
	r.dns.Set(name, "A "+edgeAddress, "A 127.0.0.1") // the second is the present site's
	r.run("domain add " + name + " --site acme/web")
	link := r.link(name + " --brand-name <b>Sunny</b> --brand-color ff0 --embed-origin " + r.platform)

	b.Go(r.platform + "/?link=" + link)
	b.WaitUntil(`heard.state === "records" && heard.height > 300`)
	b.Allow("frame-ancestors")
	b.Go(r.platform + "/?link=" + r.link(name))
	b.WaitUntil("loaded")
	if browsertest.Eval[bool](b, `"heard" in window`) {
		t.Error("a link that names no origin was shown in a frame")
	}

	b.Go(link)
	b.WaitForText("DNS only")
	if got := b.Text("header"); got != "<b>Sunny</b>" {
		t.Errorf("the platform's name is shown as %q", got)
	}
	b.Click("summary")
	b.Review("setup-cloudflare")
	r.checkUntil("nothing has changed yet")

	b.Allow("ERR_CONNECTION_REFUSED")
	check(t, r.shard.Stop())
	r.checkUntil("We cannot check just now")
	if !b.Has("details[open] .record") {
		t.Error("the records went with the server")
	}
	r.shard.start()
	r.shard.await("Envoy connected")

	d := must(r.api.GetDomain(patient(t), &shinglev1.GetDomainRequest{Name: "tenants/acme/domains/" + name}))(t)
	r.dns.Set(name, "CNAME "+d.GetDnsRecords()[0].GetValue())
	r.checkUntil("We are now getting the certificate")
	b.Review("setup-certificate")

	pair := r.issue(name)
	r.run("policy put --domain "+name+" --wait -f", writeFile(t, "maintenance: true\n"))
	r.run("domain update "+name+" --wait", r.upload(pair.ChainPEM, pair.KeyPEM)...)
	r.checkUntil("closed for maintenance")
	b.Review("setup-finishing")

	b.Allow("410")
	r.run("domain delete " + name)
	b.WaitForText("This link has expired")
}
