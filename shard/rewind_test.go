package shard_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/testkit/relaytest"
)

// rewound returns a shard that has seen a name's deletion, and a blank one that has loaded an
// etcd from before it, which has since been written past the first one's position.
func rewound(t *testing.T) (old, blank *rig, name string) {
	t.Helper()
	old, names := newSmallRig(t, 1)
	blank = &rig{store: old.store.Backup(t), assigned: old.assigned, log: make(logLines, 1024)}
	lost := old.store.Delete(t, "acme", names[0])
	must(t, old.Await(t.Context(), lost))

	blank.relay = relaytest.New(t, blank.store.Listen(t))
	blank.config.Path, blank.config.Log = filepath.Join(t.TempDir(), "shard.db"), slog.New(slog.NewTextHandler(blank.log, nil))
	blank.config.Store = blank.store.Via(t, blank.relay.Addr())
	blank.start(t)
	blank.add(t, "first.test")
	passed := blank.add(t, "second.test")
	must(t, blank.Await(t.Context(), passed))
	if !lost.Before(passed) {
		t.Fatalf("etcd is at %v, and has not passed %v", passed, lost)
	}
	return old, blank, names[0]
}

// wantNewer checks that routers would take old's word on a name over blank's.
func wantNewer(t *testing.T, old, blank *rig, name string) {
	t.Helper()
	kept, _ := old.Get(key(name))
	undone, _ := blank.Get(key(name))
	if kept.Record != nil || !undone.Position.Before(kept.Position) || !blank.Status().GetPosition().Model().Before(old.Status().GetPosition().Model()) {
		t.Errorf("the shard that saw the deletion says %v at %v, and the other %v at %v", kept.Record, kept.Position, undone.Record, undone.Position)
	}
}

func TestACopyOfARewoundEtcdYieldsToOneThatSawMore(t *testing.T) {
	t.Parallel()
	old, blank, name := rewound(t)
	old.stop()
	old.config.Store = blank.store.Replica()
	old.start(t)
	old.log.await("etcd has gone back")
	blank.log.await("a shard has stopped the store")
	wantNewer(t, old, blank, name)

	// Neither forgets, and a third loads nothing.
	blank.stop()
	blank.relay.Cut()
	blank.config.Store = blank.store.Via(t, blank.relay.Addr())
	blank.start(t)
	wantNewer(t, old, blank, name)
	blank.stop()
	blank.config.Path, blank.config.Store = blank.config.Path+".third", blank.store.Replica()
	blank.start(t)
	blank.log.await("a shard has stopped the store")
	blank.want(t, name, cannotTell)

	epoch, err := blank.store.Replica().Adopt(t.Context())
	must(t, err)
	for _, r := range []*rig{old, blank} {
		r.until(func(s *link.Status) bool { return r.whole(s) && s.GetPosition().GetEpoch() == epoch })
		r.want(t, name, found)
	}
}

func TestAShardThatCannotReachEtcdHasItsPeerStopTheStore(t *testing.T) {
	t.Parallel()
	old, blank, name := rewound(t)
	old.relay.Cut()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		blank.Corroborate(ctx, func() []*model.Health { return []*model.Health{{Copy: old.Health()}, {Copy: blank.Health()}, nil} })
	}()
	defer func() { cancel(); <-ended }()
	blank.log.await("a shard has stopped the store")
	wantNewer(t, old, blank, name)
}
