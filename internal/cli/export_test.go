package cli

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/cli/certfiles/caddytest"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// furnish gives a store something of everything that an export has.
func furnish(t *testing.T, sh shell) {
	t.Helper()
	ca, caddy := certstest.NewCA(t), caddytest.New(t)
	caddy.AddCertificate(caddytest.Issuer, "ops", "caddy.test", ca.Issue(t, certstest.Spec{Names: []string{"caddy.test"}}))
	pair := ca.Issue(t, certstest.Spec{Names: []string{"*.acme.test"}})
	sh.ok("tenant create 007 --quota domains=unlimited,sites=0 --metadata sum==1+1 --metadata empty= --display-name", ` =HYPERLINK("x"); Müller `)
	sh.ok("tenant create 1e5 --display-name TRUE")
	sh.ok("site put acme/mar-1 --shared --allow-origins 10.0.0.0/8,fd00::/8 -f", tempFile(t, `
origins: {a: {url: "https://a.example.net"}, b: {url: "https://b.example.net"}}
routes:
  - {match: {prefix: /api}, split: [{origin: a, weight: 90}, {origin: b, weight: 10}]}
  - origin: a
response_headers: {set: {x-note: '<"a", b>'}}`))
	sh.ok("domain add shop.test --tenant 007 --site acme/mar-1 --verified --metadata id=0012")
	sh.ok("domain add shop.test --tenant acme --site acme/web")
	sh.ok("domain add bücher.test --tenant 1e5 --redirect shop.test --redirect-status 301 --redirect-hsts 365d,subdomains --verified")
	sh.ok("domain add *.acme.test --tenant acme --certificate-only --shared --verified --cert", tempFile(t, pair.ChainPEM+pair.KeyPEM))
	sh.ok("import --site acme/web --verified --caddy", caddy.Dir)
	sh.ok("domain add lent.acme.test --tenant acme --site acme/web")
	sh.ok("tenant suspend 1e5 --status 451")
}

// entries returns what the API itself exports, which owes nothing to the file formats.
func entries(t *testing.T, sh shell) (texts []string) {
	t.Helper()
	c := &client{env: Env{Getenv: func(key string) string { return map[string]string{"SHINGLE_TOKEN": sh.token}[key] }}, api: sh.api, timeout: time.Minute}
	defer c.close()
	page, err := shinglev1.NewTransferServiceClient(c).ExportEntries(t.Context(), &shinglev1.ExportEntriesRequest{Parent: anyTenant, IncludePrivateKeys: true})
	if err != nil || page.GetNextPageToken() != "" {
		t.Fatal("no whole export: ", err)
	}
	for _, e := range page.GetEntries() {
		texts = append(texts, prototext.Format(e))
	}
	return texts
}

func TestAnExportRebuildsTheStore(t *testing.T) {
	sh, _ := online(t)
	furnish(t, sh)
	for _, name := range []string{"all.csv", "all.jsonl"} {
		path := filepath.Join(t.TempDir(), name)
		equal(t, sh.ok("export --private-keys", path), "Tenants:       3\nSites:         2\nDomains:       6\nPrivate keys:  2\n")
		info, err := os.Stat(path)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, info.Mode(), 0o600)

		server, fresh := admintest.New(t), offline(t)
		fresh.api, fresh.token = server.Addr, server.Operator
		equal(t, fresh.imports(exitOK, "--verified", path).Rows, 11)
		equal(t, entries(t, fresh), entries(t, sh))
		file, _ := os.ReadFile(path)
		equal(t, fresh.ok("export --private-keys --format "+filepath.Ext(name)[1:]), string(file))

		again := sh.imports(exitOK, "", path)
		equal(t, again.Tenants.Unchanged+again.Sites.Unchanged+again.Domains.Unchanged, 11)
	}
}

func TestAnExportStaysTextAndKeepsKeysBack(t *testing.T) {
	sh, _ := online(t)
	furnish(t, sh)
	text := sh.ok("export")
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"'007", "'1e5", "'TRUE", "'mar-1", `' =HYPERLINK("x"); Müller '`} {
		if !slices.Contains(slices.Concat(rows...), want) {
			t.Errorf("no cell %q in:\n%s", want, text)
		}
	}
	equal(t, strings.Contains(text+sh.ok("export -o json"), "BEGIN"), false)
	equal(t, strings.Count(sh.ok("export --tenant 007 -o json"), "\n"), 2)

	tenant := sh.as("007")
	equal(t, tenant.ok("export"), sh.ok("export --tenant 007"))
	dir := t.TempDir()
	equal(t, tenant.run("export --private-keys", filepath.Join(dir, "keys.csv")).code, exitDenied)
	left, _ := os.ReadDir(dir)
	equal(t, len(left), 0)

	redirected, err := os.Create(filepath.Join(dir, "stdout"))
	if err != nil {
		t.Fatal(err)
	}
	defer redirected.Close()
	sh.stdout = redirected
	sh.ok("export --private-keys")
	info, _ := redirected.Stat()
	equal(t, info.Mode(), 0o600)
}

func TestAnExportWithGapsReplacesNoFile(t *testing.T) {
	sh, server := online(t)
	sh.ok("domain add shop.test --tenant acme --site acme/web --verified")
	dir := t.TempDir()
	good, rest := filepath.Join(dir, "good.csv"), filepath.Join(dir, "rest.csv")
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	sh.ok("export", good)
	server.Store.PutRaw(t, storetest.ServingKey(model.Key{Kind: model.KindDomain, ID: "shop.test"}), "junk")

	r := sh.run("export -o json", good)
	equal(t, r.code, exitPartial)
	equal(t, json.Valid([]byte(r.stdout)), true)
	contains(t, r.stderr, "good.csv is left as it was")
	contains(t, read(good), "shop.test")

	equal(t, sh.run("export", rest).code, exitPartial)
	contains(t, read(rest), ",acme,web,site,")
}
