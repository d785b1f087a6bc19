package store

import (
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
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

// Tenants lists tenants. Their usage is read with them.
func (tx *Tx) Tenants(cursor string, limit int) ([]Listed[*model.Tenant], error) {
	return listUsed(tx, model.KindTenant, "", cursor, limit, func(id string) (*model.Tenant, error) {
		return tx.Tenant(id)
	})
}

// Sites lists the sites of a tenant, or of all if that is empty. Their usage is
// read with them.
func (tx *Tx) Sites(tenant, cursor string, limit int) ([]Listed[*model.Site], error) {
	return listUsed(tx, model.KindSite, tenant, cursor, limit, func(id string) (*model.Site, error) {
		tenant, id, _ := strings.Cut(id, "/")
		return tx.Site(tenant, id)
	})
}

// listUsed lists tenants or sites by way of their usage records.
func listUsed[T any](tx *Tx, kind model.Kind, tenant, cursor string, limit int, get func(id string) (T, error)) ([]Listed[T], error) {
	cursors, err := tx.pageUsed(kind, tenant, cursor, limit)
	if err != nil {
		return nil, err
	}
	return collect(tx, cursors, func(cursor string) ([]string, func() (T, error)) {
		key := model.Key{Kind: kind, ID: cursor[partitionWidth:]}
		return []string{tx.keys.serving(key), tx.keys.usage(key)}, func() (T, error) { return get(key.ID) }
	})
}

// pageUsed pages through tenants or sites. Only sites can be those of one tenant.
func (tx *Tx) pageUsed(kind model.Kind, tenant, cursor string, limit int) ([]string, error) {
	only := ""
	if tenant != "" {
		only = tx.keys.usage(model.SiteKey(tenant, ""))
	}
	return tx.page(tx.keys.usages(kind), only, cursor, limit)
}

// Tokens lists the tokens of a tenant, or all tokens if that is nil.
func (tx *Tx) Tokens(tenant *model.Tenant, cursor string, limit int) ([]Listed[*model.Token], error) {
	only := ""
	if tenant != nil {
		only = tx.keys.token(tokenOwner(tenant))
	}
	cursors, err := tx.page(tx.keys.tokens(), only, cursor, limit)
	if err != nil {
		return nil, err
	}
	return collect(tx, cursors, func(cursor string) ([]string, func() (*model.Token, error)) {
		id := cursor[partitionWidth:]
		return []string{tx.keys.token(id)}, func() (*model.Token, error) { return tx.Token(id) }
	})
}

// Domains lists the domains of a tenant, or of all if that is empty. Their sites, and the
// wildcards above them, are read with them.
func (tx *Tx) Domains(tenant, cursor string, limit int) ([]Listed[*model.Domain], error) {
	cursors, err := tx.pageIndex(tenant, cursor, limit)
	if err != nil {
		return nil, err
	}
	list, err := collect(tx, cursors, func(cursor string) ([]string, func() (*model.Domain, error)) {
		tenant, rest := splitIndexCursor(cursor)
		_, text, _ := strings.Cut(rest, "/")
		name, err := hostname.Parse(text)
		if err != nil {
			return nil, func() (*model.Domain, error) { return tx.domain(tenant, text) }
		}
		return append(tx.domainKeys(tenant, name), tx.keys.status(text, tenant), tx.keys.check(text, tenant)), func() (*model.Domain, error) { return tx.Domain(tenant, name) }
	})
	if err != nil {
		return nil, err
	}
	var sites []string
	for _, listed := range list {
		if ref := listed.Record.GetSite(); ref != nil {
			sites = append(sites, tx.keys.serving(ref.Key()))
		}
	}
	return list, tx.load(sites...)
}

// collect turns cursors into records, reading them in bulk. For each, plan gives
// the keys to read and a function that then gets the record.
func collect[T any](tx *Tx, cursors []string, plan func(cursor string) ([]string, func() (T, error))) ([]Listed[T], error) {
	var keys []string
	getters := make([]func() (T, error), len(cursors))
	for i, cursor := range cursors {
		var needed []string
		needed, getters[i] = plan(cursor)
		keys = append(keys, needed...)
	}
	if err := tx.load(keys...); err != nil {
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

var errBadCursor = errorf(ErrCursor, "not a page token of this list")

// page returns up to limit keys of a partitioned class that come after cursor,
// without the class's prefix. If only is set, just those that start with it.
//
// etcd walks the whole of a range however small the limit, so paging through a
// large one is quadratic. page reads one partition first, and widens its range
// only while that leaves the page unfilled.
func (tx *Tx) page(class, only, cursor string, limit int) ([]string, error) {
	from, partition := class, 0
	if cursor != "" {
		digits, _, _ := strings.Cut(cursor, "/")
		p, err := strconv.ParseUint(digits, 16, 16)
		if err != nil || p >= model.Partitions || !strings.HasPrefix(class+cursor, only) {
			return nil, errBadCursor
		}
		from, partition = class+cursor+"\x00", int(p)
	}
	var keys []string
	for span := 1; partition < model.Partitions && len(keys) < limit; span *= 4 {
		partition = min(partition+span, model.Partitions)
		to := within(class, model.Partition(partition))
		if only != "" {
			from, to, partition = max(from, only), clientv3.GetPrefixRangeEnd(only), model.Partitions
		}
		more, err := tx.keysIn(from, to, limit-len(keys))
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

// keysIn returns up to limit keys from the half-open range given.
func (tx *Tx) keysIn(from, to string, limit int) ([]string, error) {
	resp, err := readRange(tx.ctx, tx.etcd, from, clientv3.WithRange(to), clientv3.WithRev(tx.revision),
		clientv3.WithLimit(int64(limit)), clientv3.WithKeysOnly())
	if err != nil {
		return nil, err
	}
	keys := make([]string, len(resp.Kvs))
	for i, kv := range resp.Kvs {
		keys[i] = string(kv.GetKey())
	}
	return keys, nil
}
