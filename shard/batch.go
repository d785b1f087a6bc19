package shard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/watch"
)

// A batch is full at any of these. Records fall all over the file, so that each costs its
// commit several pages of memory, however small it is.
const (
	maxBatchBytes     = 2 << 20
	maxBatchRecords   = 1024
	maxBatchSnapshots = 64
)

// A batch is updates that go to the file in one transaction. Until they have, readers find
// them here, so no answer waits for the disk.
type batch struct {
	store                     uint64 // its uid, or 0 if there is only progress
	deltas                    map[model.Partition]*delta
	notes                     map[string][]byte // for the meta bucket
	bytes, records, snapshots int
	committed                 chan struct{}
}

// A delta brings a partition to a position.
type delta struct {
	position model.Position
	values   map[model.Key][]byte // nil for a record that is deleted
}

func newBatch() *batch {
	return &batch{deltas: make(map[model.Partition]*delta), notes: make(map[string][]byte), committed: make(chan struct{})}
}

func (b *batch) full() bool {
	return b.bytes >= maxBatchBytes || b.records >= maxBatchRecords || b.snapshots >= maxBatchSnapshots
}

func (b *batch) add(p model.Partition, position model.Position, entries []watch.Entry) {
	if b.deltas[p] == nil {
		b.deltas[p] = &delta{values: make(map[model.Key][]byte, len(entries))}
	}
	b.deltas[p].position = position
	for _, entry := range entries {
		b.deltas[p].values[entry.Key] = entry.Value
		b.bytes += len(entry.Value)
	}
	b.records += len(entries)
}

// staged returns the newest value of key that the file may lack, if there is one.
func (d *disk) staged(key model.Key) (value []byte, position model.Position, ok bool) {
	p := key.Partition()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range [...]*batch{d.open, d.sealed} {
		if delta := b.deltas[p]; delta != nil {
			if value, ok := delta.values[key]; ok {
				return value, delta.position, true
			}
		}
	}
	return nil, model.Position{}, false
}

// stagedIn returns all such values of a partition.
func (d *disk) stagedIn(p model.Partition) map[model.Key][]byte {
	values := make(map[model.Key][]byte)
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range [...]*batch{d.sealed, d.open} {
		if delta := b.deltas[p]; delta != nil {
			maps.Copy(values, delta.values)
		}
	}
	return values
}

// pending reports whether the open batch has anything to write.
func (d *disk) pending() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.open.deltas)+len(d.open.notes) > 0
}

// uncommitted returns a channel that is closed once the file has every record that has been
// staged so far, or nil if it has them now.
func (d *disk) uncommitted() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, b := range [...]*batch{d.open, d.sealed} {
		if b.records > 0 {
			return b.committed
		}
	}
	return nil
}

// stage adds changes or a snapshot to the open batch, and returns the keys whose values
// changed. A value that is not readable replaces none that is there.
func (d *disk) stage(update watch.Update, readable func(watch.Entry) bool) (changed []model.Key, err error) {
	var taken []watch.Entry
	if update.Kind == watch.Snapshot {
		taken, err = d.difference(update, readable)
	} else {
		taken, err = d.usable(update.Entries, readable)
	}
	if err != nil {
		return nil, err
	}
	for _, entry := range taken {
		changed = append(changed, entry.Key)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	d.open.store = update.Store
	d.open.add(update.Partition, update.Position, taken)
	if update.Kind == watch.Snapshot {
		d.open.snapshots++
	}
	return changed, nil
}

// stageProgress adds positions that have moved on with no change to the records.
func (d *disk) stageProgress(positions map[model.Partition]model.Position) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for p, position := range positions {
		d.open.add(p, position, nil)
	}
}

// usable returns those of a run of changes that are to be made.
func (d *disk) usable(changes []watch.Entry, readable func(watch.Entry) bool) (taken []watch.Entry, err error) {
	for _, entry := range changes {
		var stands bool
		if !readable(entry) {
			stands, err = d.hasAfter(taken, entry.Key)
			if err != nil {
				return nil, err
			}
		}
		if !stands {
			taken = append(taken, entry)
		}
	}
	return taken, nil
}

// hasAfter reports whether the copy will have a record once some changes are staged.
func (d *disk) hasAfter(changes []watch.Entry, key model.Key) (has bool, err error) {
	for _, entry := range slices.Backward(changes) {
		if entry.Key == key {
			return entry.Value != nil, nil
		}
	}
	err = d.get(key, func(value []byte, _ model.Position) { has = value != nil })
	return has, err
}

// difference returns the changes that turn the copy of a partition into its snapshot.
func (d *disk) difference(snapshot watch.Update, readable func(watch.Entry) bool) (changes []watch.Entry, err error) {
	lacking := make(map[model.Key][]byte, len(snapshot.Entries))
	for _, entry := range snapshot.Entries {
		lacking[entry.Key] = entry.Value
	}
	err = d.scan(snapshot.Partition, func(key model.Key, held []byte) {
		if value, ok := lacking[key]; !ok {
			changes = append(changes, watch.Entry{Key: key})
		} else if bytes.Equal(value, held) || !readable(watch.Entry{Key: key, Value: value}) {
			delete(lacking, key)
		}
	})
	for key, value := range lacking {
		changes = append(changes, watch.Entry{Key: key, Value: value})
	}
	return changes, err
}

// seal returns the open batch, which is to be committed before the next is sealed, and
// opens another.
func (d *disk) seal() *batch {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.open, d.sealed = newBatch(), d.open
	return d.sealed
}

// commit writes the batch that was sealed.
func (d *disk) commit(b *batch) error {
	err := d.update(func(t tables) error {
		if b.snapshots > 0 { // a load would otherwise leave every page half empty
			t.records.data.FillPercent, t.records.sums.FillPercent = 1, 1
		}
		for p, delta := range b.deltas {
			for _, key := range slices.SortedFunc(maps.Keys(delta.values), compareKeys) {
				if err := t.records.put(recordKey(key), delta.values[key]); err != nil {
					return err
				}
			}
			if err := putPosition(t, p, delta.position); err != nil {
				return err
			}
		}
		for key, value := range b.notes {
			if err := t.meta.put([]byte(key), value); err != nil {
				return err
			}
		}
		if b.store == 0 {
			return nil
		}
		return errors.Join(t.meta.put(storeKey, binary.BigEndian.AppendUint64(nil, b.store)), noteFirstKey(t.meta, d.keyring))
	})
	if err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sealed = new(batch)
	close(b.committed)
	return nil
}
