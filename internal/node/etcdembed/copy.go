package etcdembed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// CopyTo fills an empty directory with the member's data as it is now, so that another
// can start from there. It is for tests, which take it for a backup.
func (e *Etcd) CopyTo(dir string) error {
	// The log is copied last, as it may be ahead of the database but not behind.
	err := e.copyDatabase(filepath.Join(dir, "member", "snap"))
	if err == nil {
		err = os.CopyFS(filepath.Join(dir, "member", "wal"), os.DirFS(e.etcd.Server.Cfg.WALDir()))
	}
	if err != nil {
		return fmt.Errorf("copy etcd to %s: %w", dir, err)
	}
	return nil
}

func (e *Etcd) copyDatabase(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, "db"))
	if err != nil {
		return err
	}
	snapshot := e.etcd.Server.Backend().Snapshot()
	_, err = snapshot.WriteTo(file)
	return errors.Join(err, snapshot.Close(), file.Close())
}
