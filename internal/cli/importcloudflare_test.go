package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/certfiles/caddytest"
	"github.com/shingle-proxy/shingle/internal/cli/transfer"
)

// cloudflarePage returns a whole list of custom hostnames, of which the first is on line 2.
func cloudflarePage(hostnames ...string) string {
	return fmt.Sprintf(`{"success":true,"errors":[],"result_info":{"page":1,"total_pages":1,"total_count":%d},"result":[%s]}`,
		len(hostnames), "\n"+strings.Join(hostnames, ",\n"))
}

func TestEveryStatusOfCloudflaresIsImportedOrHasALine(t *testing.T) {
	const live, unproved, gone = "", "not vouched for", "left out"
	fates := map[string]string{
		"active": live, "active_redeploying": live, "test_active": live, "test_active_apex": live,
		"pending": unproved, "pending_migration": unproved, "pending_provisioned": unproved, "provisioned": unproved,
		"test_pending": unproved, "test_failed": unproved, "of_tomorrow": unproved,
		"moved": gone, "pending_deletion": gone, "deleted": gone, "blocked": gone, "pending_blocked": gone, "test_blocked": gone,
	}
	var hostnames []string
	for status := range fates {
		hostnames = append(hostnames, fmt.Sprintf(`{"hostname":"%[1]s.test","status":%[1]q}`, status))
	}
	sh, _ := online(t)
	got := sh.piping(cloudflarePage(hostnames...)).imports(exitOK, "--cloudflare - --site acme/web --verified")
	lines := make(map[string]string)
	for _, p := range got.Problems {
		lines[p.Name], _, _ = strings.Cut(p.Message, ",")
	}
	for status, fate := range fates {
		name := status + ".test"
		equal(t, lines[name], fate)
		if fate == gone {
			sh.fails(exitNotFound, "there is no domain", "domain get "+name)
		} else {
			equal(t, sh.domain("domain get "+name).GetVouched(), fate == live)
		}
	}
}

func TestCloudflaresOriginsBecomeSites(t *testing.T) {
	sh, server := online(t)
	page := tempFile(t, cloudflarePage(
		`{"hostname":"plain.test","status":"active","custom_origin_server":null,"ssl":{"settings":{"min_tls_version":"1.2","http2":"on"}}}`,
		`{"hostname":"a.test","status":"active","custom_origin_server":"eu.example.net","ssl":null}`,
		`{"hostname":"b.test","status":"active","custom_origin_server":"EU.example.net","custom_origin_sni":"eu.example.net"}`,
		`{"hostname":"sni.test","status":"active","custom_origin_server":"eu.example.net","custom_origin_sni":"lb.example.net"}`,
		`{"hostname":"host.test","status":"active","custom_origin_server":"eu.example.net","custom_origin_sni":":request_host_header:","ssl":{"wildcard":true}}`,
		`{"hostname":"strict.test","status":"active","custom_origin_sni":"x.test","ssl":{"uploaded_on":"2020-02-06T18:11:23Z","settings":{"min_tls_version":"1.3"}}}`,
		`{"hostname":"odd.test","status":"active","ssl":{"wildcard":"yes"}}`,
	))
	const flags = "--site acme/web --verified --cloudflare"
	before := server.Store.Dump(t)
	foretold := sh.imports(exitPartial, "--dry-run "+flags, page)
	equal(t, server.Store.Dump(t), before)
	got := sh.imports(exitPartial, flags, page)
	equal(t, got.Problems, foretold.Problems)
	equal(t, []transfer.Tally{got.Sites, got.Domains}, []transfer.Tally{{Created: 3}, {Created: 7}})
	contains(t, fmt.Sprint(got.Problems), "7 strict.test false  its custom_origin_sni is left out", `min_tls_version "1.3"`, "an uploaded certificate",
		"8 odd.test true INVALID_ROW ssl.wildcard: it is a JSON string")
	equal(t, got.Warnings, 6) // those three, and one for each site

	siteOf := func(name string) *shinglev1.Site {
		return sh.site("site get " + sh.domain("domain get "+name).GetSite())
	}
	equal(t, siteOf("plain.test").GetName(), "tenants/acme/sites/web")
	for name, sni := range map[string]string{"a.test": "", "b.test": "", "*.host.test": "", "sni.test": "lb.example.net", "host.test": "host.test"} {
		origin := siteOf(name).GetConfig().GetOrigins()["default"]
		equal(t, []string{origin.GetUrl(), origin.GetTls().GetServerName()}, []string{"https://eu.example.net", sni})
	}

	sh.ok("site put " + siteOf("a.test").GetName() + " --origin https://direct.example.net")
	before = server.Store.Dump(t)
	sh.imports(exitPartial, flags, page)
	equal(t, server.Store.Dump(t), before)
}

