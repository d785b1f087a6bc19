package certfiles

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/cli/certfiles/caddytest"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// issued returns a certificate of 90 days that was issued so many days ago.
func issued(tb testing.TB, name string, days int) certstest.Pair {
	tb.Helper()
	start := time.Now().AddDate(0, 0, -days)
	return certstest.SelfSigned(tb, certstest.Spec{Names: []string{name}, NotBefore: start, NotAfter: start.AddDate(0, 0, 90)})
}

func open(t *testing.T, path string) *Caddy {
	t.Helper()
	c, err := OpenCaddy(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func TestCaddysFolderAndArchiveGiveEachNamesBestCertificate(t *testing.T) {
	s, want := caddytest.New(t), make(map[string]Pair)
	add := func(issuer, name string, days int) Pair {
		p, email := issued(t, name, days), ""
		pair := Pair{Certificate: p.ChainPEM, Key: p.KeyPEM, Untrusted: issuer == "local"}
		if issuer == caddytest.Issuer {
			email, pair.Directory, pair.Account = "ops", caddytest.Directory, caddytest.AccountURL("ops")
		}
		s.AddCertificate(issuer, email, name, p)
		return pair
	}
	long := strings.Repeat("a", 60) + ".example.com" // which a tar header has no room for
	want[long] = add(caddytest.Issuer, long, 1)
	want["*.example.com"] = add(caddytest.Issuer, "*.example.com", 1)
	add(caddytest.Issuer, "newer.example.com", 30)
	want["newer.example.com"] = add("other", "newer.example.com", 2)
	want["trusted.example.com"] = add(caddytest.Issuer, "trusted.example.com", 30)
	add("local", "trusted.example.com", 1)
	add("acme-staging-v02", "trusted.example.com", 1)
	want["local.example.com"] = add("local", "local.example.com", 1)
	add(caddytest.Issuer, "ended.example.com", 100)
	want["ended.example.com"] = Pair{Expired: true}
	s.Write("certificates/local/.DS_Store", "")
	s.Write("certificates/local/keyonly.example.com/keyonly.example.com.key", "")

	for _, path := range []string{s.Dir, s.Export()} {
		c, got := open(t, path), make(map[string]Pair)
		for name, err := range c.Names() {
			if _, again := got[name]; err != nil || again {
				t.Fatalf("%s: %v, or it came twice", name, err)
			}
			got[name], err = c.Find(hostname.MustParse(name))
			if err != nil {
				t.Fatal(err)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", path, diff)
		}
		if p, err := c.Find(hostname.MustParse("absent.example.com")); p != (Pair{}) || err != nil {
			t.Errorf("an absent name has %v, %v", p, err)
		}
	}
}

func TestCaddysAccountIsTheOneThatOrdered(t *testing.T) {
	accounts := func(path string) (found []Account, problem string) {
		for a, err := range open(t, path).Accounts() {
			if err != nil {
				problem = err.Error()
			} else {
				found = append(found, a)
			}
		}
		return found, problem
	}
	s := caddytest.New(t)
	s.AddCertificate(caddytest.Issuer, "", "old.example.com", issued(t, "old.example.com", 1))
	want := []Account{{caddytest.Directory, caddytest.AccountURL("ops@example.com"), s.AddAccount("ops@example.com")}}
	if got, problem := accounts(s.Dir); !slices.Equal(got, want) {
		t.Errorf("a lone account gave %d accounts and %q", len(got), problem)
	}
	s.AddAccount("default")
	if got, problem := accounts(s.Dir); got != nil || !strings.Contains(problem, "it has 2 accounts") {
		t.Errorf("two accounts with no orders gave %d accounts and %q", len(got), problem)
	}
	s.AddCertificate(caddytest.Issuer, "ops@example.com", "new.example.com", issued(t, "new.example.com", 1))
	if got, problem := accounts(s.Export()); !slices.Equal(got, want) {
		t.Errorf("two accounts gave %d accounts and %q", len(got), problem)
	}
}

func TestWhatIsNotCaddysSaysSo(t *testing.T) {
	s := caddytest.New(t)
	s.AddCertificate("local", "", "a.example.com", issued(t, "a.example.com", 1))
	archive, err := os.ReadFile(s.Export())
	if err != nil {
		t.Fatal(err)
	}
	s.Write("cut.tar", string(archive[:len(archive)/2/tarBlock*tarBlock]))
	for path, want := range map[string]string{
		t.TempDir():                           "it has no certificates/",
		filepath.Join(s.Dir, "absent"):        "no such file",
		filepath.Join(s.Dir, "instance.uuid"): "neither a folder nor a plain tar",
		filepath.Join(s.Dir, "cut.tar"):       "cut short",
	} {
		if _, err := OpenCaddy(t.Context(), path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	s.Write("certificates/local/a.example.com/a.example.com.crt", "")
	if _, err := open(t, s.Dir).Find(hostname.MustParse("a.example.com")); err == nil || !strings.Contains(err.Error(), "a.example.com.crt: it is not a certificate") {
		t.Errorf("an empty certificate gave %v", err)
	}
}

func TestFolder(t *testing.T) {
	s := caddytest.New(t)
	for _, tt := range []struct{ name, certificate, key string }{
		{"a.example.com", "a.example.com.crt", "a.example.com.key"},
		{"b.example.com", "b.example.com/fullchain.pem", "b.example.com/privkey.pem"},
		{"*.example.com", "_.example.com.pem", "_.example.com-key.pem"},
	} {
		p := issued(t, tt.name, 1)
		s.Write(tt.certificate, p.ChainPEM)
		s.Write(tt.key, p.KeyPEM)
		if got, err := Folder(s.Dir).Find(hostname.MustParse(tt.name)); got != (Pair{Certificate: p.ChainPEM, Key: p.KeyPEM}) {
			t.Errorf("%s was not found: %v", tt.name, err)
		}
	}
	s.Write("a.example.com.crt", issued(t, "a.example.com", 100).ChainPEM)
	if got, err := Folder(s.Dir).Find(hostname.MustParse("a.example.com")); got != (Pair{Expired: true}) {
		t.Errorf("an expired certificate was not told as that: %v", err)
	}
}

// FuzzArchive checks that every name that an archive lists can be looked up.
func FuzzArchive(f *testing.F) {
	s := caddytest.New(f)
	s.AddAccount("ops")
	s.AddCertificate(caddytest.Issuer, "ops", "*.example.com", issued(f, "*.example.com", 1))
	archive, err := os.ReadFile(s.Export())
	if err != nil {
		f.Fatal(err)
	}
	f.Add(archive)
	f.Add(archive[:len(archive)/2])
	f.Fuzz(func(t *testing.T, archive []byte) {
		path := filepath.Join(t.TempDir(), "archive")
		if err := os.WriteFile(path, archive, 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := OpenCaddy(t.Context(), path)
		if err != nil {
			return
		}
		defer c.Close()
		for text := range c.Names() {
			if name, err := hostname.Parse(text); err == nil && name.String() == text && !strings.HasPrefix(text, caddyStar) {
				if p, err := c.Find(name); p == (Pair{}) && err == nil {
					t.Errorf("%s is listed, and has neither a certificate nor an error", text)
				}
			}
		}
		for a, err := range c.Accounts() {
			if err == nil && (a.Key == "" || a.Directory == "") {
				t.Error("an account lacks its key or directory")
			}
		}
	})
}
