package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// requestTimeout bounds a transaction, with its retries. The etcd client
	// would otherwise wait for a connection for ever.
	requestTimeout = 10 * time.Second
	// commitTimeout bounds the wait for a member that has failed since the reads, as
	// other writes are queued behind this one.
	commitTimeout = 4 * time.Second
	maxAttempts   = 32
	// maxOps is etcd's default limit on the operations of one request.
	maxOps = 128
)

// A Tx sees the store at one revision, and its own writes. It belongs to the
// function that it was given to. Every record that it returns is the caller's
// own copy.
type Tx struct {
	ctx     context.Context
	etcd    clientv3.KV
	keys    layout
	keyring *Keyring
	witness *witness
	writer  *writerID
	now     time.Time
	author  string

	identity *model.Identity
	after    stamp                       // a commit that etcd must still have when this one is made
	revision int64                       // of the snapshot; 0 until the first read
	fetched  map[string]*mvccpb.KeyValue // nil for a key that is absent
	reads    map[string]*mvccpb.KeyValue // those of them that the commit compares
	writes   map[string][]byte           // nil for a deletion
	purges   []string                    // prefixes to delete
	chains   map[string]*model.Chain     // by id, from SetCertificate
	touched  []*model.Meta               // to be given the commit's position
	events   []*model.Event              // from Record
	restored *model.Meta                 // of a deleted domain that is being put back
	undo     undoLog                     // for Try
}

// View calls fn on a snapshot of the store. Whatever fn writes is checked like
// any write and then dropped, which makes a dry run.
func (s *Store) View(ctx context.Context, fn func(*Tx) error) error { return s.ViewFrom(ctx, nil, fn) }

