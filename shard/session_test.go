package shard_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// These share a shard, as loading one is most of what a test costs.
func TestRunningShard(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	idle := r.add(t, "shop.test")
	r.start(t)

	t.Run("Await returns on an idle store", func(t *testing.T) {
		must(t, r.Await(t.Context(), idle))
		r.want(t, "shop.test", found)
	})

	t.Run("Await returns after a write that no shard copies", func(t *testing.T) {
		claim := storetest.Domain("acme", "pending.test")
		claim.Proof = 0
		must(t, r.Await(t.Context(), r.store.Put(t, claim)))
		r.want(t, "pending.test", absent)
	})

	t.Run("Await does not return ahead of the copy", func(t *testing.T) {
		r.relay.Hold()
		defer r.relay.Release()
		written := r.add(t, "held.test")
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := r.Await(ctx, written); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a slow session gets the newest answer once, and others nothing", func(t *testing.T) {
		slow, left := r.NewSession(), r.NewSession()
		slow.Subscribe(key("busy.test"))
		left.Subscribe(key("busy.test"))
		left.Unsubscribe(key("busy.test"))
		d := storetest.Domain("acme", "busy.test")
		for range 5 {
			r.store.Put(t, d)
		}
		must(t, r.Await(t.Context(), d.GetMeta().Position()))
		<-slow.Wake()
		if got := answers(slow); len(got) != 1 || got[0].Record.(*model.Domain).GetMeta().GetGeneration() != 5 {
			t.Errorf("got %v, want generation 5 alone", got)
		}
		if got := drain(left); len(got) > 0 {
			t.Errorf("a session that had unsubscribed was told %v", got)
		}
	})

	t.Run("positions never go back, and tell what an answer holds", func(t *testing.T) {
		d := storetest.Domain("acme", "moving.test")
		start := r.store.Put(t, d)
		must(t, r.Await(t.Context(), start))
		const edits = 30
		done := make(chan struct{})
		go func() {
			defer close(done)
			for range edits {
				r.store.Put(t, d)
			}
		}()
		session := r.NewSession()
		session.Subscribe(key("moving.test"))
		for last := start; last.Revision < start.Revision+edits; {
			<-session.Wake()
			for _, answer := range answers(session) {
				generation := answer.Record.(*model.Domain).GetMeta().GetGeneration()
				if answer.Position.Before(last) || generation != answer.Position.Revision-start.Revision+1 {
					t.Errorf("after %v came generation %d at %v", last, generation, answer.Position)
				}
				last = answer.Position
			}
		}
		<-done
	})

	t.Run("a damaged record costs only itself", func(t *testing.T) {
		const name = "damaged.test"
		at := storetest.ServingKey(key(name))
		r.store.PutRaw(t, at+"/"+strings.Repeat("x", 40<<10), "a key too long for the file")
		for _, value := range []string{"", "\x01\xff", "\x02", r.store.Dump(t)[storetest.ServingKey(key("shop.test"))]} {
			r.store.PutRaw(t, at, value)
			must(t, r.Await(t.Context(), r.store.Put(t, r.store.Serving(t, "shop.test"))))
			session := r.NewSession()
			session.Subscribe(key(name))
			session.Subscribe(key("shop.test"))
			if got := drain(session); !maps.Equal(got, map[string]string{"shop.test": found}) {
				t.Errorf("with value %q, a session was told %v", value, got)
			}
			if domains, err := r.Domains(key(name).Partition()); err != nil || len(domains) > 0 {
				t.Errorf("with value %q, the partition has %v, %v", value, domains, err)
			}
		}
	})
}
