package pki

import (
	"crypto/x509"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func read(t *testing.T, dir, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return string(text)
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}

func copyFiles(t *testing.T, to, from string, names ...string) {
	t.Helper()
	for _, name := range names {
		write(t, to, name, read(t, from, name))
	}
}

// reissue gives the shard in dir a certificate that Issue would not.
func reissue(t *testing.T, dir string, change func(*x509.Certificate)) {
	t.Helper()
	ca, err := openAuthority(filepath.Join(dir, caFolder), time.Now())
	must(t, err)
	template := Request{Now: time.Now(), Lifetime: time.Hour}.template(Shard)
	change(template)
	cert, key, err := sign(template, &ca.signer)
	must(t, err)
	write(t, dir, "shard/tls.crt", string(cert))
	write(t, dir, "shard/tls.key", string(key))
}

func TestRenewalUnderANewCAIsPickedUp(t *testing.T) {
	first, second := issue(t, t.TempDir()), issue(t, t.TempDir())
	shard, router := load(t, first, Shard), load(t, first, Router)
	addr, creds := serve(t, shard.Security, Router), router.ClientCredentials(Shard)
	must(t, call(t, addr, creds))

	copyFiles(t, shard.dir, filepath.Join(second, "shard"), RootsFile, CertFile, KeyFile)
	fails(t, call(t, addr, creds), "unknown authority")
	copyFiles(t, router.dir, filepath.Join(second, "router"), RootsFile, CertFile, KeyFile)
	must(t, call(t, addr, creds))
	shard.loggedOnce(t, "loaded renewed TLS files")
}

func TestExpiryFollowsARenewalWithNoHandshake(t *testing.T) {
	dir := issue(t, t.TempDir())
	shard, end := load(t, dir, Shard), time.Now().Add(48*time.Hour).Truncate(time.Second)
	reissue(t, dir, func(c *x509.Certificate) { c.NotAfter = end })
	if got := shard.Identity.Expiry(); !got.Equal(end) {
		t.Errorf("it ends at %v, want %v", got, end)
	}
}

func TestBadFilesStopAStartButNotAProcess(t *testing.T) {
	other := issue(t, t.TempDir())
	altered := func(change func(*x509.Certificate)) func(string) {
		return func(dir string) { reissue(t, dir, change) }
	}
	for cause, spoil := range map[string]func(dir string){
		"tls.key: no such file":              func(dir string) { must(t, os.Remove(filepath.Join(dir, "shard/tls.key"))) },
		"tls.key: tls: private key does not": func(dir string) { copyFiles(t, dir, other, "shard/tls.key") },
		"tls.crt: it holds no certificate":   func(dir string) { write(t, dir, "shard/tls.crt", "") },
		"signed by unknown authority":        func(dir string) { copyFiles(t, dir, other, "shard/ca.crt") },
		"ca.crt: a PEM block is damaged": func(dir string) {
			write(t, dir, "shard/ca.crt", read(t, dir, "ca/ca.crt")+read(t, other, "ca/ca.crt")[:200])
		},
		"has expired":                         altered(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
		"has no role":                         altered(func(c *x509.Certificate) { c.DNSNames = []string{"*.shingle"} }),
		"may have only one role":              altered(func(c *x509.Certificate) { c.DNSNames = append(c.DNSNames, string(Envoy)) }),
		"as a TLS server's: x509: certificat": altered(func(c *x509.Certificate) { c.ExtKeyUsage = Envoy.usages() }),
	} {
		dir := issue(t, t.TempDir())
		shard, creds := load(t, dir, Shard), load(t, dir, Router).ClientCredentials(Shard)
		addr := serve(t, shard.Security, Router)
		spoil(dir)
		_, err := Load(shard.dir, slog.New(slog.DiscardHandler))
		fails(t, err, cause)

		must(t, call(t, addr, creds))
		must(t, call(t, addr, creds))
		shard.loggedOnce(t, cause)

		issue(t, dir, "api.test")
		must(t, call(t, addr, creds))
		shard.loggedOnce(t, "loaded renewed TLS files")
	}
}

func TestARenewalCannotChangeTheRole(t *testing.T) {
	dir := issue(t, t.TempDir())
	shard := load(t, dir, Shard)
	copyFiles(t, shard.dir, filepath.Join(dir, "router"), CertFile, KeyFile)
	must(t, call(t, serve(t, shard.Security, Envoy), load(t, dir, Envoy).ClientCredentials(Shard)))
	shard.loggedOnce(t, "tls.crt is for router.shingle, not shard.shingle")
}

func TestAnExpiredPeerIsRefusedUntilItRenews(t *testing.T) {
	dir := t.TempDir()
	var stale party
	synctest.Test(t, func(t *testing.T) { // whose clock starts in 2000, when the certificate was good
		stale = load(t, issue(t, dir), Shard)
	})
	fresh := issue(t, t.TempDir())
	shard := load(t, fresh, Shard)
	write(t, shard.dir, RootsFile, read(t, shard.dir, RootsFile)+read(t, stale.dir, RootsFile))
	stale.Identity.good.roots.AppendCertsFromPEM([]byte(read(t, shard.dir, RootsFile)))

	fails(t, call(t, serve(t, stale.Security, Shard), shard.ClientCredentials(Shard)), "has expired")
	addr := serve(t, shard.Security, Shard)
	fails(t, call(t, addr, stale.ClientCredentials(Shard)), "Unavailable")
	shard.loggedOnce(t, "has expired")

	copyFiles(t, stale.dir, shard.dir, RootsFile, CertFile, KeyFile)
	must(t, call(t, addr, stale.ClientCredentials(Shard)))
}
