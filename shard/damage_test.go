package shard_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// few are the partitions of a small rig, which loads in a moment.
const few = 4

// newSmallRig returns a rig that has started, and holds only a few partitions, with n names in them.
func newSmallRig(t *testing.T, n int) (r *rig, names []string) {
	t.Helper()
	r = newRig(t)
	r.assigned = model.PartitionSet{1<<few - 1}
	for i := range n {
		names = append(names, storetest.NameIn(model.Partition(i%few), fmt.Sprintf("n%d.test", i)))
	}
	last := r.add(t, "elsewhere.test")
	for _, name := range names {
		last = r.add(t, name)
	}
	r.start(t)
	must(t, r.Await(t.Context(), last))
	return r, names
}

// until waits for the shard's status to pass a test.
func (r *rig) until(holds func(*link.Status) bool) {
	for changed := r.Changed(); !holds(r.Status()); changed = r.Changed() {
		<-changed
	}
}

// whole reports whether the shard follows etcd, with every partition.
func (r *rig) whole(s *link.Status) bool {
	return s.GetFollowing() && model.SetOf(s.GetLoaded()) == r.assigned
}

func editFile(t *testing.T, path string, edit func(*bolt.Tx) error) {
	t.Helper()
	db, err := bolt.Open(path, 0o600, nil)
	must(t, err)
	must(t, errors.Join(db.Update(edit), db.Close()))
}

// stripSums makes a file as the first release wrote it.
func stripSums(tx *bolt.Tx) error {
	meta := tx.Bucket([]byte("meta"))
	return errors.Join(tx.DeleteBucket([]byte("sums")), meta.Delete([]byte("summed")), meta.Delete([]byte("seen")), meta.Delete([]byte("gaps")))
}

func recordKey(name string) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(model.PartitionOf(name))), key(name).String()...)
}

// overwrite changes a file in place, as a failing disk would.
func overwrite(t *testing.T, path string, edit func(data []byte)) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	data := make([]byte, 1<<20) // bbolt grows the file far beyond what these tests fill
	_, err = file.ReadAt(data, 0)
	must(t, err)
	edit(data)
	_, err = file.WriteAt(data, 0)
	must(t, err)
}

// flipIn flips a bit in every occurrence of a text that follows a prefix.
func flipIn(data []byte, prefix, text string) {
	altered := []byte(prefix + text)
	altered[len(prefix)] ^= 1
	copy(data, bytes.ReplaceAll(data, []byte(prefix+text), altered))
}

func TestDamageIsNeverServedAndTheCopyReloads(t *testing.T) {
	t.Parallel()
	for kind, damage := range map[string]func(t *testing.T, path, name string){
		"a bit of a value": func(t *testing.T, path, _ string) {
			t.Helper()
			overwrite(t, path, func(data []byte) { flipIn(data, "", "acme") })
		},
		"a bit of a key": func(t *testing.T, path, name string) {
			t.Helper()
			overwrite(t, path, func(data []byte) {
				flipIn(data, string(recordKey(name)[:len(recordKey(name))-1]), "t\x01") // a value starts with its format
			})
		},
		"the same bit of a key and of its checksum's key": func(t *testing.T, path, name string) {
			t.Helper()
			overwrite(t, path, func(data []byte) { flipIn(data, string(recordKey(name)[:len(recordKey(name))-1]), "t") })
		},
		"zeroed pages": func(t *testing.T, path, _ string) {
			t.Helper()
			overwrite(t, path, func(data []byte) { clear(data[2*os.Getpagesize():]) })
		},
		"zeroed meta pages": func(t *testing.T, path, _ string) {
			t.Helper()
			overwrite(t, path, func(data []byte) { clear(data[:2*os.Getpagesize()]) })
		},
		"cut short": func(t *testing.T, path, _ string) {
			t.Helper()
			must(t, os.Truncate(path, int64(2*os.Getpagesize())))
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r, names := newSmallRig(t, 40)
			for _, running := range []bool{true, false} {
				r.relay.Cut()
				r.log.await("cannot follow etcd")
				if !running {
					r.stop()
				}
				damage(t, r.config.Path, names[0])
				if !running {
					r.start(t)
				}
				r.want(t, names[0], cannotTell)
				if r.Holds(0) || r.Health().GetDamage() == "" {
					t.Errorf("running=%v: the partition is listed as loaded, or the damage is not told of: %v", running, r.Health())
				}
				r.relay.Restore()
				r.until(r.whole)
				for _, name := range names {
					r.want(t, name, found)
				}
			}
		})
	}
}

