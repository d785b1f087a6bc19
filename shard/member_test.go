package shard_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/membership"
)

func (r *rig) member(address string) *shard.Member {
	return shard.NewMember(r.Shard, shard.MemberConfig{Address: address, DropAfter: time.Hour, Reaches: func(string) bool { return true }})
}

// join runs the rig's shard as a member, and returns once the roster has its address.
func (r *rig) join(t *testing.T, address string) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- r.member(address).Run(ctx) }()
	for r.listed(t) != address {
		select {
		case err := <-ended:
			t.Fatalf("the member at %s: %v", address, err)
		case <-time.After(10 * time.Millisecond):
		}
	}
	stop = sync.OnceFunc(func() { cancel(); must(t, <-ended) })
	t.Cleanup(stop)
	return stop
}

// listed returns the address that the roster has for the rig's id.
func (r *rig) listed(t *testing.T) (address string) {
	t.Helper()
	must(t, r.store.View(t.Context(), func(tx *store.Tx) error {
		roster, _, err := membership.Roster(tx)
		address = roster.Member(r.config.ID).GetAddress()
		return err
	}))
	return address
}

func TestAnIDIsRefusedUntilItsShardHasStopped(t *testing.T) {
	t.Parallel()
	first := newRig(t)
	first.config.ID = "a"
	second := &rig{store: first.store, config: first.config}
	second.config.Path, second.config.Store = filepath.Join(t.TempDir(), "shard.db"), first.store.Replica()
	first.start(t)
	second.start(t)
	stop := first.join(t, "first:1")

	err := second.member("second:1").Run(t.Context())
	if !errors.Is(err, membership.ErrDuplicateID) || !strings.Contains(err.Error(), first.config.Path) {
		t.Errorf("the second shard was told: %v", err)
	}
	if got := first.listed(t); got != "first:1" {
		t.Errorf("the roster has the address %q", got)
	}

	stop() // which leaves its lease, as a crash does
	second.join(t, "second:1")
}
