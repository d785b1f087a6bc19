package cli

import (
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

func TestTenant(t *testing.T) {
	sh, _ := online(t)
	const create = "tenant create beta --display-name Beta --metadata plan=a=b,c --metadata trial=yes --metadata region=eu --request-id r1"
	equal(t, sh.run(create+" --dry-run"), result{0, "TENANT  SITES  DOMAINS  SUSPENDED  DISPLAY NAME\nbeta    0      0        no         Beta\n", "dry run: nothing was written\n"})
	equal(t, sh.run("tenant get beta").code, exitNotFound)
	created := sh.tenant(create)
	equal(t, sh.tenant(create).GetUid(), created.GetUid())
	equal(t, sh.run("tenant create beta").code, exitConflict)
	sh.fails(exitUsage, "tenant name: a tenant's id must have", "tenant create Beta")

	updated := sh.tenant("tenant update tenants/beta --metadata region=us --remove-metadata trial --etag", created.GetEtag())
	equal(t, updated.GetDisplayName(), "Beta")
	equal(t, updated.GetMetadata(), map[string]string{"plan": "a=b,c", "region": "us"})
	contains(t, sh.ok("tenant get beta"), "Metadata:      plan=a=b,c\n               region=us\n")
	equal(t, sh.tenant("tenant update beta --display-name=").GetDisplayName(), "")
	equal(t, sh.run("tenant update beta --display-name B --etag", created.GetEtag()).code, exitConflict)
	sh.fails(exitUsage, "--remove-metadata: ", "tenant update beta --remove-metadata my/trial")

	equal(t, sh.run("tenant delete acme").code, exitConflict)
	equal(t, sh.run("tenant delete beta --etag", created.GetEtag()).code, exitConflict)
	equal(t, sh.ok("tenant delete beta --dry-run"), "tenant beta would be deleted\n")
	equal(t, sh.ok("tenant delete beta"), "tenant beta deleted\n")
	equal(t, sh.run("tenant delete beta").code, exitNotFound)
	equal(t, sh.ok("tenant delete beta --ignore-missing --wait"), "tenant beta does not exist\n")
}

func TestSite(t *testing.T) {
	const file = `origins:
  canary:
    url: https://canary.example.net
  stable:
    url: https://app.example.net
routes:
  - match:
      prefix: /api
    split:
      - origin: stable
        weight: 90
      - origin: canary
        weight: 10
  - origin: stable
response_headers:
  set:
    x-frame-options: DENY
`
	sh, _ := online(t)
	equal(t, sh.ok("site list"), "SITE      VERSION  STATE  SHARED  DOMAINS  ORIGINS\nacme/web  1        good   no      0        default=http://127.0.0.1:3000\n")
	first := sh.site("site put acme/web --shared -f", tempFile(t, file))
	equal(t, sh.ok("site get tenants/acme/sites/web -o yaml"), file)
	contains(t, sh.ok("site get acme/web"), `
Routes:        prefix /api -> stable (weight 90), canary (weight 10)
               everything -> stable
Sets headers:  x-frame-options: DENY
`)
	equal(t, sh.piping(file).site("site put acme/web -f -").GetShared(), true)
	sh.piping(sh.ok("site get acme/web -o json")).fails(exitUsage, "standard input: line 1: this is a whole site", "site put acme/web -f -")

	replaced := sh.piping("origins: {default: {url: https://app.example.net}}").site("site put acme/web -f - --shared=false")
	equal(t, replaced.GetShared(), false)
	equal(t, len(replaced.GetConfig().GetRoutes()), 0)
	equal(t, sh.run("site put acme/web --origin https://old.example.net --etag", first.GetEtag()).code, exitConflict)

	equal(t, sh.ok("site delete acme/web"), "site acme/web deleted\n")
	equal(t, sh.run("site put acme/web --origin https://old.example.net --etag", first.GetEtag()).code, exitConflict)
	equal(t, sh.ok("site list -o json"), "{\n  \"sites\": []\n}\n")
}

func TestViolationsNameWhatWasTyped(t *testing.T) {
	sh, _ := online(t)
	ca := certstest.NewCA(t)
	spec := certstest.Spec{Names: []string{"shop.example.com"}}
	cert, otherKey := tempFile(t, ca.Issue(t, spec).ChainPEM), tempFile(t, ca.Issue(t, spec).KeyPEM)

	sh.fails(exitUsage, "--origin: the URL must start with", "site put acme/web --origin app.example.net")
	sh.fails(exitConflict, `--site: there is no site "acme/blog"`, "domain add shop.example.com --site acme/blog")
	sh.fails(exitUsage, "--shared: is only for wildcards", "domain add shop.example.com --site acme/web --shared")
	sh.fails(exitUsage, "--key: ", "domain add shop.example.com --site acme/web --cert", cert, "--key", otherKey)
	sh.fails(exitUsage, "domain name: \"co.uk\" is a public suffix", "domain add co.uk --site acme/web")
	sh.fails(exitUsage, "--metadata: a key must have", "tenant create beta --metadata my/plan=pro")
	sh.fails(exitUsage, "--filter: ", "domain list --filter colour=red")
	sh.fails(exitUsage, "--tenant: ", "token create --role tenant")

	r := sh.piping("origins: {app: {url: nowhere}}\nroutes: [{origin: ap}]").run("site put acme/web -f -")
	equal(t, r.code, exitUsage)
	contains(t, r.stderr, "shingle: the request was refused:\n  standard input: origins.app.url: the URL", "\n  standard input: routes[0].origin: ")
}

func TestDomain(t *testing.T) {
	sh, _ := online(t)
	pair := certstest.NewCA(t).Issue(t, certstest.Spec{Names: []string{"xn--bcher-kva.example.com"}})
	equal(t, sh.run("domain add Bücher.example.com. --site acme/web --metadata order=7"), result{0, `DOMAIN                     TENANT  SITE      STATE                 CERTIFICATE  EXPIRES
xn--bcher-kva.example.com  acme    acme/web  pending-verification  -            -
`, "note: the claim is stored, but is not served until it is verified; with an operator's or provisioner's token, " +
		"run `shingle domain update xn--bcher-kva.example.com --tenant acme --verified`\n"})

	d := sh.domain("domain update bücher.example.com --tenant acme --verified --cert", tempFile(t, pair.ChainPEM), "--key", tempFile(t, pair.KeyPEM))
	equal(t, d.GetState(), shinglev1.Domain_ACTIVE)
	contains(t, sh.ok("domain get "+d.GetName()),
		"Certificate:  uploaded\n", "Expires:      "+pair.Cert.NotAfter.UTC().Format(time.RFC3339),
		"Key:          ECDSA P-256\n", "In Unicode:   bücher.example.com\n", "Metadata:     order=7\n")

	sh.ok("site put acme/blog --origin https://blog.example.net")
	d = sh.domain("domain update bücher.example.com --site acme/blog --remove-metadata order")
	equal(t, d.GetSite(), "tenants/acme/sites/blog")
	equal(t, d.GetState(), shinglev1.Domain_ACTIVE)
	equal(t, len(d.GetMetadata()), 0)
	equal(t, sh.domain("domain update bücher.example.com --managed-certificate").GetState(), shinglev1.Domain_PENDING_CERTIFICATE)
	equal(t, sh.piping(pair.KeyPEM+pair.ChainPEM).domain("domain update bücher.example.com --cert -").GetState(), shinglev1.Domain_ACTIVE)

	equal(t, sh.domain("domain delete bücher.example.com").GetUid(), d.GetUid())
	equal(t, sh.run("domain get bücher.example.com").code, exitNotFound)
}

func TestCertificateOnlyWildcard(t *testing.T) {
	sh, _ := online(t)
	sh.fails(exitUsage, "give --tenant", "domain add *.example.com --certificate-only")
	contains(t, sh.run("domain add *.example.org --site acme/web").stderr, "`shingle domain update '*.example.org' --tenant acme --verified`")
	sh.ok("domain add *.example.com --certificate-only --tenant acme --verified --shared")
	contains(t, sh.ok("domain get *.example.com"), "Shared:            yes\nCertificate only:  yes\n")
	equal(t, sh.domain("domain update *.example.com --certificate-only=false --site acme/web").GetSite(), "tenants/acme/sites/web")
	d := sh.domain("domain update *.example.com --certificate-only")
	equal(t, d.GetSite(), "")
	equal(t, d.GetShared(), true)
}

func TestWhoseDomain(t *testing.T) {
	sh, _ := online(t)
	sh.ok("site put acme/web --origin https://app.example.net --shared")
	sh.ok("tenant create beta")
	sh.ok("tenant create gamma")
	beta := sh.as("beta")

	const add = "domain add shop.example.com --site acme/web"
	equal(t, sh.domain(add).GetName(), "tenants/acme/domains/shop.example.com")
	equal(t, beta.domain(add).GetName(), "tenants/beta/domains/shop.example.com")
	equal(t, sh.domain(add+" --tenant gamma").GetName(), "tenants/gamma/domains/shop.example.com")

	sh.fails(exitConflict, `several tenants claim "shop.example.com" and none serves it; name the tenant with --tenant`, "domain get shop.example.com")
	equal(t, sh.domain("domain get shop.example.com --tenant gamma").GetName(), "tenants/gamma/domains/shop.example.com")
	equal(t, beta.domain("domain get shop.example.com").GetName(), "tenants/beta/domains/shop.example.com")
	equal(t, beta.run("domain update shop.example.com --verified").code, exitDenied)
	equal(t, sh.ok("domain list --tenant beta"), beta.ok("domain list"))
}

func TestToken(t *testing.T) {
	sh, _ := online(t)
	r := sh.run("token create --tenant acme --ttl 30d --display-name CI")
	contains(t, r.stderr, "tenant  acme", "CI\n")
	if strings.Contains(r.stderr, strings.TrimSpace(r.stdout)) {
		t.Error("the secret is on standard error")
	}

	ci := sh
	ci.token = r.stdout
	token := decode(t, ci.ok("token get self -o json"), new(shinglev1.Token))
	equal(t, token.GetRole(), shinglev1.Token_TENANT)
	equal(t, token.GetExpireTime().AsTime().Sub(token.GetCreateTime().AsTime()).Round(time.Hour), 30*24*time.Hour)
	id := short(token.GetName())
	contains(t, sh.ok("token list"), id, "never")
	contains(t, sh.ok("token get "+id), "Role:          tenant\n")
	equal(t, sh.ok("token revoke "+id), "token "+id+" revoked\n")
	equal(t, ci.run("tenant list").code, exitDenied)

	equal(t, sh.ok("token create --role operator --dry-run"), "")
	ci.token = decode(t, sh.ok("token create --role provisioner -o json"), new(shinglev1.Token)).GetSecret()
	contains(t, ci.ok("token get self"), "provisioner")
}

func TestRevokingATokenTellsOfThoseThatItMade(t *testing.T) {
	sh, _ := online(t)
	id := func(sh shell) string {
		return short(decode(t, sh.ok("token get self -o json"), new(shinglev1.Token)).GetName())
	}
	backend, ci := sh, sh
	backend.token = sh.ok("token create --role provisioner")
	ci.token = backend.ok("token create --tenant acme")
	parent, child := id(backend), id(ci)
	contains(t, sh.ok("token get "+child), parent)

	again := "token revoke " + parent + " --cascade --ignore-missing"
	contains(t, sh.run("token revoke "+parent).stderr, "1 in all, are not revoked", again, child)
	ci.ok("tenant list")
	contains(t, sh.run(again).stderr, "are revoked with it", child)
	equal(t, ci.run("tenant list").code, exitDenied)
}

// The examples in help are filters that the API takes.
func TestFilters(t *testing.T) {
	sh, _ := online(t)
	sh.ok("tenant create beta --metadata plan=pro")
	c := new(client)
	equal(t, sh.ok("tenant list --filter", tenants(c).filterExample), "TENANT  SITES  DOMAINS  SUSPENDED  DISPLAY NAME\nbeta    0      0        no         -\n")
	equal(t, sh.ok("site list --filter", sites(c).filterExample), "SITE  VERSION  STATE  SHARED  DOMAINS  ORIGINS\n")
	contains(t, sh.ok("token list --filter", tokens(c).filterExample), "test operator")
	sh.ok("domain add shop.example.com --site acme/web")
	contains(t, sh.ok("domain list --filter", domains(c).filterExample), "shop.example.com")
}

func TestDeleteSaysWhoseDomain(t *testing.T) {
	sh, _ := online(t)
	sh.ok("tenant create beta")
	sh.ok("site put beta/web --origin https://app.example.net")
	sh.ok("domain add shop.example.com --site acme/web --verified")
	sh.ok("domain add shop.example.com --site beta/web")

	const remove = "domain delete shop.example.com --ignore-missing"
	equal(t, sh.ok(remove), "domain shop.example.com of tenant acme deleted\n")
	sh.fails(exitConflict, `no tenant serves "shop.example.com", and the pending claim of "beta" may not be the one meant; name the tenant with --tenant`, remove)
	equal(t, sh.ok(remove+" --tenant acme"), "domain shop.example.com of tenant acme does not exist\n")
	equal(t, sh.ok(remove+" --tenant beta"), "domain shop.example.com of tenant beta deleted\n")
	equal(t, sh.ok(remove), "domain shop.example.com does not exist\n")
}

func TestALeafWithoutItsChainGetsANote(t *testing.T) {
	sh, _ := online(t)
	sh.ok("domain add shop.example.com --site acme/web --verified")
	ca, spec := certstest.NewCA(t), certstest.Spec{Names: []string{"shop.example.com"}}
	issued, direct, own := ca.Issue(t, spec), ca.Root.Sign(t, spec), certstest.SelfSigned(t, spec)
	for file, noted := range map[string]bool{
		issued.CertPEM + issued.KeyPEM:                true,
		issued.ChainPEM + issued.KeyPEM:               false,
		direct.CertPEM + ca.RootPEM() + direct.KeyPEM: false,
		own.CertPEM + own.KeyPEM:                      false,
	} {
		r := sh.piping(file).run("domain update shop.example.com --cert -")
		equal(t, r.code, exitOK)
		equal(t, strings.Contains(r.stderr, "fullchain.pem"), noted)
	}
}

func TestAShortenedTokenGetsANote(t *testing.T) {
	operator, _ := online(t)
	sh := operator
	sh.token = operator.ok("token create --tenant acme --ttl 2h")
	for flags, noted := range map[string]bool{"": true, "--ttl 30d": true, "--ttl 30d -o json": true, "--dry-run": true, "--ttl 1h": false} {
		r := sh.run("token create --tenant acme " + flags)
		equal(t, r.code, exitOK)
		equal(t, strings.Contains(r.stderr, "cannot outlast the token that creates it"), noted)
	}
}