func TestALostRecordIsNotAbsentAndTheRestIsServedWithoutEtcd(t *testing.T) {
	t.Parallel()
	r, names := newSmallRig(t, few)
	r.stop()
	editFile(t, r.config.Path, func(tx *bolt.Tx) error { return tx.Bucket([]byte("records")).Delete(recordKey(names[0])) })
	r.relay.Cut()
	r.start(t)
	r.log.await("the copy is damaged") // which nobody has asked for
	r.want(t, names[0], cannotTell)
	r.want(t, names[1], found)
}

// Bits are flipped where they do most harm: in the headers of pages, and the entries after those.
func TestNoDamageGivesAWrongAnswer(t *testing.T) {
	t.Parallel()
	r, names := newSmallRig(t, 120)
	r.store.Delete(t, "acme", names[0])
	must(t, r.Await(t.Context(), r.store.Delete(t, "acme", names[1])))
	truth := make(map[string]model.Answer)
	for _, name := range names {
		truth[name], _ = r.Get(key(name))
	}
	config := shard.Config{Path: filepath.Join(t.TempDir(), "shard.db"), Store: r.store.Replica(), Log: slog.New(slog.DiscardHandler)}
	must(t, r.CopyFile(config.Path))
	sound, err := os.ReadFile(config.Path)
	must(t, err)

	page, noticed := os.Getpagesize(), 0
	for seed := range uint64(600) {
		random, data := rand.New(rand.NewPCG(seed, 0)), bytes.Clone(sound)
		switch at := random.IntN(len(data)/page) * page; seed % 10 {
		case 0:
			clear(data[at : at+page])
		case 1:
			data = data[:at+random.IntN(page)]
		case 2:
			copy(data[at:at+page], sound[random.IntN(len(data)/page)*page:])
		case 3, 4:
			data[at+random.IntN(page)] ^= 1 << random.IntN(8)
		default:
			data[at+random.IntN(64)] ^= 1 << random.IntN(8)
		}
		must(t, os.WriteFile(config.Path, data, 0o600))
		s, err := shard.Open(config)
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for name, want := range truth {
			if got, known := s.Get(key(name)); known && (!proto.Equal(got.Record, want.Record) || want.Position.Before(got.Position)) {
				t.Fatalf("seed %d: %s is %v at %v, want %v at %v", seed, name, got.Record, got.Position, want.Record, want.Position)
			}
		}
		if s.Health().GetDamage() != "" {
			noticed++
		}
		must(t, s.Close())
	}
	t.Logf("%d of 600 were noticed; the rest were of bytes that are not in use", noticed)
	if noticed < 150 {
		t.Error("the damage has mostly missed")
	}
}

func TestABranchThatLeadsToItselfEndsNoProcess(t *testing.T) {
	t.Parallel()
	r, names := newSmallRig(t, 80)
	r.stop()
	var root int
	editFile(t, r.config.Path, func(tx *bolt.Tx) error {
		root = int(tx.Bucket([]byte("records")).Root())
		return nil
	})
	overwrite(t, r.config.Path, func(data []byte) { binary.NativeEndian.PutUint64(data[root*os.Getpagesize()+24:], uint64(root)) })
	r.start(t)
	r.log.await("has two uses")
	r.until(r.whole)
	r.want(t, names[0], found)
}

func TestAFileWithoutChecksumsIsServedAndThenCheckedAgainstEtcd(t *testing.T) {
	t.Parallel()
	r, names := newSmallRig(t, 2*few)
	r.stop()
	editFile(t, r.config.Path, func(tx *bolt.Tx) error {
		return errors.Join(stripSums(tx), tx.Bucket([]byte("records")).Delete(recordKey(names[0])))
	})
	r.relay.Cut()
	r.start(t)
	r.want(t, names[1], found)
	session := r.NewSession()
	session.Subscribe(key(names[0]))
	r.relay.Restore()
	for drain(session)[names[0]] != found {
		<-session.Wake()
	}
	must(t, r.Await(t.Context(), r.add(t, "later.test")))
	r.stop()

	editFile(t, r.config.Path, func(tx *bolt.Tx) error { return tx.Bucket([]byte("records")).Delete(recordKey(names[1])) })
	r.relay.Cut()
	r.start(t)
	r.want(t, names[2], found)
	r.want(t, names[1], cannotTell)
}
