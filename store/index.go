package store

import (
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// largeTenant is the number of domains from which a tenant's index is never part of a
	// wider range, as etcd would walk all of it.
	largeTenant = 1000
	// manyTenants is the number of usage records in one read that stops its range from widening.
	manyTenants = 500
)

// splitIndexCursor splits "P/<tenant>/P/<hostname>" around the tenant's slash.
func splitIndexCursor(cursor string) (tenant, rest string) {
	_, cursor, _ = strings.Cut(cursor, "/")
	tenant, rest, _ = strings.Cut(cursor, "/")
	return tenant, rest
}

// pageIndex pages through the index of a tenant's domains, or of all if that is empty.
func (tx *Tx) pageIndex(tenant, cursor string, limit int) ([]string, error) {
	current, rest := splitIndexCursor(cursor)
	if cursor == "" {
		current = tenant
	} else if current == "" || tenant != "" && current != tenant {
		return nil, errBadCursor
	}
	p := indexPage{tx: tx, room: limit, from: tx.keys.indexes()}
	first := 0
	if current != "" {
		p.readTenant(tx.keys.index(current), rest)
		first = int(model.PartitionOf(current))
	}
	if tenant == "" {
		p.readPartitions(first)
	}
	return p.cursors, p.err
}

// An indexPage is a page of the index that is being filled. Its reads do nothing once it
// is full or has an error.
type indexPage struct {
	tx      *Tx
	from    string // the key at which the next read starts
	room    int
	cursors []string
	err     error
}

func (p *indexPage) open() bool { return p.room > 0 && p.err == nil }

func (p *indexPage) add(prefix string, keys []string, err error) {
	for _, key := range keys {
		p.cursors = append(p.cursors, strings.TrimPrefix(prefix+key, p.tx.keys.indexes()))
	}
	p.room, p.err = p.room-len(keys), err
}

// readTenant reads what follows cursor in one tenant's index, by its own partitions.
func (p *indexPage) readTenant(index, cursor string) {
	if p.open() {
		keys, err := p.tx.page(index, "", cursor, p.room)
		p.add(index, keys, err)
		p.from = clientv3.GetPrefixRangeEnd(index)
	}
}

// readTo reads all that lies before a key, as one range.
func (p *indexPage) readTo(end string) {
	if p.open() {
		keys, err := p.tx.keysIn(p.from, end, p.room)
		p.add("", keys, err)
		p.from = end
	}
}

// readPartitions reads on from within partition first. Its ranges widen as those of
// [Tx.page] do, but stop short of each large tenant.
func (p *indexPage) readPartitions(first int) {
	for span := 1; first < model.Partitions && p.open(); {
		end := min(first+span, model.Partitions)
		var large []string
		var tenants int
		large, tenants, p.err = p.tx.largeIndexes(model.Partition(first), model.Partition(end))
		for _, index := range large {
			if index >= p.from {
				p.readTo(index)
				p.readTenant(index, "")
			}
		}
		p.readTo(within(p.tx.keys.indexes(), model.Partition(end)))
		if first = end; tenants < manyTenants {
			span *= 4
		}
	}
}

// largeIndexes returns, in order, the prefixes of the indexes of the large tenants in a
// half-open range of partitions, and how many tenants that range has in all.
func (tx *Tx) largeIndexes(first, end model.Partition) (large []string, tenants int, _ error) {
	class := tx.keys.usages(model.KindTenant)
	resp, err := readRange(tx.ctx, tx.etcd, within(class, first), clientv3.WithRange(within(class, end)), clientv3.WithRev(tx.revision))
	if err != nil {
		return nil, 0, err
	}
	usage := new(model.Usage)
	for _, kv := range resp.Kvs {
		// A count that is damaged must not stop a list, and may be of any size.
		if usage.Reset(); decode(kv.GetValue(), usage) != nil || usage.GetDomains() >= largeTenant {
			large = append(large, tx.keys.indexes()+string(kv.GetKey()[len(class):])+"/")
		}
	}
	slices.Sort(large) // "a" comes before "a-b", but "a/" after "a-b/"
	return large, len(resp.Kvs), nil
}
