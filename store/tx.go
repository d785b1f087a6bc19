package store

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sealing"
)

const (
	// RequestTimeout bounds a transaction, with its retries. The etcd client
	// would otherwise wait for a connection for ever.
	RequestTimeout = 10 * time.Second
	// commitTimeout bounds the wait for a member that has failed since the reads, as
	// other writes are queued behind this one.
	commitTimeout = 4 * time.Second
	maxAttempts   = 32
	// MaxOps is etcd's default limit on the operations of one request.
	MaxOps = 128
)

// A Tx sees the store at one revision, and its own writes. It belongs to the
// function that it was given to. Every record that it returns is the caller's
// own copy.
type Tx struct {
	ctx     context.Context
	etcd    clientv3.KV
	root    string
	keyring *sealing.Keyring
	fence   *fence
	writer  *writerID
	now     time.Time
	author  string
	person  string

	identity  *model.Identity
	after     stamp                       // a commit that etcd must still have when this one is made
	revision  int64                       // of the snapshot; 0 until the first read
	fetched   map[string]*mvccpb.KeyValue // nil for a key that is absent
	reads     map[string]*mvccpb.KeyValue // those of them that the commit compares
	writes    map[string][]byte           // nil for a deletion
	purges    []string                    // prefixes to delete
	ranged    bool                        // see Range
	bytesRead int
	offered   map[model.Key]model.Record // see Offer
	touched   []*model.Meta              // to be given the commit's position
	events    []*model.Event             // from Record
	effects   []*model.Event             // from RecordEffects
	undo      undoLog                    // for Try
	standIn   StandIn                    // see Through
}

// Root returns the prefix that etcd has before every key of the store.
func (tx *Tx) Root() string { return tx.root }

// Now returns when the transaction began. Every time that it stores is this one.
func (tx *Tx) Now() time.Time { return tx.now }

// Keyring returns the keys that seal the store's secrets.
func (tx *Tx) Keyring() *sealing.Keyring { return tx.keyring }

// Identity returns the store's identity, as the snapshot has it.
func (tx *Tx) Identity() *model.Identity { return tx.identity }

// Position returns that of the snapshot.
func (tx *Tx) Position() model.Position {
	return model.Position{Epoch: tx.identity.GetEpoch(), Revision: tx.revision}
}

// Changed reports whether anything has been put, deleted or recorded.
func (tx *Tx) Changed() bool { return len(tx.writes)+len(tx.purges)+len(tx.events) > 0 }

// Load reads keys. A change to any of them then aborts the commit.
func (tx *Tx) Load(keys ...string) error {
	if err := tx.Prefetch(keys...); err != nil {
		return err
	}
	for _, key := range keys {
		if _, ok := tx.reads[key]; !ok && !tx.standsIn(key) {
			tx.undo.noteRead(key)
			tx.reads[key] = tx.fetched[key]
		}
	}
	return nil
}

// Prefetch gets those of keys that it has yet to, in as few requests as it can. They cost
// the commit no comparison unless they are read.
func (tx *Tx) Prefetch(keys ...string) error {
	var wanted []string
	for _, key := range keys {
		if _, ok := tx.fetched[key]; !ok && !tx.standsIn(key) {
			wanted = append(wanted, key)
		}
	}
	slices.Sort(wanted)
	for batch := range slices.Chunk(slices.Compact(wanted), MaxOps) {
		ops := make([]clientv3.Op, len(batch))
		for i, key := range batch {
			ops[i] = clientv3.OpGet(key, clientv3.WithRev(tx.revision))
		}
		resp, err := Repeat(tx.ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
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
				tx.bytesRead += len(kvs[0].GetValue())
			}
		}
	}
	return nil
}

// Get reads the record at key into m, and reports whether there was one.
func (tx *Tx) Get(key string, m proto.Message) (bool, error) {
	value, revision, err := tx.read(key)
	if value == nil {
		return false, err
	}
	if err := schema.Decode(value, m); err != nil {
		return false, fmt.Errorf("read %s%s: %w", tx.root, key, err)
	}
	if v, ok := m.(versioned); ok && v.GetMeta() != nil {
		v.GetMeta().Epoch, v.GetMeta().Revision = tx.identity.GetEpoch(), revision
	}
	return true, nil
}

// read returns the value at key, or nil if there is none, and the revision of what the snapshot has there.
func (tx *Tx) read(key string) (value []byte, revision int64, _ error) {
	if value, written := tx.writes[key]; written {
		return value, tx.reads[key].GetModRevision(), nil
	}
	if tx.standsIn(key) {
		return tx.standIn.Value(key), tx.revision, nil
	}
	if err := tx.Load(key); err != nil || tx.reads[key] == nil {
		return nil, 0, err
	}
	if value = tx.reads[key].GetValue(); value == nil {
		value = []byte{} // damaged, which is not the same as gone
	}
	return value, tx.reads[key].GetModRevision(), nil
}

// Lookup is [Tx.Get] for a record that should be there. If it is not, the error says
// what was missing.
func Lookup(tx *Tx, key string, m proto.Message, kind, id string) error {
	ok, err := tx.Get(key, m)
	if err == nil && !ok {
		return Errorf(ErrNotFound, "there is no %s %q", kind, id)
	}
	return err
}

// Put writes m at key, where the schema has to declare its type.
func (tx *Tx) Put(key string, m proto.Message) error {
	kind := schema.KindOf(key)
	if !kind.Holds(m) {
		return fmt.Errorf("write %s: the schema declares no %T there", key, m)
	}
	tx.keyring.Reseal(kind, m, tx.keyring.ID()) // so no write brings back a key that a rotation has left
	value, err := schema.Encode(m)
	if err != nil {
		return err
	}
	tx.set(key, value)
	if value[0] == schema.GuardedFormat && kind.BackedUp && !tx.identity.GetGuarded() {
		return tx.guardIdentity()
	}
	return nil
}

// Mark writes a key that has no value.
func (tx *Tx) Mark(key string) { tx.set(key, []byte{}) }

// Delete deletes a key, if it is there.
func (tx *Tx) Delete(key string) { tx.set(key, nil) }

// set writes value, or a deletion if that is nil.
func (tx *Tx) set(key string, value []byte) {
	tx.undo.noteWrite(key, tx.writes)
	tx.writes[key] = value
}

// DeletePrefix deletes every key with a prefix.
func (tx *Tx) DeletePrefix(prefix string) {
	// etcd refuses a transaction that puts a key and deletes it too.
	maps.DeleteFunc(tx.writes, func(key string, _ []byte) bool { return strings.HasPrefix(key, prefix) })
	tx.purges = append(tx.purges, prefix)
}

// Stored returns what the snapshot has at a key that has been loaded, or nil if it has nothing.
func (tx *Tx) Stored(key string) *mvccpb.KeyValue { return tx.reads[key] }

// Staged reports whether the transaction is to put key.
func (tx *Tx) Staged(key string) bool { return tx.writes[key] != nil }

// Range reads from the snapshot, and does not see the transaction's own writes. A change to
// what it returns aborts no commit.
func (tx *Tx) Range(key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	tx.ranged = true
	return ReadRange(tx.ctx, tx.etcd, key, append(options, clientv3.WithRev(tx.revision))...)
}

// Offer keeps at hand a shared record that is stored only while something refers to it, such as
// a chain. Whoever writes the first reference takes it with [Tx.Offered].
func (tx *Tx) Offer(r model.Record) { tx.offered[r.Key()] = r }

// Offered returns the record that was offered under key, or nil.
func (tx *Tx) Offered(key model.Key) model.Record { return tx.offered[key] }
