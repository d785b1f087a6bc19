package eventlog

import (
	"fmt"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// SameSegment reports whether no segment has been closed between c and d. The log is trimmed
// by segments, so a reader who keeps its place need not store the later of two such cursors.
func (c Cursor) SameSegment(d Cursor) bool { return c.epoch == d.epoch && c.segment == d.segment }

// Restored reports whether the store has been restored or adopted since c was made.
func (c Cursor) Restored(tx *store.Tx) bool { return c.epoch != tx.Position().Epoch }

// Start returns the cursor that is before every event that is kept.
func Start(tx *store.Tx) (Cursor, error) {
	tail := new(model.EventTail)
	_, err := tx.Get(schema.EventTail.Key(), tail)
	return trimmedAt(tx, tail), err
}

func trimmedAt(tx *store.Tx, tail *model.EventTail) Cursor {
	if tail.GetSegment() == 0 {
		return Cursor{epoch: tx.Position().Epoch}
	}
	return Cursor{tx.Position().Epoch, tail.GetSegment() - 1, tail.GetTrimmedRevision(), int64(tail.GetTrimmedEvents())}
}

// Resume returns a cursor that [Read] accepts, and that skips no event which followed c and is
// still kept. It reports whether some have been trimmed. A restore keeps the segments but not
// the revisions, so after one the cursor goes back to the start of its segment.
func Resume(tx *store.Tx, c Cursor) (_ Cursor, trimmed bool, err error) {
	start, err := Start(tx)
	if err != nil {
		return c, false, err
	}
	end, err := End(tx)
	if c.Restored(tx) {
		c = Cursor{epoch: end.epoch, segment: min(c.segment, end.segment)}
	}
	if c.Compare(start) < 0 {
		return start, true, err
	}
	return c, false, err
}

// At returns the event that has a cursor, or fails with [store.ErrNotFound].
func At(tx *store.Tx, c Cursor) (Event, error) {
	resp, err := tx.Range(schema.EventSegment(c.segment), clientv3.WithPrefix(), clientv3.WithMinModRev(c.revision), clientv3.WithMaxModRev(c.revision))
	if err != nil {
		return Event{}, err
	}
	record := new(model.EventRecord)
	if len(resp.Kvs) == 1 && resp.Kvs[0].GetModRevision() == c.revision && !c.Restored(tx) {
		if err := schema.Decode(resp.Kvs[0].GetValue(), record); err != nil {
			return Event{}, fmt.Errorf("read %s: %w", resp.Kvs[0].GetKey(), err)
		}
	}
	if c.index < 1 || c.index > int64(len(record.GetEvents())) {
		return Event{}, store.Errorf(store.ErrNotFound, "the log has no such event, or no longer")
	}
	return Event{record.GetEvents()[c.index-1], c, record.GetAuthor(), record.GetPerson(), record.GetUnixMilli()}, nil
}
