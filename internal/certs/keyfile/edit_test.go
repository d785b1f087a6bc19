package keyfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ids(t *testing.T, path string) (ids string) {
	t.Helper()
	keys, err := keyfile.Read(path)
	must(t, err)
	for _, key := range keys {
		ids += keyfile.ID(key)
	}
	return ids
}

func TestEditsLoseNoKeyCommentModeOrLink(t *testing.T) {
	dir := t.TempDir()
	target, path := filepath.Join(dir, "target"), filepath.Join(dir, "key")
	must(t, os.WriteFile(target, []byte("\ufeff# production\r\n "+strings.TrimSpace(string(keyfile.New()))), 0o600))
	must(t, os.Chmod(target, 0o640))
	must(t, os.Symlink(target, path))
	first := ids(t, path)

	second, err := keyfile.Add(path)
	must(t, err)
	if ids(t, target) != first+second {
		t.Errorf("after adding %s to %s, the file has %s", second, first, ids(t, target))
	}
	kept, err := keyfile.Retire(path, first)
	must(t, err)
	if ids(t, target) != second || ids(t, kept) != first {
		t.Errorf("after retiring %s, the file has %s and the other %s", first, ids(t, target), ids(t, kept))
	}
	for id, want := range map[string]string{first: "does not hold", second: "no key"} {
		if _, err := keyfile.Retire(path, id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	text, err := os.ReadFile(target)
	must(t, err)
	info, err := os.Stat(target)
	must(t, err)
	if ids(t, target) != second || !strings.HasPrefix(string(text), "# production") || info.Mode() != 0o640 {
		t.Errorf("the file has lost its key or its comment, or has mode %v", info.Mode())
	}
}
