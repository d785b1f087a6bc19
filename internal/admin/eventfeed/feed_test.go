package eventfeed_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"

	"github.com/shingle-proxy/shingle/internal/admin/eventfeed"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A meter counts the watches and the reads of ranges that reach etcd.
type meter struct {
	clientv3.KV
	clientv3.Watcher
	ranges, watches atomic.Int64
}

func (m *meter) Do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	m.ranges.Add(1)
	return m.KV.Do(ctx, op)
}

func (m *meter) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	m.watches.Add(1)
	return m.Watcher.Watch(ctx, key, options...)
}

func TestManyFollowersCostEtcdLittleMoreThanOne(t *testing.T) {
	const followers, events = 100, 20
	f := storetest.New(t)
	m := &meter{KV: f.Etcd.KV, Watcher: f.Etcd.Watcher}
	feed := eventfeed.New(store.New(&clientv3.Client{KV: m, Watcher: m}, store.DefaultPrefix, f.Keyring()))
	var all []*eventfeed.Follower
	for i := range followers {
		r := feed.Follow(eventlog.Cursor{})
		defer r.Close()
		r.Meek = i%2 == 0
		all = append(all, r)
	}
	for i := range events {
		name := fmt.Sprint(i)
		f.Write(t, func(tx *store.Tx) error { tx.Record(&model.Event{Resources: []string{name}}); return nil })
		for _, r := range all {
			page, grown, err := r.Next(t.Context())
			for ; err == nil && len(page.Events) == 0; page, grown, err = r.Next(t.Context()) {
				<-grown
			}
			if err != nil || len(page.Events) != 1 || page.Events[0].GetResources()[0] != name {
				t.Fatalf("got %v and error %v, want event %d", page.Events, err, i)
			}
		}
	}
	// Each starts with a read of its own, and a second if that was before the feed's first.
	if ranges, watches := m.ranges.Load(), m.watches.Load(); ranges > followers*events/5 || watches > 1 {
		t.Errorf("etcd had %d reads and %d watches", ranges, watches)
	}
}
