// Package eventlog reads and trims the log that [store.Tx.Record] writes.
package eventlog

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// One read of the log takes whole segments, up to about these limits.
const (
	segmentsPerRead = 64
	recordsPerRead  = 2 * store.SegmentSpan
)

// A Cursor is a place in the log: just after an event, or between two. The zero
// EventCursor is before the oldest event that is kept, whichever that is.
type Cursor struct {
	epoch, segment, revision int64
	index                    int64 // how many of that revision's events it is after
}

// Compare orders cursors as the log does.
func (c Cursor) Compare(d Cursor) int {
	return cmp.Or(cmp.Compare(c.epoch, d.epoch), cmp.Compare(c.segment, d.segment), cmp.Compare(c.revision, d.revision), cmp.Compare(c.index, d.index))
}

func (c Cursor) String() string {
	raw := []byte{schema.Format}
	for _, n := range []int64{c.epoch, c.segment, c.revision, c.index} {
		raw = binary.AppendVarint(raw, n)
	}
	return base64.RawURLEncoding.EncodeToString(raw)
}

// ParseCursor is the inverse of [Cursor.String].
func ParseCursor(text string) (c Cursor, ok bool) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) == 0 {
		return Cursor{}, false
	}
	raw = raw[1:]
	for _, to := range []*int64{&c.epoch, &c.segment, &c.revision, &c.index} {
		n, width := binary.Varint(raw)
		if width <= 0 || n < 0 {
			return Cursor{}, false
		}
		*to, raw = n, raw[width:]
	}
	return c, c.String() == text
}

// An Event is an event as it is read from the log. Readers may share one.
type Event struct {
	*model.Event
	Cursor    Cursor
	Author    string // the id of a token, or empty for Shingle itself
	Person    string // that token's, if it has one
	UnixMilli int64
}

// A Page is a stretch of the log, with nothing left out.
type Page struct {
	Events []Event
	// End is where the next page starts, and More is set if that may have events already.
	End  Cursor
	More bool
}

// End returns the cursor that is after every event of the snapshot.
func End(tx *store.Tx) (Cursor, error) {
	head := new(model.EventHead)
	_, err := tx.Get(schema.EventHead.Key(), head)
	return Cursor{tx.Position().Epoch, head.GetSegment(), tx.Position().Revision + 1, 0}, err
}

// Read returns the events of a few hundred transactions that follow a cursor. It fails
// with [store.ErrGap] if some that followed it are gone, and with [store.ErrCursor].
func Read(tx *store.Tx, after Cursor) (page Page, err error) {
	end, err := End(tx)
	if err != nil {
		return page, err
	}
	tail := new(model.EventTail)
	if _, err := tx.Get(schema.EventTail.Key(), tail); err != nil {
		return page, err
	}
	trimmed := trimmedAt(tx, tail)
	switch {
	case after == Cursor{}:
	case after.epoch < end.epoch:
		return page, store.Errorf(store.ErrGap, "the cursor is from before the store was restored or made anew, so what followed it may be lost or undone")
	case after.Compare(end) > 0:
		return page, store.Errorf(store.ErrCursor, "the cursor is not from this store")
	case after.Compare(trimmed) < 0:
		return page, store.Errorf(store.ErrGap, "events that followed the cursor have been trimmed to make room")
	}

	var since int64
	if after.segment == end.segment { // as for one who follows, and has read the rest
		since = after.revision
	}
	segments, next, err := readSegments(tx, max(after.segment, tail.GetSegment()), end.segment+1, since)
	if err != nil {
		return page, err
	}
	page.End, page.More = end, next <= end.segment
	if page.More {
		page.End = Cursor{epoch: end.epoch, segment: next}
	}
	page.Events, err = eventsIn(end.epoch, segments, func(at Cursor) bool { return at.Compare(after) > 0 })
	return page, err
}

func eventsIn(epoch int64, segments []segment, wanted func(Cursor) bool) (events []Event, err error) {
	for _, s := range segments {
		for _, kv := range s.records {
			record := new(model.EventRecord)
			if err := schema.Decode(kv.GetValue(), record); err != nil {
				return nil, fmt.Errorf("read %s: %w", kv.GetKey(), err)
			}
			for i, e := range record.GetEvents() {
				if at := (Cursor{epoch, s.number, kv.GetModRevision(), int64(i + 1)}); wanted(at) {
					events = append(events, Event{e, at, record.GetAuthor(), record.GetPerson(), record.GetUnixMilli()})
				}
			}
		}
	}
	return events, nil
}

// Oldest returns when the oldest event that is kept happened, or the zero time if there is none.
func Oldest(tx *store.Tx) (time.Time, error) {
	tail, record := new(model.EventTail), new(model.EventRecord)
	if _, err := tx.Get(schema.EventTail.Key(), tail); err != nil {
		return time.Time{}, err
	}
	resp, err := tx.Range(schema.EventSegment(tail.GetSegment()), clientv3.WithFirstRev()...)
	if err != nil || len(resp.Kvs) == 0 {
		return time.Time{}, err
	}
	if err := schema.Decode(resp.Kvs[0].GetValue(), record); err != nil {
		return time.Time{}, fmt.Errorf("read %s: %w", resp.Kvs[0].GetKey(), err)
	}
	return time.UnixMilli(record.GetUnixMilli()), nil
}

type segment struct {
	number  int64
	records []*mvccpb.KeyValue // in order of revision
}

// readSegments returns the first few segments of a half-open range, less any records from
// before the revision since, and the number of the first that it has not read.
func readSegments(tx *store.Tx, from, to, since int64) (segments []segment, next int64, err error) {
	next = min(to, from+segmentsPerRead)
	limit := int64(recordsPerRead)
	if next == from+1 {
		limit = 0
	}
	resp, err := tx.Range(schema.EventSegment(from), clientv3.WithRange(schema.EventSegment(next)), clientv3.WithLimit(limit), clientv3.WithMinModRev(since))
	if err != nil {
		return nil, 0, err
	}
	for _, kv := range resp.Kvs {
		n, err := strconv.ParseInt(fmt.Sprintf("%.16s", kv.GetKey()[len(schema.Events.Key()):]), 16, 64)
		if err != nil {
			return nil, 0, fmt.Errorf("read %s: it is in no segment", kv.GetKey())
		}
		if len(segments) == 0 || segments[len(segments)-1].number != n {
			segments = append(segments, segment{number: n})
		}
		last := &segments[len(segments)-1]
		last.records = append(last.records, kv)
	}
	if resp.More { // the last is cut short
		next, segments = segments[len(segments)-1].number, segments[:len(segments)-1]
		if next == from {
			return readSegments(tx, from, from+1, since)
		}
	}
	for _, s := range segments {
		slices.SortFunc(s.records, func(a, b *mvccpb.KeyValue) int { return cmp.Compare(a.GetModRevision(), b.GetModRevision()) })
	}
	return segments, next, nil
}

// Notice calls notice whenever the log may have grown, until ctx ends or etcd stops
// telling. It replays nothing, and can miss a write, so it is no more than a hint.
func Notice(ctx context.Context, s *store.Store, notice func()) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	for range s.Namespace().Watch(ctx, schema.Events.Key(), clientv3.WithPrefix(), clientv3.WithFilterDelete(), clientv3.WithCreatedNotify()) {
		notice()
	}
}
