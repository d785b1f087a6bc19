package pki

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/shingle-proxy/shingle/internal/util/wholefile"
)

type file struct {
	name string
	data []byte
	mode fs.FileMode // unless it replaces a file, whose mode it keeps
}

// replace writes every file before it renames the first into place, so that a full disk
// changes nothing, and a key is without its certificate only between two renames.
func replace(dir string, list ...file) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	drafts := make([]*wholefile.Draft, len(list))
	for i, f := range list {
		path := filepath.Join(dir, f.name)
		if old, err := os.Stat(path); err == nil {
			f.mode = old.Mode().Perm()
		}
		draft, err := wholefile.NewDraft(path, 0o600, func(file *os.File) error {
			_, err := file.Write(f.data)
			return errors.Join(err, file.Chmod(f.mode))
		})
		if err != nil {
			return err
		}
		defer draft.Discard()
		drafts[i] = draft
	}
	return wholefile.Install(drafts...)
}
