// Package caddytest lays out files as Caddy 2.11 does.
package caddytest

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
)

// The CA of every certificate and account that does not name another issuer.
const (
	Directory = "https://ca.example:8443/acme/directory"
	Issuer    = "ca.example-8443-acme-directory"
)

// AccountURL returns the URL of the account with this address.
func AccountURL(email string) string { return "https://ca.example:8443/acme/account/" + email }

// A Storage is Caddy's data folder.
type Storage struct {
	Dir string
	tb  testing.TB
}

// New returns a storage with no certificates.
func New(tb testing.TB) Storage {
	tb.Helper()
	s := Storage{tb.TempDir(), tb}
	s.Write("instance.uuid", "00000000-0000-4000-8000-000000000000")
	return s
}

// Write stores a file.
func (s Storage) Write(key, content string) {
	s.tb.Helper()
	path := filepath.Join(s.Dir, key)
	s.check(os.MkdirAll(filepath.Dir(path), 0o700))
	s.check(os.WriteFile(path, []byte(content), 0o600))
}

// AddCertificate stores what the account with this address has ordered. With no
// address it notes no CA, as for one of Caddy's own.
func (s Storage) AddCertificate(issuer, email, name string, pair certstest.Pair) {
	s.tb.Helper()
	stem, data := strings.Replace(name, "*", "wildcard_", 1), "null"
	if email != "" {
		data = fmt.Sprintf(`{"url": "https://ca.example:8443/acme/certificate/1", "ca": %q, "account": %q}`, Directory, AccountURL(email))
	}
	key := filepath.Join("certificates", issuer, stem, stem)
	s.Write(key+".crt", pair.ChainPEM)
	s.Write(key+".key", pair.KeyPEM)
	s.Write(key+".json", fmt.Sprintf(`{"sans": [%q], "issuer_data": %s}`, name, data))
}

// AddAccount stores an account, and returns its key.
func (s Storage) AddAccount(email string) string {
	s.tb.Helper()
	user, _, _ := strings.Cut(email, "@")
	key, pem := filepath.Join("acme", Issuer, "users", email, user), certstest.SelfSigned(s.tb, certstest.Spec{}).KeyPEM
	s.Write(key+".key", pem)
	s.Write(key+".json", fmt.Sprintf(`{"status": "valid", "location": %q}`, AccountURL(email)))
	return pem
}

// Export returns the path of an archive, as `caddy storage export` writes it.
func (s Storage) Export() string {
	s.tb.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	s.check(w.AddFS(os.DirFS(s.Dir)))
	s.check(w.Close())
	path := filepath.Join(s.tb.TempDir(), "caddy.tar")
	s.check(os.WriteFile(path, archive.Bytes(), 0o600))
	return path
}

func (s Storage) check(err error) {
	s.tb.Helper()
	if err != nil {
		s.tb.Fatal(err)
	}
}
