package domaindb

import (
	"slices"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

const (
	// largeTenant is the number of domains from which a tenant's index is never part of a
	// wider range, as etcd would walk all of it.
	largeTenant = 1000
	// manyTenants is the number of usage records in one read that stops its range from widening.
	manyTenants = 500
)

// PageIndex pages through the index of a tenant's domains, or of all if that is empty.
func PageIndex(tx *store.Tx, tenant, cursor string, limit int) ([]string, error) {
	current, rest := store.SplitCursor(cursor)
	if cursor == "" {
		current = tenant
	} else if current == "" || tenant != "" && current != tenant {
		return nil, store.ErrBadCursor
	}
	p := indexPage{tx: tx, room: limit, from: schema.DomainIndex.Key()}
	first := 0
	if current != "" {
		p.readTenant(schema.DomainIndex.Key(current), rest)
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
	tx      *store.Tx
	from    string // the key at which the next read starts
	room    int
	cursors []string
	err     error
}

func (p *indexPage) open() bool { return p.room > 0 && p.err == nil }

func (p *indexPage) add(prefix string, keys []string, err error) {
	for _, key := range keys {
		p.cursors = append(p.cursors, strings.TrimPrefix(prefix+key, schema.DomainIndex.Key()))
	}
	p.room, p.err = p.room-len(keys), err
}

// readTenant reads what follows cursor in one tenant's index, by its own partitions.
func (p *indexPage) readTenant(index, cursor string) {
	if p.open() {
		keys, err := store.Page(p.tx, index, "", cursor, p.room)
		p.add(index, keys, err)
		p.from = clientv3.GetPrefixRangeEnd(index)
	}
}

// readTo reads all that lies before a key, as one range.
func (p *indexPage) readTo(end string) {
	if p.open() {
		keys, err := store.KeysIn(p.tx, p.from, end, p.room)
		p.add("", keys, err)
		p.from = end
	}
}

// readPartitions reads on from within partition first. Its ranges widen as those of
// [store.Page] do, but stop short of each large tenant.
func (p *indexPage) readPartitions(first int) {
	for span := 1; first < model.Partitions && p.open(); {
		end := min(first+span, model.Partitions)
		var large []string
		var tenants int
		large, tenants, p.err = largeIndexes(p.tx, model.Partition(first), model.Partition(end))
		for _, index := range large {
			if index >= p.from {
				p.readTo(index)
				p.readTenant(index, "")
			}
		}
		p.readTo(schema.Within(schema.DomainIndex.Key(), model.Partition(end)))
		first = end
		if tenants < manyTenants {
			span *= 4
		}
	}
}

// largeIndexes returns, in order, the prefixes of the indexes of the large tenants in a
// half-open range of partitions, and how many tenants that range has in all.
func largeIndexes(tx *store.Tx, first, end model.Partition) (large []string, tenants int, _ error) {
	class := schema.Usages.Key(string(model.KindTenant))
	resp, err := tx.Range(schema.Within(class, first), clientv3.WithRange(schema.Within(class, end)))
	if err != nil {
		return nil, 0, err
	}
	usage := new(model.Usage)
	for _, kv := range resp.Kvs {
		// A count that is damaged must not stop a list, and may be of any size.
		usage.Reset()
		if schema.Decode(kv.GetValue(), usage) != nil || usage.GetDomains() >= largeTenant {
			large = append(large, schema.DomainIndex.Key()+string(kv.GetKey()[len(class):])+"/")
		}
	}
	slices.Sort(large) // "a" comes before "a-b", but "a/" after "a-b/"
	return large, len(resp.Kvs), nil
}
