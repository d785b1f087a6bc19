package store_test

import (
	"slices"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/etcdconn"
)

// followThrough returns a replica that knows all members, and is using the one given.
func followThrough(t *testing.T, c trio, first *member, keyFile []byte) *replica {
	t.Helper()
	others := slices.DeleteFunc(slices.Clone(c), func(m *member) bool { return m == first })
	for _, m := range others {
		m.clients.Hold()
	}
	s := open(t, keyFile, etcdconn.Credentials{}, c...)
	must(t, s.Init(t.Context()))
	r := follow(t, s, partitionsOf("after", "before", "own")...)
	r.reach(addTenant(t, s, "before"))
	for _, m := range others {
		m.clients.Release()
	}
	return r
}

func TestFollowAndWritesLeaveABadMember(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(trio, *member){
		"isolated": trio.isolate,
		"frozen":   func(c trio, m *member) { c.isolate(m); m.clients.Hold() },
		"dead":     func(_ trio, m *member) { m.clients.Cut(); m.Server.HardStop() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, keyFile := newTrio(t), keyfile.New()
			bad := c.leader() // the worst to lose, as the others need an election
			r := followThrough(t, c, bad, keyFile)
			other := open(t, keyFile, etcdconn.Credentials{}, slices.DeleteFunc(slices.Clone(c), func(m *member) bool { return m == bad })...)

			fault(c, bad)
			within(t, 8*time.Second, "following through another member", func() {
				written := addTenant(t, other, "after")
				r.reach(written)
			})
			if len(r.failures) == 0 {
				t.Error("Follow never failed, so it was not using the bad member")
			}
			within(t, 2*time.Second, "a write", func() { addTenant(t, r.store, "own") })
			r.reach(addTenant(t, other, "unfollowed"))
			r.wantTenants("after", "before", "own")
		})
	}
}

func TestTransactionLeavesAFrozenMember(t *testing.T) {
	t.Parallel()
	c := newTrio(t)
	r := followThrough(t, c, c[0], keyfile.New())
	c[0].clients.Hold()
	within(t, 5*time.Second, "writing ten times", func() {
		for _, id := range "abcdefghij" {
			addTenant(t, r.store, string(id))
		}
	})
}

func TestFollowFailsWhenCutOffFromAllMembers(t *testing.T) {
	t.Parallel()
	c := newTrio(t)
	r := followThrough(t, c, c[0], keyfile.New())
	for _, m := range c {
		m.clients.Hold()
	}
	for _, what := range []string{"noticing", "failing to start again"} {
		within(t, 6*time.Second, what, func() { wantError(t, r.failure(), store.ErrUnavailable, "etcd") })
	}
	for _, m := range c {
		m.clients.Release()
	}
	r.reach(addTenant(t, r.store, "after"))
	r.wantTenants("after", "before")
}
