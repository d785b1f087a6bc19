package shard_test

import (
	"testing"

	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestEveryReplicaTellsOfAnUnreadableRecordUntilItIsMended(t *testing.T) {
	t.Parallel()
	r, names := newSmallRig(t, few)
	bad, at := key(names[0]), storetest.ServingKey(key(names[0]))
	good := r.store.Dump(t)[at]
	tells := func(when string, want int32) {
		t.Helper()
		if s := r.Status(); s.GetUnreadableRecords() != want || s.CannotRead(bad) != (want > 0) || s.CannotRead(key(names[1])) {
			t.Errorf("%s, the shard says %v", when, s)
		}
	}
	r.store.PutRaw(t, at, "\x02from a later release")
	must(t, r.Await(t.Context(), r.add(t, "later.test")))
	tells("at first", 1)

	r.stop()
	r.relay.Cut()
	r.start(t)
	tells("after a restart without etcd", 1)
	r.relay.Restore()
	r.until(r.whole)
	tells("once it has caught up", 1)
	r.want(t, names[0], found)

	r.stop()
	r.config.Path += ".blank"
	r.start(t)
	r.until(r.whole)
	tells("as a new holder", 1)
	r.want(t, names[0], cannotTell)

	r.store.PutRaw(t, at, good)
	r.until(func(s *link.Status) bool { return s.GetUnreadableRecords() == 0 })
	tells("once it is mended", 0)
}
