package cli

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

func TestOriginFlagChangesOnlyTheURL(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	want := sh.piping(`
origins: {app: {url: https://old.example.net, protocol: http2, tls: {server_name: app.example.net}}}
routes:
  - {match: {prefix: /admin}, respond: {status: 403}}
  - {origin: app}
response_headers: {set: {x-frame-options: DENY}}
`).site("site put acme/web -f -").GetConfig()
	want.GetOrigins()["app"].Url = "https://new.example.net"
	if got := sh.site("site put acme/web --origin https://new.example.net").GetConfig(); !proto.Equal(got, want) {
		t.Errorf("the site has %v, want %v", got, want)
	}

	for _, file := range []string{
		"routes: [{respond: {status: 403}}]",
		"origins: {app: {urls: [https://a.example.net, https://b.example.net]}}",
		"origins: {app: {url: https://a.example.net, backup_urls: [https://b.example.net]}}",
		"{origins: {a: {url: https://a.example.net}, b: {url: https://b.example.net}}, routes: [{match: {prefix: /a}, origin: a}, {origin: b}]}",
	} {
		before := sh.piping(file).site("site put acme/web -f -")
		sh.fails(exitUsage, "--origin changes the URL of a site that has just one", "site put acme/web --origin https://new.example.net")
		equal(t, sh.site("site get acme/web").GetEtag(), before.GetEtag())
	}
}

func TestImportStaysWithTheTenantThatItIsGiven(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	sh.ok("tenant create beta")
	sh.ok("site put beta/web --origin https://beta.example.net --shared")
	before := sh.ok("export --tenant beta")

	r := sh.piping(`kind,tenant,domain,site,origin,suspended
site,beta,,web,https://elsewhere.example.net,
site,,,beta/web,https://elsewhere.example.net,
tenant,beta,,,,yes
domain,beta,theirs.example.com,web,,
domain,,ours.example.com,beta/web,,
domain,acme,named.example.com,web,,
`).run("import - --tenant acme --verified")
	equal(t, r.code, exitPartial)
	equal(t, strings.Count(r.stdout+r.stderr, "the row is for tenant beta, and this import is only for acme"), 4)
	equal(t, sh.ok("export --tenant beta"), before)
	contains(t, sh.ok("domain list --tenant acme"), "ours.example.com", "named.example.com")
}

func TestNoOutputHasRawControls(t *testing.T) {
	t.Parallel()
	const text, reversed = "a\u009b2J\u007f\x1b[0mb", "a\u202eb"
	sh, _ := online(t)
	sh.fails(exitUsage, "--metadata: holds a line break or other control", "tenant update acme --metadata", "note=a\u009bb")
	sh.ok("domain add shop.example.com --site acme/web --verified --metadata", "note="+reversed)
	sh.piping(`routes: [{respond: {status: 200, body: "a\u009b2J\u007f\e[0mb"}}]`).ok("site put acme/web -f -")
	for _, line := range []string{
		"export", "export --format jsonl", "site get acme/web -o yaml", "site get acme/web -o json", "site diff acme/web",
		"tenant get acme", "tenant list -o json", "domain get shop.example.com", "events -o json", "explain shop.example.com",
	} {
		if out := sh.ok(line); strings.ContainsAny(out, "\u009b\u007f\x1b\u202e") {
			t.Errorf("%s prints %q", line, out)
		}
	}

	for _, format := range []string{"csv", "jsonl"} {
		other, _ := online(t)
		other.piping(sh.ok("export --format " + format)).ok("import -")
		equal(t, other.domain("domain get shop.example.com").GetMetadata()["note"], reversed)
		equal(t, other.site("site get acme/web").GetConfig().GetRoutes()[0].GetRespond().GetBody(), text)
	}
}
