package cli

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

const rawFile = "origins: {default: {url: 'http://127.0.0.1:3000'}}\nenvoy: {per_request_buffer_limit_bytes: 1000}\n"

var nack = &model.Rejection{Envoy: "edge-7", Reason: "bad \x1b[31mfilter", UnixMilli: 1000}

func TestEveryWriteOfARecordCanWait(t *testing.T) {
	for _, group := range Root(Env{}).Commands() {
		for _, cmd := range group.Commands() {
			if cmd.Flag("dry-run") != nil && cmd.Flag("wait") == nil && !slices.Contains([]string{"token", "webhook", "cluster", "issuing"}, group.Name()) {
				t.Errorf("%s has no --wait", cmd.CommandPath())
			}
		}
	}
}

func TestARejectedVersionAndItsRollback(t *testing.T) {
	sh, server := online(t)
	sh.ok("domain add shop.example.com --site acme/web --verified")
	r := sh.piping(rawFile).run("site put acme/web -f - --wait")
	equal(t, r.code, exitOK)
	contains(t, r.stdout, "2        untried")
	contains(t, r.stderr, "note: version 2 is untried")

	server.Judge(t, "acme", "web", nack)
	r = sh.piping(rawFile).run("site put acme/web -f - --wait")
	equal(t, r.code, exitRejected)
	contains(t, r.stdout, "2        rejected")
	equal(t, r.stderr, "shingle: Envoy edge-7 rejected version 2 of site acme/web: bad \\x1b[31mfilter; the write stands\n")

	equal(t, sh.ok("site status acme/web"), `Site:          acme/web
Latest write:  rejected
Version:       2
State:         rejected
Rejected:      version 2 of acme/web
Rejected at:   1970-01-01T00:00:01Z
Rejected by:   edge-7
Rejected for:  bad \x1b[31mfilter
Serving:       version 1
`)
	for _, line := range []string{"site get acme/web", "site history acme/web", "domain get shop.example.com", "domain status shop.example.com"} {
		contains(t, sh.ok(line), `bad \x1b[31mfilter`)
	}

	sh.fails(exitNotFound, `site "acme/web" has no version 9`, "site rollback acme/web --to 9")
	equal(t, sh.site("site rollback acme/web --dry-run").GetVersion(), 3)
	contains(t, sh.ok("site rollback acme/web --wait"), "3        good")
	history := decode(t, sh.ok("site history acme/web -o json"), new(shinglev1.ListSiteVersionsResponse)).GetSiteVersions()
	equal(t, len(history), 3)
	equal(t, sh.site("site rollback acme/web --to 2").GetStatus().GetState(), shinglev1.SiteVersion_UNTRIED)
}

func TestWaitShowsTheVerdictThatItSaw(t *testing.T) {
	var judge func()
	sh, server := online(t, waitingWith(func(context.Context) error {
		judge()
		return nil
	}))
	judge = func() { server.Judge(t, "acme", "web", nil) }
	r := sh.piping(rawFile).run("site put acme/web -f - --wait")
	contains(t, r.stdout, "2        good")
	equal(t, r.stderr, "")
}

func TestStatusNamesWhoLags(t *testing.T) {
	sh, server := online(t)
	equal(t, sh.ok("tenant status acme"), "Tenant:        acme\nLatest write:  in-effect\nSuspended:     no\n")
	server.Changes.Set(&model.LagError{Envoys: []string{"edge-1", "edge-2"}})
	contains(t, sh.ok("site status acme/web"), "Latest write:    pending\nLagging Envoys:  edge-1\n                 edge-2\n")

	var parts map[string]json.RawMessage
	if err := json.Unmarshal([]byte(sh.ok("site status acme/web -o json")), &parts); err != nil {
		t.Fatal(err)
	}
	equal(t, decode(t, string(parts["change"]), new(shinglev1.ChangeStatus)).GetLaggingEnvoys(), []string{"edge-1", "edge-2"})
	equal(t, decode(t, string(parts["site"]), new(shinglev1.Site)).GetVersion(), 1)

	server.Changes.Set(&model.RejectedError{Envoy: "edge-1", Reason: "port in use"})
	contains(t, sh.ok("tenant status acme"), "Rejected for:  port in use\n")
	contains(t, sh.as("acme").ok("tenant status acme"), "Rejected for:  a reason that the operator can see\n")
}

