package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/cli/certfiles/caddytest"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
)

type imported struct {
	importSummary
	Problems []transfer.Problem
}

func (sh shell) imports(code int, line string, args ...string) (got imported) {
	sh.t.Helper()
	r := sh.run("import -o json "+line, args...)
	if err := json.Unmarshal([]byte(r.stdout), &got); err != nil || r.code != code {
		sh.t.Fatalf("import %s: exit %d, %v: %s%s", line, r.code, err, r.stdout, r.stderr)
	}
	return got
}

func TestImportReportsBadRowsAndGoesOn(t *testing.T) {
	sh, server := online(t)
	file := tempFile(t, "domain,tenant,site,metadata.plan\na.test,acme,web,pro\nb..test,acme,web\nc.test,beta,acme/web\nd.test,acme,blog\ne.test,acme,web\n")
	equal(t, sh.run("import", file), result{exitPartial, "Domains:  2 created, 0 updated, 0 unchanged\nFailed:   3\n", `line 3: domain: hostname "b..test" has an empty label; remove the extra dot
line 4: c.test: there is no tenant "beta"; create it, or give --create-tenants
line 5: d.test: site: there is no site "acme/blog"
note: nobody has vouched for 2 of the new domains, and a name is served only once it is proved; to vouch, run this again with --verified
shingle: 3 of 5 rows failed; mend them, and run it again
`})

	sh.ok("site put acme/web --shared")
	sh.ok("domain update a.test --metadata own=kept")
	const flags = "--verified --create-tenants --metadata plan=free --metadata from=old"
	got := sh.imports(exitPartial, flags, file)
	equal(t, []transfer.Tally{got.Tenants, got.Domains}, []transfer.Tally{{Created: 1}, {Created: 1, Updated: 2}})
	equal(t, got.Problems[1], transfer.Problem{Line: 5, Name: "d.test", Failed: true, Reason: "NO_SUCH_SITE", Message: `site: there is no site "acme/blog"`})
	equal(t, sh.domain("domain get a.test").GetMetadata(), map[string]string{"own": "kept", "plan": "pro", "from": "old"})

	before := server.Store.Dump(t)
	equal(t, sh.imports(exitPartial, flags, file).Domains, transfer.Tally{Unchanged: 3})
	equal(t, sh.piping("domain,verified\na.test,no").imports(exitOK, "- --tenant acme").Domains, transfer.Tally{Unchanged: 1})
	equal(t, server.Store.Dump(t), before)

	sh.fails(exitUsage, "give a FILE", "import")
	sh.fails(exitUsage, "absent.csv: no such file", "import absent.csv")
	sh.fails(exitUsage, ". is a folder; give it to --certs", "import .")
	contains(t, sh.piping("new.test").run("import - --tenant acme").stderr, "site: is required; give one in the row or with --site")
	sh.fails(exitUsage, "absent/all.xlsx: an export is no workbook", "export absent/all.xlsx")
	sh.fails(exitUsage, "--site: give SITE or TENANT/SITE", "import - --site A")
	sh.piping("a.test,acme").fails(exitUsage, "standard input: line 1 has a hostname among other cells", "import -")
}

func TestADryRunForetellsTheImportAcrossBatches(t *testing.T) {
	sh, server := online(t)
	var file strings.Builder
	file.WriteString("kind,domain,tenant,site,origin,shared\nsite,,platform,app,https://app.example.net,yes\nsite,,beta,bad,nonsense,\n")
	for i := range 600 {
		fmt.Fprintf(&file, ",n%d.test,t%d,platform/app\n", i, i%3)
	}
	file.WriteString(",last.test,beta,bad\n")
	path, before := tempFile(t, file.String()), server.Store.Dump(t)
	foretold := sh.imports(exitPartial, "--verified --create-tenants --dry-run", path)
	equal(t, server.Store.Dump(t), before)
	equal(t, []int{foretold.Tenants.Created, foretold.Sites.Created, foretold.Domains.Created, foretold.Failed}, []int{4, 1, 600, 2})
	got := sh.imports(exitPartial, "--verified --create-tenants", path)
	equal(t, got.Result, foretold.Result)
	equal(t, got.Problems, foretold.Problems)
}

