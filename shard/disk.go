package shard

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// The file's buckets. P is a partition; numbers are big-endian.
var (
	recordsBucket   = []byte("records")   // P, key: the value as etcd has it, secrets sealed
	positionsBucket = []byte("positions") // P: epoch, revision; absent until P is loaded
	metaBucket      = []byte("meta")

	formatKey = []byte("format") // diskFormat
	storeKey  = []byte("store")  // the store's uid
	rosterKey = []byte("roster") // the last one seen
	keyKey    = []byte("key")    // the ids of the key-encryption keys that the records need
)

const (
	diskFormat = "1"
	// Mapping far more than the file needs costs only address space, and spares
	// readers the stall of a remap as it grows.
	mapSize = min(16<<30, math.MaxInt/4)
)

// A disk is the copy: a file, and the batches on their way to it. A partition's records and
// its position reach the file together, so a crash leaves an earlier copy, and a true one.
// One goroutine stages and seals, and any may read.
type disk struct {
	db      *bolt.DB
	keyring *store.Keyring

	mu           sync.Mutex
	open, sealed *batch // the second is empty unless it is being committed
}

func openDisk(path string, keyring *store.Keyring) (*disk, error) {
	db, err := bolt.Open(path, 0o600, &bolt.Options{
		Timeout:         time.Second,
		InitialMmapSize: mapSize,
		FreelistType:    bolt.FreelistMapType,
		NoStatistics:    true,
	})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, errors.New("another process is using it")
	case errors.Is(err, bolterrors.ErrInvalid), errors.Is(err, bolterrors.ErrChecksum):
		return nil, fmt.Errorf("it is damaged (%w); remove it, and the shard reloads from etcd", err)
	case err != nil:
		return nil, err
	}
	err = db.Update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{recordsBucket, positionsBucket, metaBucket} {
			if _, err := tx.CreateBucketIfNotExists(name); err != nil {
				return err
			}
		}
		meta := tx.Bucket(metaBucket)
		if format := meta.Get(formatKey); format != nil && string(format) != diskFormat {
			return fmt.Errorf("it has format %q, from a later release; remove it, and the shard reloads from etcd", format)
		}
		if err := checkKeys(meta, keyring); err != nil {
			return err
		}
		return meta.Put(formatKey, []byte(diskFormat))
	})
	if err != nil {
		db.Close()
		return nil, err
	}
	return &disk{db: db, keyring: keyring, open: newBatch(), sealed: new(batch)}, nil
}

func (d *disk) close() error { return d.db.Close() }

// place names the file and its machine. The file is locked, so no other process is there.
func (d *disk) place() string {
	machine, _ := os.Hostname() // without either, it only tells less
	path, _ := filepath.Abs(d.db.Path())
	return machine + ":" + path
}

func partitionKey(p model.Partition) []byte {
	return binary.BigEndian.AppendUint16(make([]byte, 0, 64), uint16(p))
}

func recordKey(key model.Key) []byte {
	return append(partitionKey(key.Partition()), key.String()...)
}

func compareKeys(a, b model.Key) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID))
}

func getPosition(tx *bolt.Tx, p model.Partition) (position model.Position) {
	if value := tx.Bucket(positionsBucket).Get(partitionKey(p)); len(value) == 16 {
		position.Epoch = int64(binary.BigEndian.Uint64(value))
		position.Revision = int64(binary.BigEndian.Uint64(value[8:]))
	}
	return position
}

func putPosition(tx *bolt.Tx, p model.Partition, position model.Position) error {
	value := binary.BigEndian.AppendUint64(nil, uint64(position.Epoch))
	value = binary.BigEndian.AppendUint64(value, uint64(position.Revision))
	return tx.Bucket(positionsBucket).Put(partitionKey(p), value)
}

// checkpoint returns the positions of the partitions that are loaded.
func (d *disk) checkpoint() (store.Checkpoint, error) {
	c := store.Checkpoint{Positions: make(map[model.Partition]model.Position)}
	err := d.db.View(func(tx *bolt.Tx) error {
		if uid := tx.Bucket(metaBucket).Get(storeKey); len(uid) == 8 {
			c.Store = binary.BigEndian.Uint64(uid)
		}
		for p := range model.Partition(model.Partitions) {
			if position := getPosition(tx, p); position != (model.Position{}) {
				c.Positions[p] = position
			}
		}
		return nil
	})
	return c, err
}

// drop deletes partitions, of which nothing is staged.
func (d *disk) drop(partitions []model.Partition) error {
	return d.db.Update(func(tx *bolt.Tx) error {
		for _, p := range partitions {
			var keys []model.Key
			walk(tx, p, func(key model.Key, _ []byte) { keys = append(keys, key) })
			for _, key := range keys {
				if err := write(tx.Bucket(recordsBucket), key, nil); err != nil {
					return err
				}
			}
			if err := tx.Bucket(positionsBucket).Delete(partitionKey(p)); err != nil {
				return err
			}
		}
		return nil
	})
}

// roster returns the roster that was last saved, or nil.
func (d *disk) roster() (roster *model.Roster, err error) {
	err = d.db.View(func(tx *bolt.Tx) error {
		value := tx.Bucket(metaBucket).Get(rosterKey)
		if value == nil {
			return nil
		}
		roster = new(model.Roster)
		return proto.Unmarshal(value, roster)
	})
	return roster, err
}

func (d *disk) saveRoster(roster *model.Roster) error {
	value, err := proto.Marshal(roster)
	if err != nil {
		return err
	}
	return d.db.Update(func(tx *bolt.Tx) error { return tx.Bucket(metaBucket).Put(rosterKey, value) })
}

// get calls fn with the value at key, or nil, and the position of its partition.
// The value is good only until fn returns.
func (d *disk) get(key model.Key, fn func([]byte, model.Position) error) error {
	if value, position, ok := d.staged(key); ok {
		return fn(value, position)
	}
	return d.db.View(func(tx *bolt.Tx) error {
		return fn(tx.Bucket(recordsBucket).Get(recordKey(key)), getPosition(tx, key.Partition()))
	})
}

// scan calls fn with each record in p, in no order. A value is good only until fn returns.
func (d *disk) scan(p model.Partition, fn func(model.Key, []byte)) error {
	staged := d.stagedIn(p) // first, or a batch could pass from here to the file unseen
	for key, value := range staged {
		if value != nil {
			fn(key, value)
		}
	}
	return d.db.View(func(tx *bolt.Tx) error {
		walk(tx, p, func(key model.Key, value []byte) {
			if _, ok := staged[key]; !ok {
				fn(key, value)
			}
		})
		return nil
	})
}

func walk(tx *bolt.Tx, p model.Partition, fn func(model.Key, []byte)) {
	prefix := partitionKey(p)
	cursor := tx.Bucket(recordsBucket).Cursor()
	for k, v := cursor.Seek(prefix); bytes.HasPrefix(k, prefix); k, v = cursor.Next() {
		key, _ := model.ParseKey(string(k[2:]))
		fn(key, v)
	}
}

func write(records *bolt.Bucket, key model.Key, value []byte) error {
	switch at := recordKey(key); {
	case len(at) > bolt.MaxKeySize:
		return nil // no record of ours has such a key, and it must not stop the copy
	case value == nil:
		return records.Delete(at)
	default:
		return records.Put(at, value)
	}
}
