package shard

import bolt "go.etcd.io/bbolt"

// HoldWrites keeps anything from being committed to the file until release is called.
func (s *Shard) HoldWrites() (release func() error, err error) {
	tx, err := s.disk.db.Begin(true)
	if err != nil {
		return nil, err
	}
	return tx.Rollback, nil
}

// CopyFile writes to path what a crash would leave of the file.
func (s *Shard) CopyFile(path string) error {
	return s.disk.db.View(func(tx *bolt.Tx) error { return tx.CopyFile(path, 0o600) })
}