// ViewFrom is [Store.View], but may continue at the snapshot of an earlier [Reading].
func (s *Store) ViewFrom(ctx context.Context, from *Reading, fn func(*Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return retry(ctx, func() error {
		_, err := s.run(ctx, from, fn)
		return err
	})
}

// Update calls fn on a snapshot of the store and, unless it fails, commits its
// writes: all of them, and only if no record that it read has changed. Otherwise
// it calls fn again, so fn must start afresh each time, and should be quick.
// Records that were put or deleted then carry the position of the commit.
func (s *Store) Update(ctx context.Context, fn func(*Tx) error) error { return s.update(ctx, nil, fn) }

func (s *Store) update(ctx context.Context, from *Reading, fn func(*Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.writer.during(ctx, func() error {
		return retry(ctx, func() error {
			tx, err := s.run(ctx, from, fn)
			if err != nil {
				return err
			}
			return tx.commit()
		})
	})
}

// A Caller says for whom a write is made, and how it waits in the fair queue.
type Caller struct {
	// Name is the caller's place in the queue. However many writes one caller has waiting,
	// another's write waits for only one of them.
	Name string
	// Admit, if set, is called when the write reaches the front of its caller's queue. If it
	// fails, the write is given up, and has cost etcd nothing.
	Admit func() error
	// Optimistic runs the first attempt without the write lock, so a write that is slow to
	// prepare, fails or changes nothing delays no other. After a conflict it runs under the lock.
	Optimistic bool
	// From, if set, is an earlier reading that the first attempt may continue.
	From *Reading
}

// UpdateFor is [Store.Update] by way of the fair queue.
func (s *Store) UpdateFor(ctx context.Context, c Caller, fn func(*Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.lanes.during(ctx, c.Name, func() error {
		if c.Admit != nil {
			if err := c.Admit(); err != nil {
				return err
			}
		}
		if c.Optimistic {
			tx, err := s.run(ctx, c.From, fn)
			if err == nil && tx.Changed() {
				err = s.writer.during(ctx, tx.commit)
			}
			if !errors.Is(err, ErrConflict) {
				return err
			}
		}
		return s.update(ctx, c.From, fn)
	})
}

func retry(ctx context.Context, attempt func() error) error {
	for n := 1; ; n++ {
		err := attempt()
		if !errors.Is(err, ErrConflict) || n == maxAttempts {
			return err
		}
		select {
		case <-time.After(rand.N(time.Duration(n) * 2 * time.Millisecond)):
		case <-ctx.Done():
			return err
		}
	}
}

func (s *Store) begin(ctx context.Context) *Tx {
	return &Tx{
		ctx:     ctx,
		etcd:    s.etcd,
		keys:    s.keys,
		keyring: s.keyring,
		witness: &s.witness,
		writer:  &s.id,
		now:     time.Now(),
		fetched: make(map[string]*mvccpb.KeyValue),
		reads:   make(map[string]*mvccpb.KeyValue),
		writes:  make(map[string][]byte),
		chains:  make(map[string]*model.Chain),
	}
}

func (s *Store) run(ctx context.Context, from *Reading, fn func(*Tx) error) (*Tx, error) {
	tx, err := s.begin(ctx), s.releases.err()
	if err != nil {
		return nil, err
	}
	if tx.identity, err = tx.identify(from); err != nil {
		return nil, err
	}
	return tx, fn(tx)
}

// Position returns that of the snapshot.
func (tx *Tx) Position() model.Position {
	return model.Position{Epoch: tx.identity.GetEpoch(), Revision: tx.revision}
}

// Changed reports whether anything has been put, deleted or recorded.
func (tx *Tx) Changed() bool { return len(tx.writes)+len(tx.purges)+len(tx.events) > 0 }

func (tx *Tx) commit() error {
	if err := tx.putEvents(); err != nil {
		return err
	}
	var ops []clientv3.Op
	for key, value := range tx.writes {
		if value == nil {
			ops = append(ops, clientv3.OpDelete(key))
		} else {
			ops = append(ops, clientv3.OpPut(key, string(value)))
		}
	}
	for _, prefix := range tx.purges {
		ops = append(ops, clientv3.OpDelete(prefix, clientv3.WithPrefix()))
	}
	if len(ops) == 0 {
		return nil
	}
	writer := tx.writer.Load()
	ops = append(ops, clientv3.OpPut(tx.keys.writer(writer), ""))
	unchanged := make([]clientv3.Cmp, 0, len(tx.reads)+1)
	if tx.after.revision != 0 {
		unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(tx.keys.writer(tx.after.writer)), ">", tx.after.revision-1))
	}
	for key, kv := range tx.reads {
		unchanged = append(unchanged, clientv3.Compare(clientv3.ModRevision(key), "=", kv.GetModRevision()))
	}
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(tx.ctx), commitTimeout)
	defer cancel()
	resp, err := tx.etcd.Txn(ctx).If(unchanged...).Then(ops...).Commit()
	if errors.Is(err, rpctypes.ErrNoLeader) { // it was never proposed, so may be tried again
		return ErrConflict
	}
	if err != nil {
		tx.writer.draw() // it may have been made, and later stamps cannot vouch for it
		return etcdError(tx.ctx, err)
	}
	if !resp.Succeeded {
		return ErrConflict
	}
	tx.witness.accept(tx.identity, resp.Header.GetRevision(), stamp{writer, resp.Header.GetRevision()})
	for _, meta := range tx.touched {
		meta.Epoch, meta.Revision = tx.identity.GetEpoch(), resp.Header.GetRevision()
	}
	return nil
}

// load reads keys. A change to any of them then aborts the commit.
func (tx *Tx) load(keys ...string) error {
	if err := tx.fetch(keys...); err != nil {
		return err
	}
	for _, key := range keys {
		if _, ok := tx.reads[key]; !ok {
			tx.undo.noteRead(key)
			tx.reads[key] = tx.fetched[key]
		}
	}
	return nil
}

