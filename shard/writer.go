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
	// retryWrite is how long the file rests after a write has failed.
	retryWrite = time.Second
	dropBatch  = 8 // partitions
)

// A writer keeps the file up with what is staged, one write at a time and in the
// background. It belongs to the goroutine of Run, which is to read its channels.
//
// A write that fails is tried again for as long as it takes. Meanwhile the open batch takes
// updates until it is full, and the copy then falls behind.
type writer struct {
	disk    *disk
	seen    func() *model.Mark // what goes with every batch
	stamped int64              // the revision of the last commit of the store that has gone with one
	filed   model.PartitionSet // the partitions that the file has, and is to keep
	surplus []model.Partition  // those that it is to lose

	urgent bool             // somebody waits for the open batch
	rested <-chan time.Time // nil unless the file is resting
	ended  chan error       // nil unless a write is under way
	began  time.Time
	failed bool // the last write has, and is to be tried again
	// The write commits a batch, or if that is nil, drops partitions.
	batch    *batch
	dropping []model.Partition
}

// ready reports whether another update may be staged.
func (w *writer) ready() bool {
	return !w.disk.open.full() && (w.ended == nil || time.Since(w.began) < slowWrite)
}

// start starts a write if one is due, and reports whether one is under way.
func (w *writer) start() bool {
	switch open := w.disk.open; {
	case w.ended != nil:
	case w.failed:
		if w.rested == nil {
			w.begin()
		}
	case w.disk.pending() && (w.rested == nil || w.urgent || open.full() || open.snapshots > 0):
		w.noteSeen()
		w.batch, w.dropping, w.urgent = w.disk.seal(), nil, false
		w.begin()
	case len(w.surplus) > 0:
		w.batch, w.dropping = nil, slices.Clone(w.surplus[:min(dropBatch, len(w.surplus))])
		w.surplus = w.surplus[len(w.dropping):]
		w.begin()
	}
	return w.ended != nil
}

func (w *writer) noteSeen() {
	if seen := w.seen(); seen != nil {
		w.disk.noteMessage(seenKey, seen)
		w.stamped = seen.GetWriterRevision()
	}
}

func (w *writer) begin() {
	ended, disk, b, dropping := make(chan error, 1), w.disk, w.batch, w.dropping
	w.ended, w.began = ended, time.Now()
	go func() {
		if b != nil {
			ended <- disk.commit(b)
		} else {
			ended <- disk.drop(dropping)
		}
	}()
}

// fail notes that a write has failed.
func (w *writer) fail() { w.ended, w.failed, w.rested = nil, true, time.After(retryWrite) }

// end notes that a write has succeeded, and returns the partitions that are new to the file,
// and those that have left it.
func (w *writer) end() (fresh []model.Partition, dropped model.PartitionSet) {
	b := w.batch
	w.ended, w.batch, w.failed = nil, nil, false
	if b == nil {
		for _, p := range w.dropping {
			dropped.Add(p)
		}
		return nil, dropped
	}
	w.rested = time.After(min(time.Duration(b.records)*restPerRecord, maxRest))
	for p := range b.deltas {
		if !w.filed.Has(p) {
			w.filed.Add(p)
			fresh = append(fresh, p)
		}
	}
	return fresh, dropped
}
