package store

import (
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// A Listed is a record of a list, with the cursor that resumes the list after it.
//
// Every list returns up to limit records, from the start if its cursor is empty,
// and fewer only at its end. The order is by partition. Which records it has is
// decided by the snapshot, so list before writing. Those that it returns are read like
// any other, but one that is added meanwhile aborts no commit. A cursor that is not of
// that list gives [ErrCursor] or some place in the list, and never a record from
// outside it.
type Listed[T any] struct {
	Record T
	Cursor string
}

// Collect turns cursors into records, reading them in bulk. For each, plan gives
// the keys to read and a function that then gets the record.
func Collect[T any](tx *Tx, cursors []string, plan func(cursor string) ([]string, func() (T, error))) ([]Listed[T], error) {
	var keys []string
	getters := make([]func() (T, error), len(cursors))
	for i, cursor := range cursors {
		var needed []string
		needed, getters[i] = plan(cursor)
		keys = append(keys, needed...)
	}
	if err := tx.Load(keys...); err != nil {
		return nil, err
	}
	list := make([]Listed[T], len(cursors))
	for i, get := range getters {
		record, err := get()
		if err != nil {
			return nil, err
		}
		list[i] = Listed[T]{record, cursors[i]}
	}
	return list, nil
}

// ErrBadCursor is the [ErrCursor] of a list.
var ErrBadCursor = Errorf(ErrCursor, "not a page token of this list")

// Page returns up to limit keys of a partitioned class that come after cursor,
// without the class's prefix. If only is set, just those that start with it.
//
// etcd walks the whole of a range however small the limit, so paging through a
// large one is quadratic. So Page reads one partition first, and widens its range
// only while that leaves the page unfilled.
func Page(tx *Tx, class, only, cursor string, limit int) ([]string, error) {
	from, partition := class, 0
	if cursor != "" {
		digits, _, _ := strings.Cut(cursor, "/")
		p, err := strconv.ParseUint(digits, 16, 16)
		if err != nil || p >= model.Partitions || !strings.HasPrefix(class+cursor, only) {
			return nil, ErrBadCursor
		}
		from, partition = class+cursor+"\x00", int(p)
	}
	var keys []string
	for span := 1; partition < model.Partitions && len(keys) < limit; span *= 4 {
		partition = min(partition+span, model.Partitions)
		to := schema.Within(class, model.Partition(partition))
		if only != "" {
			from, to, partition = max(from, only), clientv3.GetPrefixRangeEnd(only), model.Partitions
		}
		more, err := KeysIn(tx, from, to, limit-len(keys))
		if err != nil {
			return nil, err
		}
		for _, key := range more {
			keys = append(keys, key[len(class):])
		}
		from = to
	}
	return keys, nil
}

// KeysIn returns up to limit keys from the half-open range given.
func KeysIn(tx *Tx, from, to string, limit int) ([]string, error) {
	resp, err := tx.Range(from, clientv3.WithRange(to), clientv3.WithLimit(int64(limit)), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	keys := make([]string, len(resp.Kvs))
	for i, kv := range resp.Kvs {
		keys[i] = string(kv.GetKey())
	}
	return keys, nil
}

// Beneath returns up to limit records with a prefix, or all if that is 0. It sees only
// the snapshot, and a change to them aborts no commit.
func Beneath(tx *Tx, prefix string, limit int64) ([]*mvccpb.KeyValue, error) {
	resp, err := tx.Range(prefix, clientv3.WithPrefix(), clientv3.WithLimit(limit))
	if err != nil {
		return nil, err
	}
	return resp.Kvs, nil
}

// PresentKeys returns the first keys with a prefix, as the transaction's own writes leave them.
func PresentKeys(tx *Tx, prefix string, limit int) ([]string, error) {
	keys, err := KeysIn(tx, prefix, clientv3.GetPrefixRangeEnd(prefix), limit+MaxOps)
	for key := range tx.writes {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	keys = slices.DeleteFunc(keys, func(key string) bool {
		value, written := tx.writes[key]
		return written && value == nil
	})
	slices.Sort(keys)
	keys = slices.Compact(keys)
	return keys[:min(len(keys), limit)], err
}

// SplitCursor splits "P/<tenant>/P/<hostname>" around the tenant's slash.
func SplitCursor(cursor string) (tenant, rest string) {
	_, cursor, _ = strings.Cut(cursor, "/")
	tenant, rest, _ = strings.Cut(cursor, "/")
	return tenant, rest
}
