package pki

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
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
	drafts := make([]string, len(list))
	for i, f := range list {
		if old, err := os.Stat(filepath.Join(dir, f.name)); err == nil {
			f.mode = old.Mode().Perm()
		}
		draft, err := os.CreateTemp(dir, "."+f.name+"-*")
		if err != nil {
			return err
		}
		drafts[i] = draft.Name()
		defer os.Remove(draft.Name())
		_, err = draft.Write(f.data)
		if err := errors.Join(err, draft.Chmod(f.mode), draft.Sync(), draft.Close()); err != nil {
			return err
		}
	}
	for i, f := range list {
		if err := os.Rename(drafts[i], filepath.Join(dir, f.name)); err != nil {
			return err
		}
	}
	return nil
}
