package eventlog

import (
	"context"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Trim deletes the oldest segments of the log until the keys and values of those
// that are closed come to no more than r allows. It deletes no event that is within its
// time, so however much one tenant writes, all others keep that much of their history.
//
// Any number of processes may do so at once. It writes nothing unless a segment has been
// closed, or is to go.
func Trim(ctx context.Context, s *store.Store, now time.Time, r store.Retention) error {
	// An event from a clock that was far ahead must not keep all later ones for years.
	young := func(at time.Time) bool { return now.Sub(at).Abs() < r.EventsFor }
	for {
		// Closed segments never change, so the reading need not hold up other writes.
		var (
			from, to *model.EventTail
			epoch    int64
		)
		err := s.View(ctx, func(tx *store.Tx) (err error) {
			from, epoch = new(model.EventTail), tx.Position().Epoch
			if _, err = tx.Get(schema.EventTail.Key(), from); err == nil {
				to, err = nextTail(tx, proto.CloneOf(from), r.EventBytes, young)
			}
			return err
		})
		if err != nil || proto.Equal(from, to) {
			return err
		}
		err = s.Update(ctx, func(tx *store.Tx) error {
			tail := new(model.EventTail)
			if _, err := tx.Get(schema.EventTail.Key(), tail); err != nil || !proto.Equal(tail, from) || tx.Position().Epoch != epoch {
				return err
			}
			for n := from.GetSegment(); n < to.GetSegment(); n++ {
				tx.DeletePrefix(schema.EventSegment(n))
			}
			return tx.Put(schema.EventTail.Key(), to)
		})
		if err != nil {
			return err
		}
	}
}

// nextTail takes one step: it trims if there is too much and some is old, and otherwise measures.
func nextTail(tx *store.Tx, tail *model.EventTail, limit int64, young func(time.Time) bool) (*model.EventTail, error) {
	if first := tail.GetSegment(); tail.GetBytes() > limit && first < tail.GetUnmeasured() {
		if err := trimTail(tx, tail, limit, young); err != nil || tail.GetSegment() > first {
			return tail, err
		}
	}
	end, err := End(tx)
	if err != nil || tail.GetUnmeasured() >= end.segment {
		return tail, err
	}
	segments, next, err := readSegments(tx, tail.GetUnmeasured(), end.segment, 0)
	for _, s := range segments {
		tail.Bytes += s.size(tx.Root())
	}
	tail.Unmeasured = next
	return tail, err
}

func trimTail(tx *store.Tx, tail *model.EventTail, limit int64, young func(time.Time) bool) error {
	segments, next, err := readSegments(tx, tail.GetSegment(), tail.GetUnmeasured(), 0)
	if err != nil {
		return err
	}
	for _, s := range segments {
		if s.has(young) {
			next = s.number
			break
		}
		last, record := s.records[len(s.records)-1], new(model.EventRecord)
		_ = schema.Decode(last.GetValue(), record) // one that is damaged must still go
		tail.TrimmedRevision, tail.TrimmedEvents = last.GetModRevision(), int32(len(record.GetEvents()))
		tail.Bytes -= s.size(tx.Root())
		if tail.GetBytes() <= limit {
			next = s.number + 1
			break
		}
	}
	tail.Segment = next
	return nil
}

// has reports whether the time of any of its records is wanted.
func (s segment) has(wanted func(time.Time) bool) bool {
	return slices.ContainsFunc(s.records, func(kv *mvccpb.KeyValue) bool {
		record := new(model.EventRecord)
		return schema.Decode(kv.GetValue(), record) == nil && wanted(time.UnixMilli(record.GetUnixMilli()))
	})
}

// size counts whole keys, as the stored sum always has.
func (s segment) size(root string) (bytes int64) {
	for _, kv := range s.records {
		bytes += int64(len(root) + len(kv.GetKey()) + len(kv.GetValue()))
	}
	return bytes
}
