// Package boltfile opens bbolt databases that are not trusted. bbolt reads through a memory map,
// and checks little, so damage shows as a panic or a SIGBUS. Here each is [ErrDamaged]. To find
// a wrong value takes a checksum, which is for the caller to keep.
package boltfile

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

// ErrDamaged says that the file does not hold what was written to it.
var ErrDamaged = errors.New("the file is damaged")

// Damaged returns an [ErrDamaged] that says how.
func Damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// ErrNoRoom says that a new file could not be given its first pages.
var ErrNoRoom = errors.New("the file cannot be made")

// A File is an open database. Any goroutine may read it, and one may write.
type File struct {
	db        *bolt.DB
	pages     pages
	committed atomic.Int64 // the id of the last transaction that was written
}

// guard returns the error of fn, which touches the memory map, or [ErrDamaged] if it panics.
func guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = Damaged("%v", cause)
		}
	}()
	return fn()
}

// Open opens the file at path. If there is none, it makes one, to which create gives its buckets.
func Open(path string, create func(*bolt.Tx) error) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if err := inspect(path); err != nil {
			return nil, err
		}
	}
	f, err := openBolt(path, false)
	if err == nil {
		if err = f.prepare(create); err != nil {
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
	return f.Read(f.pages.checkAtRest)
}

func openBolt(path string, readOnly bool) (*File, error) {
	f := new(File)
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
	case errors.Is(err, ErrDamaged):
		f.pages.file.Close() // which bbolt has not got to
		return nil, err
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return nil, fmt.Errorf("%w: %w", ErrNoRoom, err)
	case errors.As(err, &refusal):
		return nil, err
	}
	return nil, Damaged("%v", err)
}

// prepare finds the last commit, and gives a new file its buckets.
func (f *File) prepare(create func(*bolt.Tx) error) error {
	err := f.Read(func(tx *bolt.Tx) error {
		f.committed.Store(int64(tx.ID()))
		return nil
	})
	if err != nil || f.committed.Load() > 1 { // bbolt's own two transactions make a file
		return err
	}
	if err := f.Write(create); err != nil {
		return fmt.Errorf("%w: %w", ErrNoRoom, err)
	}
	return nil
}

// Close waits for the transactions that are under way. After damage it may wait for ever, as a
// panic may have left one of bbolt's locks held.
func (f *File) Close() error { return f.db.Close() }

// DB returns the database itself, which has none of the guards.
func (f *File) DB() *bolt.DB { return f.db }

// CheckPages looks at every page. [Open] leaves out the leaves of a large file.
func (f *File) CheckPages() error { return f.Read(f.pages.check) }

// Read calls fn with what was last committed.
func (f *File) Read(fn func(*bolt.Tx) error) error {
	if err := f.pages.checkUsable(); err != nil {
		return err
	}
	committed := f.committed.Load()
	return guard(func() error {
		return f.db.View(func(tx *bolt.Tx) error {
			if int64(tx.ID()) < committed { // bbolt has fallen back on the other meta page
				return Damaged("its last commit is lost")
			}
			return fn(tx)
		})
	})
}

// Write commits what fn does. Any error but [ErrDamaged] is the disk's, and may pass.
func (f *File) Write(fn func(*bolt.Tx) error) error {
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
			return Damaged("its last commit is lost")
		}
		switch err := fn(tx); {
		case errors.Is(err, ErrDamaged):
			return err
		case err != nil: // nothing has gone to the disk yet, so bbolt has met something that cannot be
			return Damaged("%v", err)
		}
		if err := tx.Commit(); err != nil {
			return err
		}
		f.committed.Store(id)
		return nil
	})
}
