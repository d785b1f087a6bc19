package shard

import (
	"sync/atomic"

	bolt "go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/internal/util/boltfile"
)

// A file is the database of a copy, seen as its tables.
type file struct {
	*boltfile.File
	summed atomic.Bool // every value has its checksum, as those of earlier releases have not
}

// openFile opens the file at path, or creates it.
func openFile(path string) (*file, error) {
	opened, err := boltfile.Open(path, createTables)
	if err != nil {
		return nil, err
	}
	f := &file{File: opened}
	err = f.Read(func(tx *bolt.Tx) error {
		f.summed.Store(isSummed(tx))
		return nil
	})
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// view calls fn with the tables as they were last committed.
func (f *file) view(fn func(tables) error) error { return f.Read(withTables(f.summed.Load(), fn)) }

// update is [boltfile.File.Write] for the tables.
func (f *file) update(fn func(tables) error) error {
	return f.Write(func(tx *bolt.Tx) error {
		if !f.summed.Load() {
			if _, err := tx.CreateBucketIfNotExists(sumsBucket); err != nil {
				return err
			}
		}
		return withTables(f.summed.Load(), fn)(tx)
	})
}
