package store

import (
	"context"
	"errors"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// One transaction seals up to about this much again. It is small, as it loses to any
// other write of one of its records.
const (
	resealBatch      = 32
	resealBatchBytes = 256 << 10
)

// A resealer gathers the keys of records that are to be sealed again into batches.
type resealer struct {
	store    *Store
	pause    time.Duration // for each secret
	size     int           // of a batch
	progress func(int)

	batch       []string
	bytes, done int
}

func (r *resealer) add(ctx context.Context, key string, value []byte) error {
	record, _ := kindOf(key).decode(value) // the census reports it
	if sealed, _ := secretOf(record); sealed == nil || sealed.GetKeyId() == r.store.keyring.ID() {
		return nil
	}
	r.batch, r.bytes = append(r.batch, string(r.store.keys)+key), r.bytes+len(value)
	if len(r.batch) < r.size && r.bytes < resealBatchBytes {
		return nil
	}
	return r.flush(ctx)
}

func (r *resealer) flush(ctx context.Context) error {
	if len(r.batch) == 0 {
		return nil
	}
	next := time.Now().Add(time.Duration(len(r.batch)) * r.pause)
	var written int
	err := r.store.Update(ctx, func(tx *Tx) error {
		err := tx.reseal(r.batch)
		written = len(tx.writes)
		return err
	})
	switch {
	case errors.Is(err, ErrConflict): // they are busy, and are left to the next pass
	case err != nil:
		return err
	default:
		r.done += written
		r.progress(r.done)
	}
	r.batch, r.bytes = r.batch[:0], 0
	wake.Sleep(ctx, time.Until(next))
	return ctx.Err()
}

// reseal writes those of the records at keys whose secrets need it, and can be opened.
func (tx *Tx) reseal(keys []string) error {
	if err := tx.load(keys...); err != nil {
		return err
	}
	for _, key := range keys {
		record, err := kindOf(key[len(tx.keys):]).decode(tx.reads[key].GetValue())
		if err != nil || !tx.keyring.reseal(record, tx.keyring.ID()) {
			continue
		}
		if err := tx.put(key, record); err != nil {
			return err
		}
	}
	return nil
}
