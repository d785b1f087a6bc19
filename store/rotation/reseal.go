package rotation

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// One transaction seals up to about this much again. It is small, as it loses to any
// other write of one of its records.
const (
	resealBatch      = 32
	resealBatchBytes = 256 << 10
)

// A resealer gathers the keys of records that are to be sealed again into batches.
type resealer struct {
	store    *store.Store
	pause    time.Duration // for each secret
	size     int           // of a batch
	progress func(int)

	batch       []string
	bytes, done int
}

func (r *resealer) add(ctx context.Context, key string, value []byte) error {
	kind := schema.KindOf(key)
	record, _ := kind.Decode(value) // the count of secrets reports it
	sealed, _ := kind.Secrets(record)
	if !slices.ContainsFunc(sealed, func(s *model.Sealed) bool { return s.GetKeyId() != r.store.Keyring().ID() }) {
		return nil
	}
	r.batch, r.bytes = append(r.batch, key), r.bytes+len(value)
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
	err := r.store.Update(ctx, func(tx *store.Tx) (err error) {
		written, err = reseal(tx, r.batch)
		return err
	})
	switch {
	case errors.Is(err, store.ErrConflict): // they are busy, and are left to the next pass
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

// reseal writes those of the records at keys whose secrets need it and can be opened, and counts them.
func reseal(tx *store.Tx, keys []string) (written int, err error) {
	if err := tx.Load(keys...); err != nil {
		return 0, err
	}
	for _, key := range keys {
		kind := schema.KindOf(key)
		record, err := kind.Decode(tx.Stored(key).GetValue())
		if err != nil || !tx.Keyring().Reseal(kind, record, tx.Keyring().ID()) {
			continue
		}
		if err := tx.Put(key, record); err != nil {
			return 0, err
		}
		written++
	}
	return written, nil
}
