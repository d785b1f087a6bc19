package shard_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestChangesArriveAcrossACompaction(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.add(t, "kept.test")
	written := r.add(t, "old.test")
	r.start(t)
	must(t, r.Await(t.Context(), written))
	session := r.NewSession()
	for _, name := range []string{"kept.test", "old.test", "new.test"} {
		session.Subscribe(key(name))
	}
	session.Drain()

	r.relay.Cut()
	r.add(t, "new.test")
	deleted := r.store.Delete(t, "acme", "old.test")
	_, err := r.store.Etcd.Compact(t.Context(), deleted.Revision)
	must(t, err)
	r.log.await("cannot follow etcd")
	r.want(t, "old.test", found)
	r.want(t, "new.test", absent)

	r.relay.Restore()
	r.log.await("reloading")
	r.want(t, "kept.test", found)
	must(t, r.Await(t.Context(), deleted))
	if got, want := drain(session), map[string]string{"old.test": absent, "new.test": found}; !maps.Equal(got, want) {
		t.Errorf("the session was told %v, want %v", got, want)
	}
}

func TestLoadUnderWritesEqualsTheStore(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// One partition has more records than a page holds, and more bytes than gRPC's
	// default limit on a message.
	const sites = 1050
	config := strings.Repeat("x", 6<<10)
	for batch := 0; batch < sites; batch += 30 {
		r.store.Write(t, func(tx *store.Tx) error {
			for i := batch; i < batch+30; i++ {
				must(t, sitedb.Put(tx, &model.Site{Tenant: "acme", Id: fmt.Sprint("s", i), Meta: &model.Meta{RequestDigest: []byte(config)}}))
			}
			return nil
		})
	}

	r.start(t)
	var last model.Position
	var gone []string
	for i := 0; !r.ready() || i < 10; i++ {
		r.store.Write(t, func(tx *store.Tx) error {
			return sitedb.Put(tx, &model.Site{Tenant: "acme", Id: fmt.Sprint("late", i)})
		})
		last = r.add(t, fmt.Sprintf("d%d.test", i))
		if i%2 == 1 {
			gone = append(gone, fmt.Sprintf("d%d.test", i/2))
			last = r.store.Delete(t, "acme", gone[len(gone)-1])
		}
	}
	must(t, r.Await(t.Context(), last))

	for at, value := range r.store.Dump(t) {
		rest, serving := strings.CutPrefix(at, "serving/")
		if !serving {
			continue
		}
		key, _ := model.ParseKey(rest[len("000/"):])
		want, err := schema.DecodeServed(key, []byte(value))
		must(t, err)
		if got, _ := r.Get(key); !proto.Equal(got.Record, want) {
			t.Errorf("the copy of %s differs", key)
		}
	}
	for _, name := range gone {
		r.want(t, name, absent)
	}
}

func TestCopyOutlastsTheWrongEtcd(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	backup := r.store.Dump(t)
	var written model.Position
	for i := range 2 * len(backup) { // further than a restore brings the other etcd
		written = r.add(t, fmt.Sprintf("d%d.test", i))
	}
	r.start(t)
	must(t, r.Await(t.Context(), written))

	// The wrong one takes the address of the real one, and changes behind it.
	wrong := storetest.New(t)
	wrong.Wipe(t)
	r.relay.Retarget(wrong.Listen(t))
	r.relay.Cut()
	r.relay.Restore()
	refuses := func(reason string) {
		r.log.await(reason)
		r.want(t, "d0.test", found)
		r.want(t, "new.test", absent)
	}
	refuses("has no store")
	must(t, wrong.WithKeys(t, r.store.KeyFile).Init(t.Context()))
	refuses("a different store")
	for key, value := range backup {
		wrong.PutRaw(t, key, value)
	}
	refuses("has gone back")

	r.relay.Retarget(r.store.Listen(t))
	r.relay.Cut()
	r.relay.Restore()
	refuses("may lack writes") // the real one too, until the operator says so
	_, err := r.store.Adopt(t.Context())
	must(t, err)
	must(t, r.Await(t.Context(), r.add(t, "new.test")))
	r.want(t, "new.test", found)

	// A store that is deleted under a live watch must not take the copy with it.
	r.store.Wipe(t)
	r.log.await("has no store")
	for i := range 2 * len(backup) {
		r.want(t, fmt.Sprintf("d%d.test", i), found)
	}
}
