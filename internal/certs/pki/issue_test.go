package pki

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestRenewalKeepsTheCAAndTheNames(t *testing.T) {
	dir := issue(t, t.TempDir(), "API.test", "::1", "localhost")
	root, key := read(t, dir, "ca/ca.crt"), read(t, dir, "shard/tls.key")
	must(t, os.Chmod(filepath.Join(dir, "envoy/tls.key"), 0o640))
	names := func() string {
		leaf := load(t, dir, Shard).Identity.current().pair.Leaf
		return fmt.Sprint(leaf.DNSNames, leaf.IPAddresses)
	}

	issue(t, dir)
	if read(t, dir, "envoy/ca.crt") != root || read(t, dir, "shard/tls.key") == key {
		t.Error("want the same root, and a new key")
	}
	if got, want := names(), "[shard.shingle localhost api.test] [127.0.0.1 ::1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for name, want := range map[string]os.FileMode{"ca/ca.key": 0o600, "shard/tls.key": 0o600, "envoy/tls.key": 0o640, "shard/tls.crt": 0o644} {
		info, err := os.Stat(filepath.Join(dir, name))
		must(t, err)
		if info.Mode() != want {
			t.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
		}
	}

	issue(t, dir, "other.test")
	if got, want := names(), "[shard.shingle localhost other.test] [127.0.0.1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// These are the steps in docs/concepts/security.md. At each, a shard that has taken it and a
// router that has not must accept each other.
func TestTheCAIsReplacedWithNoGap(t *testing.T) {
	dir, next := issue(t, t.TempDir()), issue(t, t.TempDir())
	for _, step := range []func(){
		func() { write(t, dir, "ca/ca.crt", read(t, dir, "ca/ca.crt")+read(t, next, "ca/ca.crt")) },
		func() { copyFiles(t, dir, next, "ca/ca.key") },
		func() { copyFiles(t, dir, next, "ca/ca.crt") },
	} {
		behind := t.TempDir()
		must(t, os.CopyFS(behind, os.DirFS(dir)))
		step()
		issue(t, dir)
		must(t, call(t, serve(t, load(t, dir, Shard).Security, Router), load(t, behind, Router).ClientCredentials(Shard)))
	}
	must(t, call(t, serve(t, load(t, dir, Shard).Security, Router), load(t, next, Router).ClientCredentials(Shard)))
}

func TestALeafDoesNotOutliveItsCA(t *testing.T) {
	dir, now := t.TempDir(), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	expiry, err := Issue(dir, Request{Now: now, Lifetime: 1e6 * time.Hour})
	if want := now.AddDate(10, 0, 0); !expiry.Equal(want) || err != nil {
		t.Errorf("got %v, %v; want %v", expiry, err, want)
	}
	_, err = Issue(dir, Request{Now: expiry, Lifetime: time.Hour})
	fails(t, err, "it expired at 2040-01-01T00:00:00Z")
}

func TestIssueNamesWhatIsWrong(t *testing.T) {
	dir := issue(t, t.TempDir())
	refuse := func(want string, lifetime time.Duration, names ...string) {
		t.Helper()
		_, err := Issue(dir, Request{Now: time.Now(), Lifetime: lifetime, APINames: names})
		fails(t, err, want)
	}
	refuse("the lifetime 0s is not positive", 0)
	refuse(`"api.test:7700" is neither a DNS name nor an IP address`, time.Hour, "api.test:7700")
	refuse(`"Envoy.shingle" is the name of a role`, time.Hour, "Envoy.shingle")

	write(t, dir, "ca/ca.key", read(t, dir, "shard/tls.key"))
	refuse("ca.key is not the key of any certificate in ca.crt", time.Hour)
	must(t, os.Remove(filepath.Join(dir, "ca/ca.key")))
	refuse("ca.key: no such file", time.Hour)
	must(t, os.RemoveAll(filepath.Join(dir, "ca")))
	refuse("it is missing, and a new one would not match", time.Hour)
}
