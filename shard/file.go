package shard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// Mapping far more than the file needs costs only address space, and spares
	// readers the stall of a remap as it grows.
	mapSize = 16 << 30
	// smallFile is the size up to which every page is looked at before the file is used.
	smallFile = 256 << 20
)

// errDamaged says that the file does not hold what was written to it.
var errDamaged = errors.New("the file is damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errDamaged, fmt.Sprintf(format, args...))
}

// errNoRoom says that a new file could not be given its first pages.
var errNoRoom = errors.New("the file cannot be made")

// A file is a bbolt database that is not trusted. bbolt reads through a memory map, and checks
// little, so damage shows as a panic, a SIGBUS or a wrong value. Here each is [errDamaged].
// Any goroutine may read it, and one may write.
type file struct {
	db        *bolt.DB
	pages     pages
	committed atomic.Int64 // the id of the last transaction that was written
	summed    atomic.Bool  // every value has its checksum, as those of earlier releases have not
}

// guard returns the error of fn, which touches the memory map, or [errDamaged] if it panics.
func guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged("%v", cause)
		}
	}()
	return fn()
}

// openFile opens the file at path, or creates it.
func openFile(path string) (*file, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if err := inspect(path); err != nil {
			return nil, err
		}
	}
	f, err := openBolt(path, false)
	if err == nil {
		if err = f.prepare(); err != nil {
			f.db.Close()
		}
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// inspect checks the pages that bbolt relies on as it opens a file for writing.
func inspect(path string) error {
	f, err := openBolt(path, true)
	if err != nil {
		return err
	}
	defer f.db.Close()
	return f.read(f.pages.checkAtRest)
}

func openBolt(path string, readOnly bool) (*file, error) {
	f := new(file)
	err := guard(func() (err error) {
		f.db, err = bolt.Open(path, 0o600, &bolt.Options{
			ReadOnly:        readOnly,
			Timeout:         time.Second,
			InitialMmapSize: mapSize,
			FreelistType:    bolt.FreelistMapType,
			NoStatistics:    true,
			OpenFile: func(name string, flag int, mode fs.FileMode) (*os.File, error) {
				opened, err := os.OpenFile(name, flag, mode)
				if f.pages.file == nil { // the first is the database
					f.pages.file = opened
				}
				return opened, err
			},
		})
		return err
	})
	var refusal syscall.Errno
	switch {
	case err == nil:
		f.pages.size = int64(f.db.Info().PageSize)
		return f, nil
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errors.New("another process is using it")
	case errors.Is(err, errDamaged):
		f.pages.file.Close() // which bbolt has not got to
		return nil, err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return nil, fmt.Errorf("%w: %w", errNoRoom, err)
	case errors.As(err, &refusal):
		return nil, err
	}
	return nil, damaged("%v", err)
}

// prepare gives a new file its buckets, and finds out whether another has checksums.
func (f *file) prepare() error {
	err := f.read(func(tx *bolt.Tx) error {
		f.committed.Store(int64(tx.ID()))
		f.summed.Store(isSummed(tx))
		return nil
	})
	if err != nil || f.committed.Load() > 1 { // bbolt's own two transactions make a file
		return err
	}
	f.summed.Store(true)
	if err := f.write(createTables); err != nil {
		return fmt.Errorf("%w: %w", errNoRoom, err)
	}
	return nil
}

func (f *file) read(fn func(*bolt.Tx) error) error {
	if err := f.pages.checkUsable(); err != nil {
		return err
	}
	committed := f.committed.Load()
	return guard(func() error {
		return f.db.View(func(tx *bolt.Tx) error {
			if int64(tx.ID()) < committed { // bbolt has fallen back on the other meta page
				return damaged("its last commit is lost")
			}
			return fn(tx)
		})
	})
}

// write commits what fn does. Any error but [errDamaged] is the disk's, and may pass.
func (f *file) write(fn func(*bolt.Tx) error) error {
	if err := f.pages.checkUsable(); err != nil {
		return err
	}
	return guard(func() error {
		tx, err := f.db.Begin(true)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // It fails only once Commit has ended the transaction.
		id := int64(tx.ID())
		if id <= f.committed.Load() {
			return damaged("its last commit is lost")
		}
		switch err := fn(tx); {
		case errors.Is(err, errDamaged):
			return err
		case err != nil: // nothing has gone to the disk yet, so bbolt has met something that cannot be
			return damaged("%v", err)
		}
		if err := tx.Commit(); err != nil {
			return err
		}
		f.committed.Store(id)
		return nil
	})
}

// view calls fn with the tables as they were last committed.
func (f *file) view(fn func(tables) error) error { return f.read(withTables(f.summed.Load(), fn)) }

// update is [file.write] for the tables.
func (f *file) update(fn func(tables) error) error {
	return f.write(func(tx *bolt.Tx) error {
		if !f.summed.Load() {
			if _, err := tx.CreateBucketIfNotExists(sumsBucket); err != nil {
				return err
			}
		}
		return withTables(f.summed.Load(), fn)(tx)
	})
}
