package cli

import (
	"os"
	"path/filepath"
	"testing"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestIssuing(t *testing.T) {
	sh, _ := online(t)
	status := func(line string) *shinglev1.Issuing {
		return decode(t, sh.ok("issuing "+line+" -o json"), new(shinglev1.Issuing))
	}
	equal(t, status("pause").GetPaused(), true)
	equal(t, status("resume").GetPaused(), false)
	contains(t, sh.ok("issuing reissue --per-hour 600"), "600 an hour since")
	equal(t, status("status").GetReissue().GetPerHour(), 600)
	equal(t, status("reissue --cancel").GetReissue() == nil, true)
	sh.fails(exitUsage, "give either --per-hour or --cancel", "issuing reissue")
	contains(t, sh.as("acme").run("issuing pause").stderr, "only the operator")

	const importAt = "issuing import-account --directory https://ca.example/directory"
	key, caddy := storetest.Bundle(t, "unused.test").KeyPEM(), t.TempDir()
	contains(t, sh.ok(importAt+" --key", tempFile(t, string(key))), "unconfirmed at https://ca.example/directory, in use")
	sh.fails(exitUsage, "--caddy: "+caddy+" has 0 .key files", importAt+" --caddy", caddy)
	for name, content := range map[string][]byte{"ops.key": key, "ops.json": []byte(`{"status": "valid", "location": "https://ca.example/acct/1"}`)} {
		if err := os.WriteFile(filepath.Join(caddy, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	sh.fails(exitUsage, "--caddy: the account is at ca.example", "issuing import-account --directory https://other.example/directory --caddy", caddy)
	sh.ok(importAt+" --caddy", caddy)
	equal(t, len(status("status").GetAccounts()), 1) // as it is the same key
}

func TestWaitEndsAtOnceForANameThatNoCAIssuesFor(t *testing.T) {
	sh, _ := online(t, func(c *admin.Config) { c.ACME = new(issuing.ACME) })
	r := sh.run("domain add my_shop.example.com --site acme/web --verified --wait --timeout 1h")
	equal(t, r.code, exitUnconfirmed)
	contains(t, r.stderr, "it has an underscore")
}

func TestRevokingSaysWhatItCouldNotDo(t *testing.T) {
	sh, _ := online(t)
	b := storetest.Bundle(t, "shop.example.com")
	sh.ok("domain add shop.example.com --site acme/web --verified --cert", tempFile(t, string(b.ChainPEM())), "--key", tempFile(t, string(b.KeyPEM())))
	sh.fails(exitUsage, "give --domain or --tenant", "issuing revoke")
	sh.fails(exitUsage, "this would revoke every certificate of tenant acme", "issuing revoke --tenant acme")
	sh.fails(exitUsage, `invalid argument "" for "--domain"`, "issuing revoke --tenant acme --yes --domain", "")
	r := sh.run("issuing revoke --tenant acme --yes")
	equal(t, r.code, exitFailure)
	contains(t, r.stdout, "shop.example.com", "ask its issuer")
	contains(t, r.stderr, "1 certificate could not be revoked", "--cutoff 20")
}
