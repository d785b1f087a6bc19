package shard_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// crashed returns the shard that would start, without etcd, if this one were killed now.
func (r *rig) crashed(t *testing.T) *rig {
	t.Helper()
	config := r.config
	config.Path = filepath.Join(t.TempDir(), "shard.db")
	must(t, r.CopyFile(config.Path))
	s, err := shard.Open(config)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return &rig{Shard: s}
}

func TestAChangeIsToldBeforeItIsWrittenAndAwaitedUntilAfter(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t)
	must(t, r.Await(t.Context(), r.add(t, "old.test")))
	session := r.NewSession()
	session.Subscribe(key("old.test"))
	<-session.Wake()
	session.Drain()

	release, err := r.HoldWrites()
	must(t, err)
	release = sync.OnceValue(release)
	t.Cleanup(func() { must(t, release()) })
	deleted := r.store.Delete(t, "acme", "old.test")

	for drain(session)["old.test"] != absent {
		<-session.Wake()
	}
	if domains, err := r.Domains(model.PartitionOf("old.test")); err != nil || len(domains) > 0 {
		t.Errorf("the partition lists %v, with error %v", domains, err)
	}
	if answer, _ := r.crashed(t).Get(key("old.test")); answer.Record == nil || !answer.Position.Before(deleted) {
		t.Errorf("a file that lacks the deletion at %v gives %v at %v", deleted, answer.Record, answer.Position)
	}
	brief, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := r.Await(brief, deleted); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("waiting for a change that the file lacks: %v", err)
	}

	must(t, release())
	must(t, r.Await(t.Context(), deleted))
	r.crashed(t).want(t, "old.test", absent)
}

func TestACrashLeavesATrueCopy(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.start(t)
	<-r.Ready()
	written := make(map[string]model.Position)
	for i := range 200 {
		name := storetest.NameIn(model.Partition(i%3), fmt.Sprintf("n%d.test", i))
		written[name] = r.add(t, name)
		if i%20 != 19 {
			continue
		}
		for when, copied := range map[string]*rig{"running": r, "after a crash": r.crashed(t)} {
			for name, at := range written {
				if answer, known := copied.Get(key(name)); !known || (answer.Record == nil) != answer.Position.Before(at) {
					t.Fatalf("%s: %s, written at %v, is %s at %v", when, name, at, verdict(answer, known), answer.Position)
				}
			}
		}
	}
}

func TestPartitionsThatAreTakenAwayLeaveTheFileAndCanComeBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kept, lost := storetest.NameIn(0, "test"), storetest.NameIn(model.Partitions-1, "test")
	r.add(t, lost)
	r.start(t)
	must(t, r.Await(t.Context(), r.add(t, kept)))

	var first model.PartitionSet
	first.Add(0)
	r.Assign(first)
	r.want(t, lost, cannotTell)
	for r.crashed(t).Holds(model.Partitions - 1) {
		must(t, r.Await(t.Context(), r.store.Put(t, r.store.Serving(t, kept))))
	}
	if domains, err := r.Domains(model.Partitions - 1); err != nil || len(domains) > 0 {
		t.Errorf("a partition that was dropped lists %v, with error %v", domains, err)
	}
	r.want(t, kept, found)

	session := r.NewSession()
	session.Subscribe(key(lost))
	r.Assign(model.AllPartitions())
	for drain(session)[lost] != found {
		<-session.Wake()
	}
	r.crashed(t).want(t, lost, found)
}
