package backup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"iter"
	"path"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

const (
	// maxLoadBytes keeps a transaction beneath etcd's default limit of 1.5 MiB.
	maxLoadBytes = 512 << 10
	// maxLogBytes is about how much of the log of events is gathered before it is written.
	maxLogBytes = 16 << 20
)

var errSuperseded = errors.New("another restore has taken its place")

// A loader makes etcd agree with the entries of a backup, which it is given in order. It walks
// what etcd has alongside, and writes only what differs. So a restore that is run again goes
// on where it stopped, and one over a similar store takes little of etcd's quota.
type loader struct {
	store *store.Store
	mark  int64 // the revision of [schema.Restoring], which every write compares

	revocations *revocations

	next    func() (string, *mvccpb.KeyValue, bool)
	key     string           // the first in etcd that has not been dealt with
	stored  *mvccpb.KeyValue // its value; nil if there are no more
	scanErr error

	ops      []clientv3.Op
	bytes    int
	segments [][]*model.BackupEntry
	logBytes int
}

// open starts the walk through etcd. It is always ahead of the writes, and sees none of them.
func (l *loader) open(ctx context.Context) (stop func()) {
	l.next, stop = iter.Pull2(func(yield func(string, *mvccpb.KeyValue) bool) {
		l.scanErr = l.store.Scan(ctx, "", 0, func(key string, kv *mvccpb.KeyValue) error {
			if inBackup(key) && !yield(key, kv) {
				return context.Canceled
			}
			return nil
		})
	})
	l.advance()
	return stop
}

func (l *loader) advance() { l.key, l.stored, _ = l.next() }

// dropWhile deletes the next keys in etcd for as long as they are surplus.
func (l *loader) dropWhile(ctx context.Context, surplus func(key string) bool) error {
	for ; l.stored != nil && surplus(l.key); l.advance() {
		if err := l.queue(ctx, clientv3.OpDelete(l.key)); err != nil {
			return err
		}
	}
	return l.scanErr
}

func (l *loader) add(ctx context.Context, e *model.BackupEntry) error {
	key := string(e.GetKey())
	if err := l.dropWhile(ctx, func(stored string) bool { return stored < key }); err != nil {
		return err
	}
	same, stored := false, l.stored != nil && l.key == key
	admitted, err := l.revocations.admit(e, stored)
	if err != nil || !admitted {
		return err
	}
	if stored {
		same = bytes.Equal(l.stored.GetValue(), e.GetValue())
		l.advance()
	}
	switch {
	case e.GetRevision() != 0:
		return l.addEvent(ctx, e)
	case same:
		return nil
	}
	return l.put(ctx, e)
}

// close deletes what is left, and writes all that is waiting.
func (l *loader) close(ctx context.Context) error {
	if err := l.dropWhile(ctx, func(string) bool { return true }); err != nil {
		return err
	}
	if err := l.flushLog(ctx); err != nil {
		return err
	}
	return l.flush(ctx)
}

func (l *loader) addEvent(ctx context.Context, e *model.BackupEntry) error {
	segment := func(e *model.BackupEntry) string { return path.Dir(string(e.GetKey())) }
	if n := len(l.segments); n == 0 || segment(l.segments[n-1][0]) != segment(e) {
		if n == store.MaxOps || l.logBytes > maxLogBytes {
			if err := l.flushLog(ctx); err != nil {
				return err
			}
		}
		l.segments = append(l.segments, nil)
	}
	last := &l.segments[len(l.segments)-1]
	*last, l.logBytes = append(*last, e), l.logBytes+len(e.GetValue())
	return nil
}

// flushLog writes the segments that have been gathered. Within one, the order of records is
// that of their revisions, so each needs a transaction of its own. It can share that with a
// record of every other segment.
func (l *loader) flushLog(ctx context.Context) error {
	longest := 0
	for _, records := range l.segments {
		slices.SortFunc(records, func(a, b *model.BackupEntry) int { return cmp.Compare(a.GetRevision(), b.GetRevision()) })
		longest = max(longest, len(records))
	}
	for i := range longest {
		for _, records := range l.segments {
			if i >= len(records) {
				continue
			}
			if err := l.put(ctx, records[i]); err != nil {
				return err
			}
		}
		if err := l.flush(ctx); err != nil {
			return err
		}
	}
	l.segments, l.logBytes = nil, 0
	return nil
}

func (l *loader) put(ctx context.Context, e *model.BackupEntry) error {
	return l.queue(ctx, clientv3.OpPut(string(e.GetKey()), string(e.GetValue())))
}

func (l *loader) queue(ctx context.Context, op clientv3.Op) error {
	size := len(op.KeyBytes()) + len(op.ValueBytes())
	if len(l.ops) == store.MaxOps || l.bytes+size > maxLoadBytes {
		if err := l.flush(ctx); err != nil {
			return err
		}
	}
	l.ops, l.bytes = append(l.ops, op), l.bytes+size
	return nil
}

func (l *loader) flush(ctx context.Context) error {
	if len(l.ops) == 0 {
		return nil
	}
	resp, err := l.commit(ctx, l.ops)
	if err == nil && !resp.Succeeded {
		return errSuperseded
	}
	l.ops, l.bytes = l.ops[:0], 0
	return err
}

// replaceMark ends the restore by giving the store an identity.
func (l *loader) replaceMark(ctx context.Context, identity []byte) error {
	resp, err := l.commit(ctx, []clientv3.Op{clientv3.OpDelete(schema.Restoring.Key()), clientv3.OpPut(schema.Identity.Key(), string(identity))}, clientv3.OpGet(schema.Identity.Key()))
	if err != nil || resp.Succeeded {
		return err
	}
	if kvs := resp.Responses[0].GetResponseRange().GetKvs(); len(kvs) == 0 || !bytes.Equal(kvs[0].GetValue(), identity) {
		return errSuperseded
	}
	return nil // the reply to an earlier try was lost
}

// commit makes writes, if the mark is still this restore's. They can be repeated like a read,
// so a restore outlasts an election.
func (l *loader) commit(ctx context.Context, ops []clientv3.Op, otherwise ...clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, store.BulkTimeout)
	defer cancel()
	ours := clientv3.Compare(clientv3.ModRevision(schema.Restoring.Key()), "=", l.mark)
	return store.Repeat(ctx, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return l.store.Namespace().Txn(ctx).If(ours).Then(ops...).Else(otherwise...).Commit()
	})
}
