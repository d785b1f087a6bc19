package envoyproc_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
)

// fakeEnvoy returns the path of a shell script named "envoy".
func fakeEnvoy(t *testing.T, script string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "envoy")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func fakeVersion(t *testing.T, version string) string {
	t.Helper()
	return fakeEnvoy(t, "echo 'envoy  version: b2d89e0a/"+version+"/Clean/RELEASE/BoringSSL'")
}

func TestFindOrder(t *testing.T) {
	given, inEnv, onPath := fakeVersion(t, "1.40.0"), fakeVersion(t, "1.100.0-dev"), fakeVersion(t, "2.0.0")
	t.Setenv("PATH", filepath.Dir(onPath))
	for _, tt := range []struct{ arg, env, want string }{
		{given, inEnv, given},
		{"", inEnv, inEnv},
		{"", "", onPath},
	} {
		t.Setenv(envoyproc.PathEnv, tt.env)
		if got, err := envoyproc.Find(tt.arg); got != tt.want || err != nil {
			t.Errorf("Find(%q) with $%s=%q: got %q, %v; want %q", tt.arg, envoyproc.PathEnv, tt.env, got, err, tt.want)
		}
	}
}

func TestFindRefuses(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv(envoyproc.PathEnv, "")
	for _, tt := range []struct{ name, path, want string }{
		{"nowhere", "", "found no envoy"},
		{"missing", filepath.Join(t.TempDir(), "envoy"), "no such file"},
		{"directory", t.TempDir(), "is a directory"},
		{"old", fakeVersion(t, "1.39.3"), "is Envoy 1.39.3, but Shingle needs 1.40 or later: older ones fail"},
		{"old with one digit", fakeVersion(t, "1.9.0"), "is Envoy 1.9.0"},
		{"another program", fakeEnvoy(t, "echo Laravel Envoy 2.10"), `printed "Laravel Envoy 2.10"`},
		{"broken", fakeEnvoy(t, "echo no libc >&2; exit 127"), `(exit status 127) and printed "no libc"`},
	} {
		_, err := envoyproc.Find(tt.path)
		if err == nil || !strings.Contains(err.Error(), tt.want) || !strings.Contains(err.Error(), "make bin/envoy") {
			t.Errorf("%s: got %v; want %q and how to get Envoy", tt.name, err, tt.want)
		}
	}
}
