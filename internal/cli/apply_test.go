package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/shingle-proxy/shingle/internal/cli/apply"
	"github.com/shingle-proxy/shingle/internal/testkit/manualtest"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// folder writes files, given their names and contents in turn, and returns where they are.
func folder(t *testing.T, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		path := filepath.Join(dir, files[i])
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// apply runs the command on the text of one file.
func (sh shell) apply(text, flags string) result { return sh.piping(text).run("apply -f - " + flags) }

// applied returns the output of an apply that must succeed, and after which nothing differs.
func (sh shell) applied(text, flags string) string {
	sh.t.Helper()
	out := sh.piping(text).ok("apply -f - " + flags)
	sh.piping(text).ok("apply -f - --check " + flags)
	return out
}

// refuses checks that an apply fails with some words, and leaves no event.
func (sh shell) refuses(code int, text, flags string, words ...string) {
	sh.t.Helper()
	before := sh.ok("events -o json")
	r := sh.apply(text, flags)
	equal(sh.t, r.code, code)
	contains(sh.t, r.stderr, words...)
	equal(sh.t, sh.ok("events -o json"), before)
}

func domainLines(site string, names ...string) string {
	var text strings.Builder
	for _, name := range names {
		fmt.Fprintf(&text, "  - {name: %s.example.com, site: %s, verified: true}\n", name, site)
	}
	return "domains:\n" + text.String()
}

func numberedLabels(n int) (labels []string) {
	for i := range n {
		labels = append(labels, fmt.Sprint("n", i))
	}
	return labels
}

const (
	byPlatform = "manager: platform\n"
	globexSite = "tenants: [{name: globex}]\nsites: [{name: globex/web, config: {origins: {app: {url: 'http://127.0.0.1:3000'}}}}]\n"

	everyKind = byPlatform + `policy: {deny_ips: [203.0.113.0/24]}
tenants:
  - name: globex
    displayName: Globex
    metadata: {plan: 1.10, trial: no}
    quota: {domains: 50}
    usage_alert: {requests: 1000}
    policy: {max_concurrent_requests: 10}
sites:
  - name: globex/web
    config:
      origins:
        app:
          url: " http://127.0.0.1:3000"
          secret_header: {name: X-Edge, value: "Bearer ${EDGE_SECRET}"}
      routes: [{origin: app, timeout: 90s}]
    redirects: [{from: /größe, to: /size}]
domains:
  - {name: "*.example.org", tenant: globex, redirect: www.example.org, verified: true}
  - {name: WWW.Example.org., site: globex/web, verified: true, tenant_policy: {deny_countries: []}}
  - name: bücher.example
    site: acme/web
    policy:
      passwords: {ann: hunter2}
      pages: {503: "<h1>Back\n soon</h1>"}
webhooks:
  - {name: all, url: "http://127.0.0.1:3000/all"}
  - {name: own, tenant: globex, url: "http://127.0.0.1:3000/own", event_types: ["domain.*"]}
`
)

func TestApplyMakesEveryKindAndThenChangesNothing(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	sh.vars = map[string]string{"EDGE_SECRET": "sesame"}
	events := sh.ok("events -o json")
	planned := sh.apply(everyKind, "--dry-run")
	equal(t, planned.code, exitOK)
	equal(t, sh.apply(everyKind, "--check").code, exitDrift)
	equal(t, sh.ok("events -o json"), events)

	done := sh.apply(everyKind, "")
	equal(t, done.code, exitOK)
	diff, summary, _ := strings.Cut(done.stdout, "8 created")
	equal(t, summary, ", 0 updated, 0 deleted, 0 unchanged\n")
	equal(t, planned.stdout, diff+"8 to create, 0 to update, 0 to delete, 0 unchanged\n")
	contains(t, diff, "+ domain xn--bcher-kva.example of tenant acme\n+   site: acme/web\n+   policy:\n+     passwords:\n+       ann: (new secret)\n")
	for _, secret := range []string{"sesame", "hunter2", "{SHA}", "sealed:", "whsec_"} {
		if strings.Contains(done.stdout+done.stderr, secret) {
			t.Errorf("%q is shown in:\n%s%s", secret, done.stdout, done.stderr)
		}
	}
	contains(t, done.stderr, "`shingle webhook rotate all`", "`shingle webhook rotate globex/own`")
	equal(t, sh.tenant("tenant get globex").GetMetadata(), map[string]string{"plan": "1.10", "trial": "no"})
	contains(t, sh.ok("redirects get --site globex/web"), "/gr%C3%B6%C3%9Fe,/size")
	contains(t, sh.ok("export --format jsonl --private-keys"), "Bearer sesame")

	events = sh.ok("events -o json")
	equal(t, sh.apply(everyKind, "--prune"), result{stdout: "0 created, 0 updated, 0 deleted, 8 unchanged\n"})
	equal(t, sh.ok("events -o json"), events)

	sh.vars["EDGE_SECRET"] = "changed"
	equal(t, sh.applied(strings.Replace(everyKind, "/own", "/next", 1), ""), `~ webhook own of tenant globex
-   url: http://127.0.0.1:3000/own
+   url: http://127.0.0.1:3000/next
    event_types:
      - domain.*
~ site globex/web
    config:
      origins:
        app:
    ...
          secret_header:
            name: x-edge
-           value: (secret 1)
+           value: (new secret)
      routes:
        - origin: app
    ...
0 created, 2 updated, 0 deleted, 6 unchanged
`)

	// All of it can be pruned, and in an order that the API takes.
	out := sh.applied(byPlatform+"tenants: [{name: acme}]", "--prune --allow-deletes 8")
	contains(t, out, "- the deployment's policy\n", "0 created, 0 updated, 8 deleted, 1 unchanged\n")
	equal(t, sh.run("tenant get globex").code, exitNotFound)
	sh.piping("deny_ips: [192.0.2.1]").ok("policy put --deployment -f -")
	contains(t, sh.applied(byPlatform+"tenants: [{name: acme}]", "--prune"), "0 deleted")
}

func TestWhatIsExportedShowsNoDrift(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	sh.vars = map[string]string{"EDGE_SECRET": "sesame"}
	sh.applied(everyKind, "")
	sh.ok("site put acme/web --shared")
	sh.ok("domain add shared.example.com --tenant globex --site acme/web")
	sh.ok("domain add shared.example.com --site acme/web --metadata note=*yes:#1")
	sh.ok("domain add *.lent.example --tenant acme --certificate-only --verified")
	sh.ok("domain add proved.lent.example --site acme/web")
	sh.ok("tenant suspend globex")

	path := filepath.Join(t.TempDir(), "all.yml")
	sh.ok("export " + path)
	equal(t, sh.ok("apply --check --prune -f "+path), "0 to create, 0 to update, 0 to delete, 14 unchanged\n")
	// Adopting would show whatever the export has left out.
	adopting := sh.ok("apply --dry-run --adopt --adopt-from platform -f " + path)
	for line := range strings.Lines(adopting) {
		if (line[0] == '+' || line[0] == '-') && !strings.Contains(line, "manager: ") {
			t.Errorf("adopting changes %q", line)
		}
	}
	contains(t, adopting, "14 to update")
	one := sh.ok("export --format yaml --tenant acme")
	contains(t, one, "manager: acme\n", "proved.lent.example", "ann: sealed:password:")
	equal(t, strings.Count(one, "verified: true"), 1) // the wildcard, and not the name that it proves

	tenant := sh.as("acme")
	tenant.piping(tenant.ok("export --format yaml")).ok("apply -f - --check --prune")
	sh.fails(exitUsage, "--private-keys is not for YAML", "export --private-keys "+path)
}

func TestApplyWaitsForEveryChange(t *testing.T) {
	t.Parallel()
	sh, server := online(t)
	file := byPlatform + globexSite + "domains: [{name: %s.example.com, site: globex/web}]"
	sh.applied(fmt.Sprintf(file, "a"), "")
	sh.applied(strings.Replace(fmt.Sprintf(file, "b"), "3000", "4000", 1), "--prune --wait")
	var waited []string
	for _, change := range server.Changes.Waited() {
		waited = append(waited, change.Key.ID)
	}
	equal(t, waited, []string{"globex/web", "b.example.com", "a.example.com"})
}

func TestTheGuidesFileIsApplied(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	guide, err := os.ReadFile(filepath.Join(manualtest.Root(t), "docs/guides/apply.md"))
	if err != nil {
		t.Fatal(err)
	}
	contains(t, sh.applied(strings.Split(strings.Split(string(guide), "```yaml\n")[1], "```")[0], ""), "3 created, 2 updated")
}

func TestOnlyAManagersOwnResourcesLoseWhatIsLeftOut(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	sh.ok("domain add old.example.com --site acme/web --verified --metadata by=hand")
	file := byPlatform + "domains: [{name: old.example.com, site: acme/web}, {name: new.example.com, site: acme/web}]"
	contains(t, sh.apply(file, "").stderr, "1 resource existed before")
	for _, name := range []string{"old.example.com", "new.example.com"} {
		sh.ok("domain update --tenant acme --verified --metadata by=hand " + name)
		sh.piping("max_body: 1MB").ok("policy put -f - --domain " + name)
		sh.piping("max_body: 2MB").ok("policy put -f - --as-tenant --domain " + name)
		sh.piping("/a,/b").ok("redirects put - --domain " + name)
	}
	const cleared = `    verified: true
-   metadata:
-     by: hand
-   policy:
-     max_body: "1MB"
    tenant_policy:
      max_body: "2MB"
-   redirects:
-     - {from: /a, to: /b}
0 created, 1 updated, 0 deleted, 1 unchanged
`
	equal(t, sh.applied(file, ""), "~ domain new.example.com of tenant acme\n    site: acme/web\n"+cleared)
	equal(t, sh.applied(file, "--adopt"), "~ domain old.example.com of tenant acme\n+   manager: platform\n    site: acme/web\n"+cleared)

	sh.applied(byPlatform+globexSite, "")
	sh.ok("tenant suspend globex")
	contains(t, sh.applied(byPlatform+globexSite, ""), "0 updated")
	sh.applied(byPlatform+"tenants: [{name: globex, suspended: false}]", "")
	equal(t, sh.tenant("tenant get globex").GetSuspended(), false)
}

func TestEachManagerPrunesOnlyWhatItMade(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	sh.ok("domain add before.example.com --site acme/web")
	hook := func(id string) string { return "webhooks: [{name: " + id + ", url: 'http://127.0.0.1:3000'}]\n" }
	sh.applied(byPlatform+domainLines("acme/web", "before", "kept", "gone", "remade", "restored")+hook("a"), "")
	theirs := "manager: other\n" + domainLines("acme/web", "kept", "theirs") + hook("b")
	sh.applied(theirs, "--prune")
	sh.ok("domain delete remade.example.com")
	sh.ok("domain add remade.example.com --site acme/web")
	sh.ok("domain delete restored.example.com")
	sh.ok("domain restore restored.example.com --tenant acme")
	// A tenant's manager of the same name is another.
	tenant := sh.as("acme")
	own := byPlatform + "domains: [{name: own.example.com, site: acme/web, policy: {max_body: 1MB}}]\n" + hook("c")
	contains(t, tenant.applied(own, "--prune"), "+   tenant_policy:\n", "2 created, 0 updated, 0 deleted")
	tenant.refuses(exitConflict, byPlatform+"domains: [{name: kept.example.com, tenant: acme, redirect: example.net}]", "--adopt --adopt-from platform", `is managed by "platform"`)

	ours := byPlatform + domainLines("acme/web", "kept") + hook("a")
	contains(t, sh.apply(ours, "--check").stderr, "--prune would delete 1 resource that the files no longer have: gone.example.com")
	equal(t, sh.applied(ours, "--prune"), "- domain gone.example.com of tenant acme\n0 created, 0 updated, 1 deleted, 2 unchanged\n")
	sh.piping(theirs).ok("apply -f - --check --prune")

	contains(t, sh.applied(byPlatform+"webhooks: [{name: c, tenant: acme, disabled: true}]", ""), "1 updated")

	edit := "manager: other\ndomains: [{name: kept.example.com, site: acme/web, metadata: {a: b}}]"
	sh.refuses(exitConflict, edit, "--adopt", `standard input: line 2: domain kept.example.com of tenant acme: it is managed by "platform"`, "--adopt-from")
	sh.refuses(exitConflict, "manager: other\nwebhooks: [{name: a, disabled: true}]", "", `webhook a: it is managed by "platform"`)
	contains(t, sh.applied(edit, "--adopt-from platform"), "-   manager: platform\n+   manager: other\n")
	contains(t, sh.applied(byPlatform+hook("a"), "--prune"), "0 deleted")
}

func TestATenantCannotPassItsWebhookOffAsThePlatforms(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	tenant := sh.as("acme")
	tenant.applied(byPlatform+"webhooks: [{name: own, url: 'http://127.0.0.1:3000'}]", "")
	for _, command := range []string{"webhook create http://127.0.0.1:3000", "webhook update acme/own"} {
		r := tenant.run(command + " --metadata managed_by=platform")
		equal(t, r.code, exitUsage)
		contains(t, r.stderr, `this tenant's start with "acme:"`)
	}
	sh.piping(byPlatform + globexSite).ok("apply -f - --prune")
	tenant.ok("webhook get acme/own")

	// One that the platform has adopted can still be edited.
	sh.applied(byPlatform+"webhooks: [{name: own, tenant: acme, url: 'http://127.0.0.1:3000'}]", "--adopt")
	tenant.ok("webhook update acme/own --metadata note=mine")
}

func TestPruningThatLooksLikeASlipChangesNothing(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	labels := numberedLabels(30)
	sh.applied(byPlatform+globexSite+domainLines("globex/web", labels...), "")
	with := func(labels ...string) string { return byPlatform + globexSite + domainLines("globex/web", labels...) }

	for _, empty := range []string{"", " \n", "# nothing\n", "---\n", "\xff\xfe", "{}", byPlatform, byPlatform + "domains: []\nsites:\n"} {
		sh.refuses(exitUsage, empty, "--manager platform --prune --allow-deletes 100", "an empty input is never applied")
	}
	sh.fails(exitUsage, "there is no resource", "apply --manager platform --prune -f "+t.TempDir())
	dir := folder(t, "a.yaml", with(labels[1:]...), "b.yaml", "")
	sh.fails(exitUsage, filepath.Join(dir, "b.yaml")+": it is empty", "apply --prune -f "+dir)

	fewer := with(append([]string{"new"}, labels[11:]...)...)
	for _, flags := range []string{"--prune", "--prune --dry-run", "--prune --allow-deletes 10"} {
		sh.refuses(exitConflict, fewer, flags, `this would delete 11 of the 32 resources that "platform" manages; if that is meant, give --allow-deletes 11`)
	}
	contains(t, sh.applied(with(labels[10:]...), "--prune"), "10 deleted")
	contains(t, sh.applied(with(labels[25:]...), "--prune --allow-deletes 15"), "15 deleted")
	sh.refuses(exitConflict, with(labels[29:]...), "--prune", "4 of the 7")

	sh.ok("domain add byhand.example.com --site globex/web")
	sh.ok("webhook create http://127.0.0.1:3000 --tenant globex")
	sh.refuses(exitConflict, byPlatform+"tenants: [{name: acme}]", "--prune --allow-deletes 100",
		"site globex/web is no longer in the files, but would still serve 1 domain;", "tenant globex is no longer in the files, but would still have 2 of")
	sh.refuses(exitConflict, with(labels[26:]...)+"  - {name: n25.example.com, site: acme/web}", "--prune", "line 9: domain n25.example.com of tenant globex would be deleted", "domain move")

	// A site goes once the same run has given its domains another.
	sh.ok("domain delete byhand.example.com")
	contains(t, sh.applied(strings.ReplaceAll(with(labels[25:]...), "globex/web", "globex/next"), "--prune"), "1 created, 5 updated, 1 deleted")
}

// An interloper acts once a command has printed its diff, which is just before that writes.
type interloper struct {
	strings.Builder
	act func()
}

func (w *interloper) Write(p []byte) (int, error) {
	w.act()
	return w.Builder.Write(p)
}

func TestAnEditThatComesInBetweenIsNotOverwritten(t *testing.T) {
	t.Parallel()
	sh, server := online(t)
	hook := "webhooks: [{name: a, url: 'http://127.0.0.1:3000/%s'}]\n"
	sh.applied(byPlatform+domainLines("acme/web", "a", "b", "c", "d")+fmt.Sprintf(hook, ""), "")
	during := func(act func(), file string) result {
		racing := sh
		racing.stdout = &interloper{act: sync.OnceFunc(act)}
		return racing.apply(byPlatform+file, "--prune")
	}
	stopped := func(r result, words string) {
		t.Helper()
		equal(t, r.code, exitConflict)
		contains(t, r.stderr, words)
	}
	note := func(name string) func() { return func() { sh.ok("domain update --metadata by=hand " + name) } }
	rest := domainLines("acme/web", "b", "c")
	same := fmt.Sprintf(hook, "")

	stopped(during(note("a.example.com"), same+rest+"  - {name: a.example.com, site: acme/web, metadata: {by: file}}"), "line 6: domain a.example.com of tenant acme: it has changed since it was compared")
	equal(t, sh.domain("domain get a.example.com").GetMetadata()["by"], "hand")
	sh.ok("domain get d.example.com") // as pruning comes last

	stopped(during(func() { sh.ok("domain add e.example.com --site acme/web") }, same+domainLines("acme/web", "a", "b", "c", "d", "e")), "e.example.com of tenant acme: it has changed")
	equal(t, sh.domain("domain get e.example.com").GetVouched(), false)

	stopped(during(note("d.example.com"), same+domainLines("acme/web", "a", "b", "c")), "d.example.com of tenant acme has changed since it was compared, so it is not deleted")
	stopped(during(func() { sh.applied(byPlatform+fmt.Sprintf(hook, "x"), "") }, fmt.Sprintf(hook, "y")+domainLines("acme/web", "a", "b", "c", "d")), "webhook a: the webhook has changed")

	// A new certificate changes the etag, and is no edit.
	etag := sh.domain("domain get d.example.com").GetEtag()
	certify := func() {
		for _, name := range []string{"c.example.com", "d.example.com"} {
			server.Store.Upload(t, server.Store.Serving(t, name), storetest.Bundle(t, name))
		}
		if sh.domain("domain get d.example.com").GetEtag() == etag {
			t.Error("the etag is the same")
		}
	}
	equal(t, during(certify, same+domainLines("acme/web", "a", "b")+"  - {name: c.example.com, site: acme/web, metadata: {by: file}}").code, exitOK)
	equal(t, sh.run("domain get d.example.com").code, exitNotFound)
}

func TestFaultsAreReportedByFileAndLineAndChangeNothing(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	events := sh.ok("events -o json")
	const site = "sites:\n  - name: acme/new\n"
	for _, tt := range []struct {
		file string
		code int
		want string
	}{
		{"domians: []", exitUsage, `bad.yaml: line 1: unknown field "domians"; did you mean "domains"?`},
		{"domains:\n\t- name: a", exitUsage, "bad.yaml: line 2: indented with a tab"},
		{"domains: {name: a.example.com}", exitUsage, "bad.yaml: line 1: domains: expected a list"},
		{"domains:\n  - name: a.example.com\n    sight: acme/web", exitUsage, `bad.yaml: line 3: unknown field "sight"`},
		{"domains:\n  - name: a.example.com", exitUsage, "bad.yaml: line 2: domains[0]: has neither a site nor a tenant"},
		{"domains:\n  - name: a..b\n    site: acme/web", exitUsage, "bad.yaml: line 2: domains[0].name: "},
		{"domains:\n  - name: a.example.com\n    site: web", exitUsage, "bad.yaml: line 3: domains[0].site: must be TENANT/SITE"},
		{"domains:\n  - name: a.example.com\n    site: acme/web\n    policy:\n", exitUsage, "bad.yaml: line 4: domains[0].policy: has no value"},
		{"\n---\ndomains:\n  - {name: GOOD.example.com, site: globex/web}", exitUsage, "bad.yaml: line 4: domain good.example.com of tenant globex is also at a.yaml: line 5"},
		{domainLines("acme/web", "good"), exitUsage, "bad.yaml: line 2: good.example.com is verified for tenant globex at a.yaml: line 5"},
		{"manager: other", exitUsage, `bad.yaml: line 1: the manager is "other" here, and "platform" at a.yaml: line 1`},
		{"policy:\n  passwords:\n    ann: ${UNSET}", exitUsage, `bad.yaml: line 3: passwords["ann"]: the variable ${UNSET} is not set`},
		{"policy:\n  deny_ips:\n    - 192.0.2.1\n    - nowhere", exitUsage, `bad.yaml: line 4: the deployment's policy: policy.deny_ips[1]: "nowhere"`},
		{site + "    config:\n      origins:\n        app:\n          url: ftp://x", exitUsage, `bad.yaml: line 6: site acme/new: config.origins["app"].url: `},
		{site + "    config: .parts/site.yaml", exitUsage, `.parts/site.yaml: line 3: site acme/new: config.routes[0].origin: `},
		{"policy: none", exitUsage, `bad.yaml: line 1: policy: "none" is taken for the path of a file`},
		{"policy: bad.yaml", exitUsage, "bad.yaml: line 1: policy: a file cannot be a part of itself"},
		{site + "    config: lost.yaml", exitUsage, "bad.yaml: line 3: sites[0].config: lost.yaml: no such file"},
		{site + "    redirects: .parts/old.csv", exitUsage, ".parts/old.csv: line 2: to: "},
		{domainLines("acme/web", "a") + "  - name: b.example.com\n    site: acme/web\n    redirects:\n      - {from: /a, to: /b}\n      - {from: /c, to: d}", exitUsage, "bad.yaml: line 7: domain b.example.com of tenant acme: redirects[1].to: "},
		{"domains:\n  - name: a.example.com\n    site: acme/lost", exitConflict, `bad.yaml: line 3: domain a.example.com of tenant acme: site: there is no site "acme/lost"`},
		{"webhooks:\n  - name: a\n    url: ftp://x", exitUsage, "bad.yaml: line 3: webhook a: url: "},
	} {
		dir := folder(t, "a.yaml", byPlatform+globexSite+domainLines("globex/web", "good"), "bad.yaml", tt.file,
			".parts/site.yaml", "origins: {app: {url: 'https://app.example.net'}}\nroutes:\n  - origin: lost", ".parts/old.csv", "/a,/b\n/c,d")
		r := sh.run("apply -f " + dir)
		equal(t, result{r.code, r.stdout, ""}, result{code: tt.code})
		contains(t, strings.ReplaceAll(r.stderr, dir+"/", ""), "shingle: "+tt.want)
	}
	equal(t, sh.ok("events -o json"), events)
	sh.refuses(exitUsage, globexSite, "", "the files name no manager")
	sh.fails(exitUsage, "give a file or a folder with -f", "apply")
}

func TestAFolderIsReadWithItsPartsAndLinks(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	dir := folder(t,
		"z.YML", "\ufeff"+strings.ReplaceAll(byPlatform+"x-common: &common {site: acme/next, policy: a/lock.yaml}\ndomains:\n  - {<<: *common, name: a.example.com}\n", "\n", "\r\n"),
		"a/sites.json", `{"sites": [{"name": "tenants/acme/sites/next", "config": "site.yaml", "redirects": "old.csv"}]}`,
		"a/site.yaml", "origins: {app: {url: 'https://app.example.net'}}\npolicy: {max_body: 1MB}", "a/lock.yaml", "passwords: {ann: hunter2}", "a/old.csv", "From;To\n/a;/b\n",
		"stray.csv", "/a,/b", "README.md", "# Ours", ".github/ci.yaml", "on: push", "later.yaml", "# domains: []\n")
	for link, target := range map[string]string{"linked": folder(t, "more.yaml", domainLines("acme/next", "b")), "a/loop": dir} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	r := sh.run("apply -f " + dir + " " + filepath.Join(dir, "z.YML"))
	contains(t, r.stdout, "+     - {from: /a, to: /b}\n", "+       ann: (new secret)\n", "3 created")
	contains(t, r.stderr, "stray.csv is not read")
	equal(t, strings.Count(r.stderr, "\n"), 1)
}

func TestApplyTakesMoreThanFitsInARequest(t *testing.T) {
	t.Parallel()
	sh, _ := online(t)
	file := byPlatform + globexSite + domainLines("globex/web", numberedLabels(1100)...)
	sh.refuses(exitUsage, file+"  - {name: last.example.com, site: globex/web, shared: true}", "", "line 1105: domain last.example.com")
	sh.refuses(exitUnavailable, strings.Replace(file, "{name: globex}", "{name: globex, quota: {domains: 1099}}", 1), "", "tenant globex", "1099")

	var plan apply.Plan
	if err := json.Unmarshal([]byte(sh.applied(file, "--prune -o json")), &plan); err != nil {
		t.Fatal(err)
	}
	equal(t, plan.Count(apply.Create), 1102)
	equal(t, plan.Changes[1101].Done, true)
	equal(t, sh.tenant("tenant get globex").GetDomainCount(), 1100)
	sh.refuses(exitConflict, byPlatform+globexSite, "--prune", "1100 of the 1102")
}
