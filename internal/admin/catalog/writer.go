package catalog

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/boltfile"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/watch"
)

const (
	// maxChanges and maxLoaded are how many records fill a commit. Changes fall all over the
	// file, so each costs pages of memory, while those of a load are side by side.
	maxChanges, maxLoaded = 512, 4096
	// loadedFill is how full a load leaves its pages, which bbolt would leave half empty.
	loadedFill = 0.9
	// Progress alone is saved this often, so that a restart finds the history that it needs.
	saveInterval = 30 * time.Second
)

// A writer is the state of [Catalog.Run], and the [watch.Mirror] that it feeds.
type writer struct {
	catalog *Catalog
	file    *file // nil until it has been opened

	staged   map[string]entry // by key of the store; what the file does not have yet
	reached  *model.Mark      // how far the file is complete; nil until it is loaded
	saved    time.Time        // when the file last noted that
	caughtUp bool             // the latest attempt to follow etcd has got that far
}

// follow is one attempt to keep the file current, and says why it ended.
func (w *writer) follow(ctx context.Context) error {
	w.staged, w.caughtUp = make(map[string]entry), false
	err := w.open()
	if err == nil {
		err = watch.Reflect(ctx, w.catalog.store, w, w.reached, w.catalog.hurry)
	}
	if errors.Is(err, boltfile.ErrDamaged) || errors.Is(err, boltfile.ErrNoRoom) {
		return errors.Join(err, w.discard())
	}
	return err
}

// open opens the file unless that has been done, and reads how far it is complete.
func (w *writer) open() error {
	if w.file != nil {
		return nil
	}
	opened, err := boltfile.Open(w.catalog.path, createBuckets)
	if err != nil {
		return err
	}
	w.file = &file{File: opened}
	if err := w.file.CheckPages(); err != nil {
		return err
	}
	return w.file.Read(func(tx *bolt.Tx) error {
		value := get(bucketsOf(tx)[notes].Cursor(), markKey)
		if mark := new(model.Mark); schema.Decode(value, mark) == nil {
			w.reached = mark
		}
		return nil
	})
}

// discard deletes the file. Those who are reading it finish first.
func (w *writer) discard() error {
	w.catalog.publish(nil)
	if w.file != nil {
		go w.file.Close()
	}
	w.file, w.reached = nil, nil
	if err := os.Remove(w.catalog.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (w *writer) close() {
	if w.file == nil {
		return
	}
	if w.file.damage.Load() != nil {
		_ = w.discard() // or the next process finds the damage again
		return
	}
	w.catalog.publish(nil)
	if clear(w.staged); w.reached != nil {
		_ = w.commit(w.reached) // without that, the next process only has more to replay
	}
	w.file.Close()
}

// Classes implements [watch.Mirror].
func (w *writer) Classes() []string { return classes() }

// Reset implements [watch.Mirror].
func (w *writer) Reset() error {
	if err := w.discard(); err != nil {
		return err
	}
	clear(w.staged)
	return w.open()
}

// Load implements [watch.Mirror].
func (w *writer) Load(write watch.Write) error {
	if w.stage(write); len(w.staged) < maxLoaded {
		return nil
	}
	return w.commit(nil)
}

// Apply implements [watch.Mirror].
func (w *writer) Apply(writes []watch.Write, mark *model.Mark) error {
	for _, write := range writes {
		w.stage(write)
	}
	if len(w.staged) < maxChanges {
		return nil
	}
	return w.advance(mark)
}

// Reach implements [watch.Mirror]. etcd reports progress twice a second, and when a reader
// asks. So writes share their commits, and no reader waits for a timer.
func (w *writer) Reach(mark *model.Mark) error {
	err := w.advance(mark)
	w.caughtUp = w.caughtUp || err == nil
	return err
}

// stage takes in a write. A record that cannot be read keeps its last good form, if it has one.
func (w *writer) stage(write watch.Write) {
	if !covers(write.Key) {
		return
	}
	e, err := digest(write.Key, write.Value)
	if err != nil {
		w.catalog.log.Warn("lists cannot follow a record that is unreadable", "key", write.Key, "error", err)
		return
	}
	w.staged[write.Key] = e
}

// advance brings the file and its readers to a mark.
func (w *writer) advance(mark *model.Mark) error {
	if damage := w.file.damage.Load(); damage != nil {
		return *damage
	}
	moved := mark.GetRevision() != w.reached.GetRevision()
	if len(w.staged) > 0 || w.reached == nil || moved && time.Since(w.saved) >= saveInterval {
		if err := w.commit(mark); err != nil {
			return err
		}
		w.saved = time.Now()
	}
	w.reached = mark
	w.catalog.publish(&edition{w.file, model.Position{Epoch: mark.GetEpoch(), Revision: mark.GetRevision()}})
	return nil
}

// commit writes what is staged, with the mark that this brings the file to, unless that is nil.
func (w *writer) commit(mark *model.Mark) error {
	defer clear(w.staged) // after a failure, etcd sends it again
	return w.file.Write(func(tx *bolt.Tx) error {
		var e edits
		b := bucketsOf(tx)
		stored := b[digests].Cursor()
		for key, next := range w.staged {
			held := get(stored, key)
			if bytes.Equal(held, next.digest) {
				continue
			}
			old, err := digest(key, held)
			if err != nil {
				return err
			}
			e.set(cell{digests, key, next.digest})
			e.replace(old.cells, next.cells)
		}
		if mark != nil {
			value, err := schema.Encode(mark)
			if err != nil {
				return err
			}
			e.set(cell{notes, markKey, value})
		}
		if w.reached == nil {
			b[digests].FillPercent, b[names].FillPercent = loadedFill, loadedFill
		}
		return e.apply(b)
	})
}