func TestImportTakesCertificatesFromColumnsAndFolders(t *testing.T) {
	sh, _ := online(t)
	ca, files := certstest.NewCA(t), caddytest.New(t)
	issue := func(name, stem string, age time.Duration) certstest.Pair {
		p := ca.Issue(t, certstest.Spec{Names: []string{name}, NotBefore: time.Now().Add(-age)})
		files.Write(stem+".crt", p.ChainPEM)
		files.Write(stem+".key", p.KeyPEM)
		return p
	}
	issue("path.test", "pairs/one", 48*time.Hour)
	issue("folder.test", "live/folder.test", 48*time.Hour)
	inline := issue("inline.test", "unused", time.Hour)
	files.Write("domains.csv", fmt.Sprintf("domain,cert,key,hand_over\npath.test,pairs\\one.crt,pairs/one.key\nfolder.test\nnone.test\ninline.test,\"%s\",\"%s\",no\nwrong.test,unused.crt,unused.key\n", inline.ChainPEM, inline.KeyPEM))
	run := func() imported {
		return sh.imports(exitPartial, "--site acme/web --verified --certs", filepath.Join(files.Dir, "live"), filepath.Join(files.Dir, "domains.csv"))
	}
	got := run()
	equal(t, []int{got.Domains.Created, got.Certificates, got.Failed}, []int{4, 3, 1})
	contains(t, got.Problems[0].Message, "cert: ", "inline.test")
	for name, renewed := range map[string]bool{"path.test": true, "folder.test": true, "inline.test": false} {
		d := sh.domain("domain get " + name)
		equal(t, []bool{d.GetState() == shinglev1.Domain_ACTIVE, d.GetHandOver()}, []bool{true, renewed})
	}

	issue("path.test", "pairs/one", time.Hour)
	issue("folder.test", "live/folder.test", 72*time.Hour)
	got = run()
	equal(t, got.Domains, transfer.Tally{Updated: 1, Unchanged: 3})
	contains(t, got.Problems[0].Message, "keeps its certificate, which is newer")
}

func TestImportFromCaddy(t *testing.T) {
	sh, server := online(t)
	ca, caddy := certstest.NewCA(t), caddytest.New(t)
	caddy.AddAccount("ops")
	for _, name := range []string{"shop.test", "*.shop.test", "192.0.2.1"} {
		caddy.AddCertificate(caddytest.Issuer, "ops", name, ca.Issue(t, certstest.Spec{Names: []string{name}}))
	}
	caddy.AddCertificate(caddytest.Issuer, "ops", "gone.test", ca.Issue(t, certstest.Spec{
		Names: []string{"gone.test"}, NotBefore: time.Now().AddDate(0, 0, -100), NotAfter: time.Now().AddDate(0, 0, -10),
	}))
	sh.fails(exitUsage, "give --site", "import --caddy", caddy.Dir)

	before := server.Store.Dump(t)
	sh.ok("import --site acme/web --verified --dry-run --caddy", caddy.Dir)
	equal(t, server.Store.Dump(t), before)

	got := sh.imports(exitOK, "--site acme/web --verified --keep-certificates --caddy", caddy.Export())
	equal(t, []int{got.Domains.Created, got.Certificates, got.Warnings}, []int{2, 2, 2})
	equal(t, got.Accounts, []string{caddytest.Directory})
	contains(t, sh.ok("issuing status"), "at "+caddytest.Directory+", in use")
	d := sh.domain("domain get shop.test")
	equal(t, d.GetCertificate().GetAcmeAccount(), caddytest.AccountURL("ops"))
	equal(t, d.GetHandOver(), false)

	// A name that was asked for is taken even without its certificate, and a tenant takes no account.
	got = sh.as("acme").piping("gone.test\nshop.test").imports(exitOK, "- --site web --caddy", caddy.Dir)
	equal(t, got.Domains, transfer.Tally{Created: 1, Unchanged: 1})
	contains(t, fmt.Sprint(got.Problems), "an ACME account is left out", "has expired")
}

func TestAnUntrustedCertificateDoesNotReplaceAnotherCAs(t *testing.T) {
	sh, _ := online(t)
	local, public, caddy := certstest.NewCA(t), certstest.NewCA(t), caddytest.New(t)
	issued := func(hoursAgo time.Duration) certstest.Spec {
		return certstest.Spec{Names: []string{"shop.test"}, NotBefore: time.Now().Add(-hoursAgo * time.Hour)}
	}
	rerun := func(hoursAgo time.Duration) imported {
		caddy.AddCertificate("local", "ops", "shop.test", local.Issue(t, issued(hoursAgo)))
		return sh.imports(exitOK, "--site acme/web --verified --caddy", caddy.Dir)
	}
	equal(t, rerun(4).Domains, transfer.Tally{Created: 1})
	equal(t, rerun(3).Domains, transfer.Tally{Updated: 1})

	pair := public.Issue(t, issued(2))
	sh.ok("domain update shop.test --cert", tempFile(t, pair.ChainPEM+pair.KeyPEM))
	got := rerun(1)
	equal(t, got.Domains, transfer.Tally{Unchanged: 1})
	contains(t, fmt.Sprint(got.Problems), "keeps its certificate, which is from another CA")
}

func TestALeafAloneIsWarnedOfAndTakesNoChainAway(t *testing.T) {
	sh, _ := online(t)
	pair := certstest.NewCA(t).Issue(t, certstest.Spec{Names: []string{"a.test"}})
	run := func(certificates string) imported {
		return sh.piping(fmt.Sprintf(`{"domain":"a.test","cert":%q}`, certificates+pair.KeyPEM)).imports(exitOK, "- --site acme/web --verified")
	}
	contains(t, fmt.Sprint(run(pair.CertPEM).Problems), "visitors may need the intermediates")
	whole := run(pair.ChainPEM)
	equal(t, []int{whole.Domains.Updated, whole.Warnings}, []int{1, 0})
	equal(t, run(pair.CertPEM).Domains, transfer.Tally{Unchanged: 1})
}

