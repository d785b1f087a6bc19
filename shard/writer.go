package shard

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// After a commit the file rests for each record in it. So a lone change is written at
	// once, and those of an import in full batches, which share their syncs and many pages.
	restPerRecord = 2 * time.Millisecond
	maxRest       = time.Second
	// slowWrite is how long updates are still taken while one write goes on. A shard whose
	// disk is stuck must come to say that it does not follow etcd.
	slowWrite = time.Second
	dropBatch = 8 // partitions
)

// A writer keeps the file up with what is staged, one write at a time and in the
// background. It belongs to the goroutine of Run, which is to read its channels.
type writer struct {
	disk    *disk
	filed   model.PartitionSet // the partitions that the file has, and is to keep
	surplus []model.Partition  // those that it is to lose

	urgent bool             // somebody waits for the open batch
	rested <-chan time.Time // nil unless the file is resting
	ended  chan error       // nil unless a write is under way
	began  time.Time
	batch  *batch // what it commits; nil if it drops partitions
}

// ready reports whether another update may be staged.
func (w *writer) ready() bool {
	return !w.disk.open.full() && (w.ended == nil || time.Since(w.began) < slowWrite)
}

// start starts a write if one is due, and reports whether one is under way.
func (w *writer) start() bool {
	switch open := w.disk.open; {
	case w.ended != nil:
	case len(open.deltas) > 0 && (w.rested == nil || w.urgent || open.full() || open.snapshots > 0):
		b := w.disk.seal()
		w.urgent = false
		w.begin(b, func() error { return w.disk.commit(b) })
	case len(w.surplus) > 0:
		some := slices.Clone(w.surplus[:min(dropBatch, len(w.surplus))])
		w.surplus = w.surplus[len(some):]
		w.begin(nil, func() error { return w.disk.drop(some) })
	}
	return w.ended != nil
}

func (w *writer) begin(b *batch, write func() error) {
	ended := make(chan error, 1)
	w.ended, w.began, w.batch = ended, time.Now(), b
	go func() { ended <- write() }()
}

// end notes that a write has succeeded, and returns the partitions that are new to the file.
func (w *writer) end() (fresh []model.Partition) {
	b := w.batch
	if w.ended, w.batch = nil, nil; b == nil {
		return nil
	}
	w.rested = time.After(min(time.Duration(b.records)*restPerRecord, maxRest))
	for p := range b.deltas {
		if !w.filed.Has(p) {
			w.filed.Add(p)
			fresh = append(fresh, p)
		}
	}
	return fresh
}
