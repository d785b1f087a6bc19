package shard

import (
	bolt "go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/internal/model/link"
)

// HoldWrites keeps anything from being committed to the file until release is called.
func (s *Shard) HoldWrites() (release func() error, err error) {
	tx, err := s.disk.file.Load().DB().Begin(true)
	if err != nil {
		return nil, err
	}
	return tx.Rollback, nil
}

// CopyFile writes to path what a crash would leave of the file.
func (s *Shard) CopyFile(path string) error {
	return s.disk.file.Load().DB().View(func(tx *bolt.Tx) error { return tx.CopyFile(path, 0o600) })
}

// LimitFile makes writes fail, as on a full disk, if they need the file to be larger than it is.
// With full false it lifts the limit.
func (s *Shard) LimitFile(full bool) error {
	db := s.disk.file.Load().DB()
	tx, err := db.Begin(true) // for its lock
	if err != nil {
		return err
	}
	db.MaxSize = 0
	if full {
		db.MaxSize = int(tx.Size())
	}
	return tx.Rollback()
}

// Status returns what routers are told.
func (s *Shard) Status() *link.Status { return s.describe(s.status()) }

// Changed returns a channel that is closed when that changes.
func (s *Shard) Changed() <-chan struct{} { return s.status().changed }
