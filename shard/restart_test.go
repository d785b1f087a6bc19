package shard_test

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/store/sealing"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestOnlyWhatIsLoadedIsAnswered(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first, last, missing := storetest.NameIn(0, "test"), storetest.NameIn(model.Partitions-1, "test"), storetest.NameIn(model.Partitions-2, "test")
	bundle := storetest.Bundle(t, first)
	r.store.Upload(t, storetest.Domain("acme", first), bundle)
	r.add(t, last)

	// Partitions load in order. Stop the load as the first lands.
	r.relay.Hold()
	r.start(t)
	r.want(t, first, cannotTell)
	r.Observe(func(model.Key) { r.relay.Cut() })
	r.relay.Release()
	r.log.await("cannot follow etcd")
	r.stop()

	r.start(t)
	r.want(t, first, found)
	r.want(t, last, cannotTell)
	r.want(t, missing, cannotTell)
	session := r.NewSession()
	session.Subscribe(key(missing))
	if got := drain(session); r.ready() || len(got) > 0 {
		t.Fatalf("with part of a copy: ready is %v, and a session was told %v", r.ready(), got)
	}
	r.relay.Restore()
	<-r.Ready()
	if got := drain(session)[missing]; got != absent {
		t.Errorf("once loaded, a session was told %q", got)
	}
	must(t, r.Await(t.Context(), r.add(t, "later.test")))
	before, _ := r.Get(key(first))
	r.stop()

	r.relay.Cut()
	r.start(t)
	if !r.ready() {
		t.Error("a complete copy is not ready without etcd")
	}
	r.want(t, last, found)
	r.want(t, missing, absent)
	after, _ := r.Get(key(first))
	if after.Position != before.Position || !bytes.Equal(after.PrivateKey, bundle.Key) {
		t.Errorf("across a restart the position went from %v to %v, or the key was lost", before.Position, after.Position)
	}
	r.stop()

	file, err := os.ReadFile(r.config.Path)
	must(t, err)
	if !bytes.Contains(file, bundle.Leaf) || bytes.Contains(file, storetest.Scalar(t, bundle.Key)) {
		t.Error("want the certificate in the file, and not its key")
	}
	r.config.Store = r.store.WithKeys(t, keyfile.New())
	if _, err := shard.Open(r.config); !errors.Is(err, sealing.ErrWrongKey) {
		t.Errorf("opening the copy with another key: %v", err)
	}
}

func TestRefusesToStart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.config.Store = r.store.WithKeys(t, keyfile.New())
	s, err := shard.Open(r.config)
	must(t, err)
	if err := s.Run(t.Context()); !errors.Is(err, sealing.ErrWrongKey) {
		t.Errorf("with no copy and the wrong key: %v", err)
	}
	refused := func(want string) {
		if _, err := shard.Open(r.config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
	refused("another process is using it")
	must(t, s.Close())
	db, err := bolt.Open(r.config.Path, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bolt.Tx) error {
		return errors.Join(stripSums(tx), tx.Bucket([]byte("meta")).Put([]byte("format"), []byte("2")))
	}))
	must(t, db.Close())
	refused(`format "2", from a later release`)
}
