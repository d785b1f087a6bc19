// Package wholefile replaces files so that a reader, or a crash, finds the old or the new.
package wholefile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Write has fill write a draft beside path, and only if that succeeds puts it in place. A new
// file is for its owner alone. One that replaces another keeps its mode and, where that is
// allowed, its owner. A symbolic link stays, and its target is replaced.
func Write(path string, fill func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("write %s: it is not a regular file", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := fill(draft); err != nil {
		return err
	}
	if err = errors.Join(inherit(draft, old), draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	SyncName(path)
	return nil
}

func inherit(draft *os.File, old fs.FileInfo) error {
	if old == nil {
		return nil
	}
	if owner, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = draft.Chown(int(owner.Uid), int(owner.Gid)) // only root may give a file away
	}
	return draft.Chmod(old.Mode().Perm())
}

// SyncName makes a new name outlast a power cut, on file systems that offer that.
func SyncName(path string) {
	if dir, err := os.Open(filepath.Dir(path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}