func TestAnOriginLeavesTheRestOfASite(t *testing.T) {
	sh, _ := online(t)
	const file = "kind,site,origin\nsite,acme/web,https://new.example.net"
	sh.ok("site put acme/web -f", tempFile(t, `
origins: {default: {url: "https://old.example.net"}}
routes: [{match: {prefix: /app}, origin: default}]`))
	equal(t, sh.piping(file).imports(exitOK, "-").Sites, transfer.Tally{Updated: 1})
	config := sh.site("site get acme/web").GetConfig()
	equal(t, config.GetOrigins()["default"].GetUrl(), "https://new.example.net")
	equal(t, len(config.GetRoutes()), 1)

	sh.ok("site put acme/web -f", tempFile(t, `
origins: {a: {url: "https://a.example.net"}, b: {url: "https://b.example.net"}}
routes: [{match: {prefix: /a}, origin: a}, {origin: b}]`))
	equal(t, sh.piping(file).imports(exitPartial, "-").Failed, 1)
	equal(t, len(sh.site("site get acme/web").GetConfig().GetOrigins()), 2)
}

func TestImportWaits(t *testing.T) {
	sh, server := online(t)
	pair := certstest.NewCA(t).Issue(t, certstest.Spec{Names: []string{"a.test"}})
	served := fmt.Sprintf(`{"domain":"a.test","cert":%q,"verified":true}`, pair.ChainPEM+pair.KeyPEM)
	sh.piping(served).ok("import - --site acme/web --wait")
	equal(t, len(server.Changes.Waited()), 1)

	r := sh.piping("b.test").run("import - --site acme/web --wait")
	equal(t, r.code, exitUnconfirmed)
	contains(t, r.stderr, "b.test: the claim is stored, but is not served")

	server.Changes.Set(errors.New("no Envoy answers"))
	equal(t, sh.piping(served).run("import - --site acme/web --wait").code, exitUnconfirmed)
}

// A cue is standard error, and acts on what is written to it.
type cue func(text string)

func (c cue) Write(p []byte) (int, error) {
	c(string(p))
	return len(p), nil
}

func TestImportWaitsOutARateLimitThatOtherCommandsGiveUpAt(t *testing.T) {
	var stderr notice
	start := time.Now()
	operator, _ := online(t, func(c *admin.Config) {
		c.Now = func() time.Time {
			if stderr.given.Load() {
				return start.Add(time.Minute)
			}
			return start
		}
	})
	operator.ok("tenant update acme --quota writes-per-minute=11")
	sh := operator.as("acme")
	for i := range 11 {
		sh.ok("tenant update acme --display-name", fmt.Sprint(i))
	}
	sh.stderr = &stderr
	equal(t, sh.piping("a.test").imports(exitOK, "- --site web").Domains.Created, 1)
	contains(t, stderr.String(), "a rate limit is reached")
}

// readerFunc lets a test act when the command first reads its input, by when it has connected.
type readerFunc func()

func (f readerFunc) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestImportOutlastsALostConnection(t *testing.T) {
	sh, server := online(t)
	relay := relaytest.New(t, server.Addr)
	sh.api, sh.stdin = relay.Addr(), io.MultiReader(readerFunc(relay.Cut), strings.NewReader("a.test"))
	retried := false
	sh.stderr = cue(func(text string) {
		if strings.Contains(text, "trying again") {
			retried = true
			relay.Restore()
		}
	})
	equal(t, sh.imports(exitOK, "- --site acme/web --timeout 2m").Domains.Created, 1)
	equal(t, retried, true)
}

func TestATerminalIsSparedAProblemThatManyRowsHave(t *testing.T) {
	for terminal, want := range map[bool]int{false: 50, true: maxAlike} {
		var screen strings.Builder
		r := (&client{env: Env{Stderr: &screen}}).newReport(0)
		r.terminal = terminal
		for line := range 50 {
			r.Problem(transfer.Problem{Line: line + 1, Failed: true, Message: "no site"})
		}
		r.Problem(transfer.Problem{Line: 51, Failed: true, Message: "no tenant"})
		r.end()
		equal(t, len(regexp.MustCompile(`line \d+: no site`).FindAllString(screen.String(), -1)), want)
		equal(t, strings.Contains(screen.String(), "and 30 more: no site"), terminal)
		contains(t, screen.String(), "line 51: no tenant")
	}
}

func TestTheBarStaysBelowOtherLines(t *testing.T) {
	equal(t, drawBar(500, 25, 100, 2*time.Second), "[======                  ]  25%  500 rows, 250/s, 6s left")
	equal(t, drawBar(500, 25, 0, 2*time.Second), "500 rows, 250/s")
	var screen strings.Builder
	p := &progress{w: &screen, terminal: true}
	p.draw("bar")
	fmt.Fprintln(p, "line")
	p.end()
	equal(t, screen.String(), eraseLine+"bar"+eraseLine+"line\nbar"+eraseLine)
}
