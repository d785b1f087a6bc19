// Package envoytest finds the real Envoy that tests run against.
package envoytest

import (
	"cmp"
	"os"
	"path/filepath"
	"testing"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
)

// packageDir is read before any test can change directory.
var packageDir, _ = os.Getwd()

// Path returns $SHINGLE_ENVOY, or else the repository's bin/envoy, or else
// "envoy" on PATH. Without a suitable one it fails the test. It never skips,
// as a run that passed without Envoy would prove little.
func Path(tb testing.TB) string {
	tb.Helper()
	path, err := envoyproc.Find(cmp.Or(os.Getenv(envoyproc.PathEnv), inRepository()))
	if err != nil {
		tb.Fatalf("this test needs a real Envoy: %v", err)
	}
	return path
}

// inRepository returns the path of bin/envoy beside go.mod, if it is there.
func inRepository() string {
	for dir := packageDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path := filepath.Join(dir, "bin", "envoy"); exists(filepath.Join(dir, "go.mod")) && exists(path) {
			return path
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
