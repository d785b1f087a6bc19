package catalog

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/shingle-proxy/shingle/internal/util/boltfile"
)

// The file's buckets. Every value ends in a checksum.
const (
	digests  = iota // a key of the store: the digest of its record
	names           // see [Row]
	troubles        // see [trouble]
	notes           // markKey: a model.Mark of how far the file is complete, once it is loaded
	bucketCount
)

// markKey has the number of the file's layout. Raise it when a digest or a row changes its meaning:
// a release that finds no mark under its own key loads the file anew.
const markKey = "mark/1"

const sumSize = 4

// errClosed is what a reader gets if the file has been replaced since it was handed out.
var errClosed = bolterrors.ErrDatabaseNotOpen

// A file is the catalog's database, until that is replaced.
type file struct {
	*boltfile.File
	damage atomic.Pointer[error] // what a reader has found, for the writer to act on
}

type buckets [bucketCount]*bolt.Bucket

func createBuckets(tx *bolt.Tx) (err error) {
	for i := range byte(bucketCount) {
		_, failure := tx.CreateBucket([]byte{i})
		err = errors.Join(err, failure)
	}
	return err
}

// bucketsOf, like all that reads the file, panics at damage. Package boltfile makes an error of
// that, as it does of bbolt's own panics.
func bucketsOf(tx *bolt.Tx) (b buckets) {
	for i := range byte(bucketCount) {
		if b[i] = tx.Bucket([]byte{i}); b[i] == nil {
			panic("a bucket is missing")
		}
	}
	return b
}

func checksum(key, value []byte) uint32 { return uint32(xxhash.Sum64(key) ^ xxhash.Sum64(value)) }

// checked returns a stored value less its checksum.
func checked(key, stored []byte) []byte {
	n := len(stored) - sumSize
	if n < 0 || binary.BigEndian.Uint32(stored[n:]) != checksum(key, stored[:n]) {
		panic("a value fails its checksum")
	}
	return stored[:n:n]
}

// seek returns the first key from a given one on, and its value. A damaged key misleads bbolt's
// binary search, which then ends beside it, so whatever it ends on is checked.
func seek(c *bolt.Cursor, from []byte) (key, value []byte) {
	if key, value = c.Seek(from); key == nil {
		return nil, nil
	}
	return key, checked(key, value)
}

// get returns the value at a key, or nil if there is none.
func get(c *bolt.Cursor, key string) []byte {
	if found, value := seek(c, []byte(key)); string(found) == key {
		return value
	}
	return nil
}

// A cell is a key of a bucket, and its value.
type cell struct {
	bucket int
	key    string
	value  []byte
}

// edits are the new values of keys, by bucket. A nil value deletes its key.
type edits [bucketCount]map[string][]byte

// replace has the cells of a record give way to others. One that is the same in both is left alone.
// A row passes from a claim to its serving record, so a value that is set wins over a deletion.
func (e *edits) replace(old, next []cell) {
	for _, c := range old {
		_, set := e[c.bucket][c.key]
		if !set && !slices.ContainsFunc(next, c.samePlace) {
			e.set(cell{bucket: c.bucket, key: c.key})
		}
	}
	for _, c := range next {
		if i := slices.IndexFunc(old, c.samePlace); i < 0 || !bytes.Equal(old[i].value, c.value) {
			e.set(c)
		}
	}
}

func (c cell) samePlace(other cell) bool { return c.bucket == other.bucket && c.key == other.key }

func (e *edits) set(c cell) {
	if e[c.bucket] == nil {
		e[c.bucket] = make(map[string][]byte)
	}
	e[c.bucket][c.key] = c.value
}

// apply goes in the order of the keys. bbolt splits no page before the commit, so each key that
// came out of order would move all those after it.
func (e *edits) apply(b buckets) error {
	for i, values := range e {
		for _, text := range slices.Sorted(maps.Keys(values)) {
			var err error
			if key, value := []byte(text), values[text]; value == nil {
				err = b[i].Delete(key)
			} else {
				err = b[i].Put(key, binary.BigEndian.AppendUint32(slices.Clip(value), checksum(key, value)))
			}
			if err != nil {
				return boltfile.Damaged("%v", err)
			}
		}
	}
	return nil
}
