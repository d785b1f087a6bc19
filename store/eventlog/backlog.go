package eventlog

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Backlog is the history that etcd has yet to compact.
type Backlog struct {
	Revisions int64
	// Since is about when it had as many as were asked about. It is zero if it has fewer, or
	// if there had been no event by then.
	Since time.Time
}

// MeasureBacklog finds out how much history etcd keeps, and since when that has been some number of
// revisions. It takes a few dozen small reads.
func MeasureBacklog(ctx context.Context, s *store.Store, revisions int64) (b Backlog, err error) {
	ctx, cancel := context.WithTimeout(ctx, store.RequestTimeout)
	defer cancel()
	resp, err := s.Namespace().Get(ctx, schema.EventHead.Key())
	if err != nil {
		return b, store.EtcdError(ctx, err)
	}
	// Only a watch is told the oldest revision, and if there has been no compaction, etcd
	// reads its whole history for that watch.
	newest := resp.Header.GetRevision()
	oldest, kept := int64(1), newest
	for oldest < kept {
		middle := (oldest + kept) / 2
		switch _, err := s.Namespace().Get(ctx, schema.EventHead.Key(), clientv3.WithRev(middle), clientv3.WithSerializable()); {
		case errors.Is(err, rpctypes.ErrCompacted):
			oldest = middle + 1
		case err != nil:
			return b, store.EtcdError(ctx, err)
		default:
			kept = middle
		}
	}
	b.Revisions = newest - oldest
	if b.Revisions >= revisions {
		b.Since, err = timeOf(ctx, s, oldest+revisions)
	}
	return b, err
}

// timeOf returns the time of the last event up to a revision, or zero.
func timeOf(ctx context.Context, s *store.Store, revision int64) (time.Time, error) {
	head, last := new(model.EventHead), new(model.EventRecord)
	resp, err := s.Namespace().Get(ctx, schema.EventHead.Key(), clientv3.WithRev(revision))
	if err == nil && len(resp.Kvs) > 0 && schema.Decode(resp.Kvs[0].GetValue(), head) == nil {
		resp, err = s.Namespace().Get(ctx, schema.EventSegment(head.GetSegment()), append(clientv3.WithLastRev(), clientv3.WithRev(revision))...)
	}
	switch {
	case errors.Is(err, rpctypes.ErrCompacted): // just now
	case err != nil:
		return time.Time{}, store.EtcdError(ctx, err)
	case len(resp.Kvs) > 0 && schema.Decode(resp.Kvs[0].GetValue(), last) == nil:
		return time.UnixMilli(last.GetUnixMilli()), nil
	}
	return time.Time{}, nil
}