func TestMetadataOfAnyShapeComesInAndNamesTheTenant(t *testing.T) {
	sh, _ := online(t)
	sh.ok("site put acme/web --shared")
	large := strings.Repeat("x", 4000)
	page := tempFile(t, cloudflarePage(
		`{"hostname":"a.test","status":"active","custom_metadata":{"customerId":"cus_Nffr7","seats":12345678901234567890,"beta":true,"tags":[1, "a"],"note":"a\nb","Team name":"<é>"}}`,
		`{"hostname":"b.test","status":"active","custom_metadata":{"customerId":"cus_nffr7","large":"`+large+`"}}`,
		`{"hostname":"c.test","status":"active","custom_metadata":{"customerId":42,"org":{"id":"globex"}}}`,
		`{"hostname":"d.test","status":"active","custom_metadata":["a"]}`,
	))
	const flags = "--site acme/web --verified --create-tenants --tenant-from customerId --cloudflare"
	got := sh.imports(exitPartial, flags, page)
	equal(t, []transfer.Tally{got.Tenants, got.Domains}, []transfer.Tally{{Created: 3}, {Created: 3}})
	contains(t, fmt.Sprint(got.Problems), "in the key other_metadata", "d.test true INVALID_ROW tenant: its metadata has no customerId")
	equal(t, sh.imports(exitOK, "--tenant acme "+flags, page).Domains, transfer.Tally{Created: 1, Unchanged: 3})

	a := sh.domain("domain get a.test")
	equal(t, a.GetName(), "tenants/cus-nffr7-9202639b0b0c/domains/a.test")
	equal(t, a.GetMetadata(), map[string]string{
		"customerId": "cus_Nffr7", "seats": "12345678901234567890", "beta": "true", "tags": `[1,"a"]`, "other_metadata": `{"Team name":"<é>","note":"a\nb"}`,
	})
	equal(t, sh.tenant("tenant get cus-nffr7-9202639b0b0c").GetMetadata(), map[string]string{"external_id": "cus_Nffr7"})
	equal(t, sh.domain("domain get b.test").GetMetadata()["large"], large)
	equal(t, sh.domain("domain get c.test").GetName(), "tenants/42/domains/c.test")
	equal(t, sh.domain("domain get d.test --tenant acme").GetMetadata(), map[string]string{"custom_metadata": `["a"]`})
	equal(t, strings.Count(sh.ok("domain list --filter", `metadata.customerId = "cus_Nffr7"`), ".test"), 1)

	for _, tt := range []struct{ key, file, want string }{
		{"customerId", "domain;metadata[customerId];verified\ne.test;cus_Nffr7;WAHR", "tenants/cus-nffr7-9202639b0b0c/domains/e.test"},
		{"customerId", "domain,metadata.customerId,verified\nh.test,cus_Nffr7,VRAI", "tenants/cus-nffr7-9202639b0b0c/domains/h.test"},
		{"tenant", "domain,tenant,verified\ni.test,cus_Nffr7,истина", "tenants/cus-nffr7-9202639b0b0c/domains/i.test"},
		{"org.id", `{"domain":"f.test","verified":"Sí","metadata":{"org":{"id":"globex"}}}`, "tenants/globex/domains/f.test"},
		{"Team name", `{"domain":"g.test","verified":"doğru","metadata":{"Team name":"initech"}}`, "tenants/initech/domains/g.test"},
	} {
		sh.piping(tt.file).imports(exitOK, "- --site acme/web --create-tenants --tenant-from", tt.key)
		equal(t, sh.domain("domain get "+tt.want).GetVouched(), true)
	}
}

func TestABadPageOfCloudflaresChangesNothing(t *testing.T) {
	sh, server := online(t)
	files := caddytest.New(t)
	const flags = "import --site acme/web --verified --cloudflare"
	sh.fails(exitUsage, files.Dir+" has no .json files", flags, files.Dir)
	sh.fails(exitUsage, "give --site", "import --cloudflare", files.Dir)

	first, second := filepath.Join(files.Dir, "1.json"), filepath.Join(files.Dir, "2.json")
	files.Write("1.json", `{"result":[{"hostname":"a.test","status":"active"}],"result_info":{"page":1,"total_pages":3,"total_count":3}}`)
	files.Write("2.json", `{"success":false,"errors":[{"code":10000,"message":"Authentication error"}]}`)
	before := server.Store.Dump(t)
	sh.fails(exitUsage, second+": line 1: it is Cloudflare's error 10000", flags, files.Dir)
	equal(t, server.Store.Dump(t), before)

	files.Write("2.json", `{"result":[{"hostname":"a.test","status":"active","custom_metadata":{"a":1}}],"result_info":{"page":2}}`)
	r := sh.run(flags, first, second)
	equal(t, r.code, exitPartial)
	contains(t, r.stderr, "warning: pages are missing: 3;", second+": line 1: a.test: line 1 of "+first+" has it too")
}

func TestADryRunForetellsQuotasAcrossBatches(t *testing.T) {
	sh, _ := online(t)
	var file strings.Builder
	file.WriteString("kind,domain,tenant,site,origin,quota\n" + `tenant,,beta,,,"{""domains"":510,""sites"":3,""origins"":2}"` + "\nsite,,beta,a,https://a.example.net\n")
	for i := range 505 {
		fmt.Fprintf(&file, ",n%d.test,beta,a\n", i)
	}
	// The first two rows use no more of the quota, and the origin of b is one that counts already.
	file.WriteString(",n0.test,beta,a\n,n1.test,beta,a\n")
	for i := range 500 {
		fmt.Fprintf(&file, ",m%d.test,beta,a\n", i)
	}
	file.WriteString("site,,beta,b,https://a.example.net\nsite,,beta,c,https://c.example.net\nsite,,beta,d,https://a.example.net\n")
	path := tempFile(t, file.String())
	foretold := sh.imports(exitPartial, "--verified --dry-run", path)
	equal(t, []transfer.Tally{foretold.Sites, foretold.Domains}, []transfer.Tally{{Created: 3}, {Created: 510, Unchanged: 2}})
	got := sh.imports(exitPartial, "--verified", path)
	equal(t, got.Result, foretold.Result)
	equal(t, len(got.Problems), len(foretold.Problems)) // batches race for the last of a quota
}