// fetch gets those of keys that it has yet to, in as few requests as it can. They cost
// the commit no comparison unless they are read.
func (tx *Tx) fetch(keys ...string) error {
	var wanted []string
	for _, key := range keys {
		if _, ok := tx.fetched[key]; !ok {
			wanted = append(wanted, key)
		}
	}
	slices.Sort(wanted)
	for batch := range slices.Chunk(slices.Compact(wanted), maxOps) {
		ops := make([]clientv3.Op, len(batch))
		for i, key := range batch {
			ops[i] = clientv3.OpGet(key, clientv3.WithRev(tx.revision))
		}
		resp, err := read(tx.ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			return tx.etcd.Txn(ctx).Then(ops...).Commit()
		})
		if err != nil {
			return err
		}
		if tx.revision == 0 {
			tx.revision = resp.Header.GetRevision()
		}
		for i, key := range batch {
			tx.fetched[key] = nil
			if kvs := resp.Responses[i].GetResponseRange().GetKvs(); len(kvs) > 0 {
				tx.fetched[key] = kvs[0]
			}
		}
	}
	return nil
}

// A versioned record is a tenant, site or domain.
type versioned interface {
	proto.Message
	GetMeta() *model.Meta
}

// get reads the record at key into m, and reports whether there was one.
func (tx *Tx) get(key string, m proto.Message) (bool, error) {
	value, written := tx.writes[key]
	if !written {
		if err := tx.load(key); err != nil {
			return false, err
		}
		value = tx.reads[key].GetValue()
	}
	if value == nil && (written || tx.reads[key] == nil) {
		return false, nil
	}
	if err := decode(value, m); err != nil {
		return false, fmt.Errorf("read %s: %w", key, err)
	}
	if v, ok := m.(versioned); ok && v.GetMeta() != nil {
		v.GetMeta().Epoch, v.GetMeta().Revision = tx.identity.GetEpoch(), tx.reads[key].GetModRevision()
	}
	return true, nil
}

// lookup is get for a record that should be there. If it is not, the error says
// what was missing.
func (tx *Tx) lookup(key string, m proto.Message, kind, id string) error {
	ok, err := tx.get(key, m)
	if err == nil && !ok {
		return errorf(ErrNotFound, "there is no %s %q", kind, id)
	}
	return err
}

func (tx *Tx) put(key string, m proto.Message) error {
	tx.keyring.reseal(m, tx.keyring.ID()) // so no write brings back a key that a rotation has left
	value, err := encode(m)
	if err != nil {
		return err
	}
	tx.set(key, value)
	return nil
}

func (tx *Tx) delete(key string) { tx.set(key, nil) }

// set writes value, or a deletion if that is nil.
func (tx *Tx) set(key string, value []byte) {
	tx.undo.noteWrite(key, tx.writes)
	tx.writes[key] = value
}

// purge deletes every key with a prefix.
func (tx *Tx) purge(prefix string) {
	// etcd refuses a transaction that puts a key and deletes it too.
	maps.DeleteFunc(tx.writes, func(key string, _ []byte) bool { return strings.HasPrefix(key, prefix) })
	tx.purges = append(tx.purges, prefix)
}

// succeed returns the Meta for a record that takes the place of one with old,
// which is nil if there is none. A record that brings no uid claims to be new,
// and ok is false if it is not.
func (tx *Tx) succeed(old, proposed *model.Meta) (next *model.Meta, ok bool) {
	now := tx.now.UnixMilli()
	if proposed != nil && proposed == tx.restored {
		old = proposed
	}
	if old == nil {
		next = &model.Meta{Uid: newUID(), CreateUnixMilli: now, RequestDigest: proposed.GetRequestDigest()}
	} else {
		next = proto.CloneOf(old)
	}
	next.Generation++
	next.UpdateUnixMilli = now
	next.Epoch, next.Revision = 0, 0
	tx.touched = append(tx.touched, next)
	return next, old == nil || old.GetUid() == proposed.GetUid()
}