func TestDiff(t *testing.T) {
	sh, _ := online(t)
	contains(t, sh.ok("site diff acme/web"), "--- nothing\n+++ acme/web version 1\n")
	sh.ok("site put acme/web --origin https://two.example.net")
	sh.ok("site put acme/web --origin https://three.example.net")
	equal(t, sh.ok("site diff acme/web"), `--- acme/web version 2
+++ acme/web version 3
@@ -1,3 +1,3 @@
 origins:
   default:
-    url: https://two.example.net
+    url: https://three.example.net
`)
	contains(t, sh.ok("site diff acme/web --from 3 --to 1"), "-    url: https://three", "+    url: http://127")
	contains(t, sh.ok("site diff acme/web --to 2 -o json"), `"diff": "--- acme/web version 1\n`)
	contains(t, sh.piping(rawFile).ok("site diff acme/web -f -"), "--- acme/web version 3\n+++ standard input\n", "+envoy:\n")

	const respelt = `{"origins": {"app": {"url": "https://a.example.net", "tls": {"server_name": "A.Example.net."}}}}`
	sh.piping(respelt).ok("site put acme/web -f -")
	equal(t, sh.piping(respelt).run("site diff acme/web -f -"), result{0, "", "acme/web version 4 and standard input are the same\n"})
	sh.fails(exitNotFound, `site "acme/web" has no version 5`, "site diff acme/web --to 5")
	sh.fails(exitUsage, "give either --to or -f", "site diff acme/web --to 1 -f -")
}

func TestPutKeepsASitesRanges(t *testing.T) {
	sh, _ := online(t)
	sh.fails(exitUsage, "--allow-origins: must be an address range", "site put acme/web --allow-origins ten")
	sh.fails(exitNotFound, "there is no site", "site put acme/blog --allow-origins 10.0.0.0/8")
	sh.ok("site put acme/web --origin http://10.0.0.1 --allow-origins 10.0.0.0/8,fd00::/8")
	equal(t, sh.as("acme").site("site put acme/web --origin http://10.0.0.2").GetAllowedOriginRanges(), []string{"10.0.0.0/8", "fd00::/8"})
	contains(t, sh.ok("site get acme/web"), "Allowed ranges:  10.0.0.0/8\n")
	equal(t, len(sh.site("site put acme/web --allow-origins=").GetAllowedOriginRanges()), 0)
}

func TestGetOutlinesEveryKindOfRoute(t *testing.T) {
	config, err := sitefile.Parse([]byte(`
origins: {app: {urls: ["https://a.example.net", "https://b.example.net"]}}
routes:
  - {match: {exact: /old, methods: [GET, HEAD]}, redirect: {path: /new}}
  - {match: {regex: "/x.", headers: [{name: x-beta, present: true}]}, respond: {status: 410}}
  - origin: app
`))
	if err != nil {
		t.Fatal(err)
	}
	equal(t, describeOrigins(config.GetOrigins()), "app=https://a.example.net+https://b.example.net")
	equal(t, configDetails(config)[0].lines, []string{"GET|HEAD, path /old -> redirect /new", "regex /x., by header x-beta -> respond 410", "everything -> app"})
}

func TestRedirectAndBack(t *testing.T) {
	sh, _ := online(t)
	const add = "domain add example.com --redirect www.example.com"
	sh.ok("domain add www.example.com --site acme/web")
	sh.fails(exitUsage, "give --tenant", add)
	sh.ok("domain update www.example.com --tenant acme --verified")
	sh.fails(exitUsage, "give --tenant, to say for whom you vouch", add+" --verified")
	contains(t, sh.ok(add), "example.com  acme    redirect:www.example.com")
	sh.ok("domain update example.com --tenant acme --verified")
	sh.ok("domain update example.com --redirect-status 301 --redirect-hsts 2d,subdomains")
	sh.ok("domain update example.com --redirect example.org")
	contains(t, sh.ok("domain get example.com"), "redirect:example.org\n", "Redirect status:  301\n", "172800 seconds, subdomains\n")
	equal(t, strings.Contains(sh.ok("domain update example.com --redirect-hsts off -o json"), "hsts"), false)

	sh.fails(exitUsage, "--redirect-status: ", "domain update example.com --redirect-status 200")
	sh.fails(exitUsage, "--redirect: ", "domain update example.com --redirect https://www.example.com/")
	sh.fails(exitUsage, "--redirect-status and --redirect-hsts are only", "domain update example.com --site acme/web --redirect-status 301")
	sh.ok("domain update example.com --redirect www.example.com")
	sh.fails(exitConflict, `--redirect: "example.com" redirects back`, "domain update www.example.com --redirect example.com")

	equal(t, sh.domain("domain update example.com --site acme/web").GetRedirect() == nil, true)
	equal(t, sh.domain("domain update www.example.com --redirect example.com").GetSite(), "")
}

func TestSuspendAndResume(t *testing.T) {
	sh, server := online(t)
	tenant := sh.as("acme")
	sh.fails(exitUsage, "--status: must be from 400 to 599", "tenant suspend acme --status 200")
	equal(t, sh.tenant("tenant suspend acme --status 402 --wait").GetSuspendedStatus(), 402)
	contains(t, tenant.ok("tenant get acme"), "Suspended:       yes\n", "Domains answer:  402\n")
	tenant.fails(exitDenied, `tenant "acme" is suspended`, "tenant resume acme")
	equal(t, sh.tenant("tenant resume acme --wait").GetSuspended(), false)
	equal(t, len(server.Changes.Waited()), 2)
	equal(t, sh.tenant("tenant suspend acme").GetSuspendedStatus(), 403)
}
