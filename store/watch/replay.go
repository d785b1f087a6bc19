package watch

import (
	"context"
	"maps"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// To resume a watch, etcd reads every write since into memory, whichever keys it is for,
// and holds up its writers meanwhile. A partition that would need too much is listed again.
const (
	// A partition may always be this many revisions behind, and never more than maxReplay.
	minReplay, maxReplay = 500, 20_000
	// Between the two it depends on how many records have changed, which after an import
	// is tens to a revision.
	maxReplayRecords = 50_000
)

// horizon returns the earliest position from which a partition may resume.
func (f *follower) horizon(ctx context.Context, from Checkpoint) (model.Position, error) {
	near, far := f.position(max(f.head-minReplay, 1)), f.position(max(f.head-maxReplay, 1))
	sample, since := model.Partition(0), near
	for _, p := range slices.Sorted(maps.Keys(from.Positions)) {
		if position := from.Positions[p]; !position.Before(far) && position.Before(since) {
			sample, since = p, position
		}
	}
	if since == near {
		return far, nil
	}

	// Names are spread evenly, so the partition that is furthest behind speaks for all.
	defer f.watchdog.pause()()
	ctx, cancel := context.WithTimeout(ctx, store.RequestTimeout)
	defer cancel()
	const most = maxReplayRecords / model.Partitions
	resp, err := store.ReadRange(ctx, f.store.Namespace(), schema.ServingPartition(sample), clientv3.WithPrefix(),
		clientv3.WithKeysOnly(), clientv3.WithMinModRev(since.Revision+1), clientv3.WithLimit(most))
	if err != nil || resp.More {
		return near, err
	}
	return far, nil
}
