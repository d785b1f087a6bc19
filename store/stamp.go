package store

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/store/schema"
)

// A stamp names a commit in a way that a rewound etcd cannot imitate.
//
// An etcd that is restored from a snapshot uses revision numbers again, and with
// --bump-revision it skips ahead, so its revision does not show that a commit is missing. Each
// commit therefore also puts an empty key that belongs to its process, and a process writes
// only to an etcd that has all its earlier commits. If that key was last written before the
// stamp's revision, the commit is gone. This needs no history, so compaction does not matter.
type stamp struct {
	writer   uint32
	revision int64 // 0 for no commit
}

func writerKey(id uint32) string { return schema.Writers.Key(fmt.Sprintf("%04x", id)) }

// stampOf returns the commit that last put a writer's key.
func stampOf(key string, revision int64) stamp {
	id, err := strconv.ParseUint(strings.TrimPrefix(key, schema.Writers.Key()), 16, 32)
	if err != nil || writerKey(uint32(id)) != key {
		return stamp{}
	}
	return stamp{uint32(id), revision}
}

// A writerID says which key a process stamps its commits with. It is one of 65,536, drawn at
// random, which bounds the keys without any being deleted. To share one raises no false alarm.
type writerID struct{ atomic.Uint32 }

func (w *writerID) draw() { w.Store(rand.Uint32N(math.MaxUint16 + 1)) }

// lastStamp returns the latest commit up to a revision.
func (s *Store) lastStamp(ctx context.Context, revision int64) (stamp, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	resp, err := ReadRange(ctx, s.etcd, schema.Writers.Key(), append(clientv3.WithLastRev(), clientv3.WithRev(revision))...)
	if err != nil || len(resp.Kvs) == 0 {
		return stamp{}, err
	}
	return stampOf(string(resp.Kvs[0].GetKey()), resp.Kvs[0].GetModRevision()), nil
}
