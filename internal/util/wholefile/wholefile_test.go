package wholefile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileChangesWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path, cutShort := filepath.Join(dir, "file"), errors.New("cut short")
	create := func(text string) error {
		d, err := NewDraft(path, 0o600, Content([]byte(text)))
		if err != nil {
			return err
		}
		defer d.Discard()
		return d.Create()
	}
	expect := func(err, wantErr error, want string) {
		t.Helper()
		got, _ := os.ReadFile(path)
		if files, _ := os.ReadDir(dir); !errors.Is(err, wantErr) || string(got) != want || len(files) != 1 {
			t.Errorf("got %q among %d files, and %v; want %q alone, and %v", got, len(files), err, want, wantErr)
		}
	}
	expect(create("first"), nil, "first")
	expect(create("second"), fs.ErrExist, "first")
	expect(Replace(path, 0o600, func(f *os.File) error { return errors.Join(Content([]byte("th"))(f), cutShort) }), cutShort, "first")
	expect(Replace(path, 0o600, Content([]byte("fourth"))), nil, "fourth")
}

func TestAnErrorNamesTheFileAndNotItsDraft(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing", "file")
	if err := Replace(path, 0o600, Content(nil)); err == nil || err.Error() != "write "+path+": no such file or directory" {
		t.Errorf("got %v", err)
	}
}
