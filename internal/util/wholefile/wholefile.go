// Package wholefile replaces files so that a reader, or a crash, finds the old or the new.
package wholefile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A Draft is a complete file on disk, beside the path that it is meant for.
type Draft struct{ name, path string }

// NewDraft has fill write a file that is created with mode, less the umask. If that fails
// nothing is left. Otherwise the caller must [Draft.Discard] it in the end.
func NewDraft(path string, mode fs.FileMode, fill func(*os.File) error) (*Draft, error) {
	dir, base := filepath.Split(path)
	d := &Draft{name: dir + "." + base + "." + rand.Text()[:8] + ".partial", path: path}
	file, err := os.OpenFile(d.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return nil, d.failure(err)
	}
	if err = fill(file); err == nil {
		err = d.failure(file.Sync())
	}
	if err = cmp.Or(err, d.failure(file.Close())); err != nil {
		d.Discard()
		return nil, err
	}
	return d, nil
}

// Install puts each draft in the place of whatever has its path, even a symbolic link. Nothing
// waits for the disk between one and the next.
func Install(drafts ...*Draft) error {
	for _, d := range drafts {
		if err := os.Rename(d.name, d.path); err != nil {
			return d.failure(err)
		}
	}
	for _, d := range drafts {
		d.syncName()
	}
	return nil
}

// Create puts the draft in place, or fails with [fs.ErrExist] if something is there.
func (d *Draft) Create() error {
	if err := os.Link(d.name, d.path); err != nil {
		return d.failure(err)
	}
	d.syncName()
	return nil
}

// Discard removes the draft, but not a file that it has become.
func (d *Draft) Discard() { os.Remove(d.name) }

// syncName makes the new name outlast a power cut, on file systems that offer that.
func (d *Draft) syncName() {
	if dir, err := os.Open(filepath.Dir(d.path)); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}

// failure restates an error of package os, or nil, without the draft's own name.
func (d *Draft) failure(err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "write", Path: d.path, Err: cmp.Or(errors.Unwrap(err), err)}
}

// Replace is [NewDraft] and then [Install].
func Replace(path string, mode fs.FileMode, fill func(*os.File) error) error {
	d, err := NewDraft(path, mode, fill)
	if err != nil {
		return err
	}
	defer d.Discard()
	return Install(d)
}

// Content returns a function that fills a file with data.
func Content(data []byte) func(*os.File) error {
	return func(file *os.File) error {
		_, err := file.Write(data)
		return err
	}
}

// Write is [Replace] for a file that an operator looks after. A new file is for its owner
// alone. One that replaces another keeps its mode and, where that is allowed, its owner. A
// symbolic link stays, and its target is replaced.
func Write(path string, fill func(io.Writer) error) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	old, err := os.Stat(path)
	if err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("write %s: it is not a regular file", path)
	}
	return Replace(path, 0o600, func(draft *os.File) error {
		if err := fill(draft); err != nil || old == nil {
			return err
		}
		if owner, ok := old.Sys().(*syscall.Stat_t); ok {
			_ = draft.Chown(int(owner.Uid), int(owner.Gid)) // only root may give a file away
		}
		return draft.Chmod(old.Mode().Perm())
	})
}
