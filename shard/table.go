package shard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"
	bolt "go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/boltfile"
)

// The file's buckets. P is a partition; numbers are big-endian.
var (
	recordsBucket   = []byte("records")   // P, key: the value as etcd has it, secrets sealed
	positionsBucket = []byte("positions") // P: epoch, revision; absent until P is loaded
	metaBucket      = []byte("meta")      // see [formatKey]
	sumsBucket      = []byte("sums")      // the first letter of one of those, and a key in it: a checksum
)

// sumChunk is how many partitions of an earlier release's file get their checksums in one commit.
const sumChunk = 32

// A table is a bucket whose every value has a checksum. Those are in a bucket of their own, and
// so on other pages. A record that is lost leaves its checksum, and is not taken for absent.
type table struct {
	data, sums *bolt.Bucket
	tag        byte
	checked    bool
}

// tables are all that one transaction sees.
type tables struct{ records, positions, meta table }

func withTables(checked bool, fn func(tables) error) func(*bolt.Tx) error {
	return func(tx *bolt.Tx) error {
		sums := tx.Bucket(sumsBucket)
		open := func(name []byte) table { return table{tx.Bucket(name), sums, name[0], checked} }
		t := tables{open(recordsBucket), open(positionsBucket), open(metaBucket)}
		if t.records.data == nil || t.positions.data == nil || t.meta.data == nil || checked && sums == nil {
			return boltfile.Damaged("a bucket is missing")
		}
		return fn(t)
	}
}

func createTables(tx *bolt.Tx) error {
	for _, name := range [][]byte{recordsBucket, positionsBucket, metaBucket, sumsBucket} {
		if _, err := tx.CreateBucket(name); err != nil {
			return err
		}
	}
	return withTables(true, func(t tables) error {
		return errors.Join(t.meta.put(formatKey, []byte(diskFormat)), t.meta.put(summedKey, []byte{1}))
	})(tx)
}

// isSummed reports whether a file says that it has all its checksums, in either of the two places.
func isSummed(tx *bolt.Tx) bool {
	meta := table{data: tx.Bucket(metaBucket), sums: tx.Bucket(sumsBucket), tag: metaBucket[0]}
	return meta.data != nil && meta.data.Get(summedKey) != nil || meta.sums != nil && meta.sums.Get(meta.sumKey(summedKey)) != nil
}

// addSums gives checksums to a file from a release that kept none, all but the note that says so.
func addSums(f *file) error {
	for first := model.Partition(0); first < model.Partitions; first += sumChunk {
		err := f.update(func(t tables) (err error) {
			for p := first; p < first+sumChunk; p++ {
				err = errors.Join(err, t.records.sumAll(partitionKey(p)))
			}
			if first == 0 {
				err = errors.Join(err, t.positions.sumAll(nil), t.meta.sumAll(nil))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (t table) sumAll(prefix []byte) (failure error) {
	err := t.walk(prefix, func(key, value []byte) {
		failure = errors.Join(failure, t.sums.Put(t.sumKey(key), checksum(key, value)))
	})
	return errors.Join(err, failure)
}

func (t table) sumKey(key []byte) []byte { return slices.Concat([]byte{t.tag}, key) }

func checksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint64(nil, xxhash.Sum64(value)^xxhash.Sum64(key))
}

func (t table) check(key, value, sum []byte) error {
	switch {
	case value == nil && sum != nil:
		return boltfile.Damaged("%.300q is lost", key)
	case value != nil && !bytes.Equal(sum, checksum(key, value)):
		return boltfile.Damaged("%.300q fails its checksum", key)
	}
	return nil
}

// get returns the value at key, or nil if there is none.
func (t table) get(key []byte) ([]byte, error) {
	value := t.data.Get(key)
	if !t.checked {
		return value, nil
	}
	return value, t.check(key, value, t.sums.Get(t.sumKey(key)))
}

// checkGap checks the records on either side of a key that was not found. A damaged key misleads
// bbolt's binary search, which then ends beside it, so sound neighbours prove that the key is absent.
func (t table) checkGap(key []byte) error {
	if !t.checked {
		return nil
	}
	cursor := t.data.Cursor()
	next, nextValue := cursor.Seek(key)
	step := cursor.Prev
	if next == nil {
		step = cursor.Last
	}
	previous, previousValue := step()
	check := func(key, value []byte) error {
		if key == nil {
			return nil
		}
		return t.check(key, value, t.sums.Get(t.sumKey(key)))
	}
	return errors.Join(check(next, nextValue), check(previous, previousValue))
}

// put deletes key if value is nil.
func (t table) put(key, value []byte) error {
	switch {
	case len(key) >= bolt.MaxKeySize:
		return nil // no record of ours has such a key, and it must not stop the copy
	case value == nil:
		return errors.Join(t.data.Delete(key), t.sums.Delete(t.sumKey(key)))
	}
	return errors.Join(t.data.Put(key, value), t.sums.Put(t.sumKey(key), checksum(key, value)))
}

// walk calls fn with each key that has a prefix, and its value.
func (t table) walk(prefix []byte, fn func(key, value []byte)) error {
	var (
		sums        *bolt.Cursor
		sumKey, sum []byte
	)
	if t.checked {
		sums = t.sums.Cursor()
		sumKey, sum = sums.Seek(t.sumKey(prefix))
	}
	data := t.data.Cursor()
	for key, value := data.Seek(prefix); key != nil && bytes.HasPrefix(key, prefix); key, value = data.Next() {
		if t.checked {
			if len(sumKey) == 0 || !bytes.Equal(sumKey[1:], key) {
				return boltfile.Damaged("a key is lost or altered, near %.300q", key)
			}
			if err := t.check(key, value, sum); err != nil {
				return err
			}
			sumKey, sum = sums.Next()
		}
		fn(key, value)
	}
	if bytes.HasPrefix(sumKey, t.sumKey(prefix)) {
		return t.check(sumKey[1:], nil, sum)
	}
	return nil
}
