package shard

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// errNotLoaded is for a partition that the copy does not have, or has lost in the middle of a read.
var errNotLoaded = errors.New("the partition is not loaded")

// A disk is the copy: a file, and the batches on their way to it. A partition's records and
// its position reach the file together, so a crash leaves an earlier copy, and a true one.
// One goroutine stages and seals, and any may read.
type disk struct {
	path    string
	keyring *sealing.Keyring
	file    atomic.Pointer[file] // nil until there is room for one

	mu           sync.Mutex
	open, sealed *batch // the second is empty unless it is being committed
}

func newDisk(path string, keyring *sealing.Keyring) *disk {
	return &disk{path: path, keyring: keyring, open: newBatch(), sealed: new(batch)}
}

// load opens the file, and returns what it says of itself. It writes to none that exists.
func (d *disk) load() (s saved, err error) {
	f, err := openFile(d.path)
	if err != nil {
		return saved{}, err
	}
	err = f.view(func(t tables) (err error) {
		s, err = readSaved(t, d.keyring)
		return err
	})
	if err != nil {
		f.Close()
		return saved{}, err
	}
	d.file.Store(f)
	return s, nil
}

func (d *disk) close() error {
	if f := d.file.Load(); f != nil {
		return f.Close()
	}
	return nil
}

// discard gives up the file and all that is staged. The next write makes another.
func (d *disk) discard() {
	if f := d.file.Swap(nil); f != nil {
		go f.Close() // a panic may have left one of its locks held
	}
	_ = os.Remove(d.path) // that write tries again, and says why it cannot
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open, d.sealed = newBatch(), new(batch)
}

// view reads the file. It fails with [errNotLoaded] or [boltfile.ErrDamaged].
func (d *disk) view(fn func(tables) error) error {
	return d.use(func(f *file) error { return f.view(fn) })
}

func (d *disk) checkPages() error {
	return d.use((*file).CheckPages)
}

func (d *disk) use(read func(*file) error) error {
	f := d.file.Load()
	if f == nil {
		return errNotLoaded
	}
	err := read(f)
	if err != nil && f != d.file.Load() {
		return errNotLoaded
	}
	return err
}

// update writes to the file, having first made it or given it checksums, if it needs that.
func (d *disk) update(fn func(tables) error) (err error) {
	f := d.file.Load()
	if f == nil {
		if err := os.Remove(d.path); err != nil && !errors.Is(err, fs.ErrNotExist) { // what a failed try has left
			return err
		}
		f, err = openFile(d.path)
		if err != nil {
			return err
		}
		d.file.Store(f)
	}
	if f.summed.Load() {
		return f.update(fn)
	}
	if err := addSums(f); err != nil {
		return err
	}
	err = f.update(func(t tables) error { return errors.Join(fn(t), t.meta.put(summedKey, []byte{1})) })
	f.summed.Store(err == nil)
	return err
}

// place names the file and its machine. The file is locked, so no other process is there.
func (d *disk) place() string {
	machine, _ := os.Hostname() // without either, it only tells less
	path, _ := filepath.Abs(d.path)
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

func getPosition(t tables, p model.Partition) (position model.Position, err error) {
	value, err := t.positions.get(partitionKey(p))
	if len(value) == 16 {
		position.Epoch = int64(binary.BigEndian.Uint64(value))
		position.Revision = int64(binary.BigEndian.Uint64(value[8:]))
	}
	return position, err
}

func putPosition(t tables, p model.Partition, position model.Position) error {
	value := binary.BigEndian.AppendUint64(nil, uint64(position.Epoch))
	value = binary.BigEndian.AppendUint64(value, uint64(position.Revision))
	return t.positions.put(partitionKey(p), value)
}

// drop deletes partitions, of which nothing is staged.
func (d *disk) drop(partitions []model.Partition) error {
	return d.update(func(t tables) error {
		for _, p := range partitions {
			var keys [][]byte
			err := t.records.walk(partitionKey(p), func(key, _ []byte) { keys = append(keys, key) })
			for _, key := range keys {
				err = errors.Join(err, t.records.put(key, nil))
			}
			if err = errors.Join(err, t.positions.put(partitionKey(p), nil)); err != nil {
				return err
			}
		}
		return nil
	})
}

// get calls fn with the value at key, or nil, and the position of its partition. With no
// file, it does not. The value is good only until fn returns.
func (d *disk) get(key model.Key, fn func([]byte, model.Position)) error {
	if value, position, ok := d.staged(key); ok {
		fn(value, position)
		return nil
	}
	return unlessEmpty(d.view(func(t tables) error {
		value, err := t.records.get(recordKey(key))
		if value == nil && err == nil {
			err = t.records.checkGap(recordKey(key))
		}
		position, positionErr := getPosition(t, key.Partition())
		if err = cmp.Or(err, positionErr); err == nil {
			fn(value, position)
		}
		return err
	}))
}

// scan calls fn with each record in p, in no order. A value is good only until fn returns.
func (d *disk) scan(p model.Partition, fn func(model.Key, []byte)) error {
	staged := d.stagedIn(p) // first, or a batch could pass from here to the file unseen
	for key, value := range staged {
		if value != nil {
			fn(key, value)
		}
	}
	return unlessEmpty(d.view(func(t tables) error {
		return t.records.walk(partitionKey(p), func(at, value []byte) {
			key, _ := model.ParseKey(string(at[2:]))
			if _, ok := staged[key]; !ok {
				fn(key, value)
			}
		})
	}))
}

// unlessEmpty returns the error of a read, unless it is that there is no file to read.
func unlessEmpty(err error) error {
	if errors.Is(err, errNotLoaded) {
		return nil
	}
	return err
}
