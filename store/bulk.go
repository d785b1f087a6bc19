package store

import (
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	// commitOps is what a commit may add to a transaction: the events and the head of
	// their log, a tenant's pace, and the commit's [stamp].
	commitOps = 4
	// bulkBytes is well within etcd's default limit on a request, of 1.5 MiB, and within
	// what it writes without keeping others waiting.
	bulkBytes = 512 << 10

	// BulkOps is how many operations, by [Cost], fit in a transaction.
	BulkOps = maxOps - commitOps
)

// Cost estimates the operations that creating a tenant, site or domain like draft adds to
// a transaction whose last was previous. Either may be nil.
func Cost(draft, previous model.Record) int {
	const counted = 2 // a tenant or site, and its usage
	ops := 0
	switch r := draft.(type) {
	case *model.Site:
		ops = 1 + len(originIDs(r.GetConfig(), r.Ranges())) // its first version, and its origins' counts
	case *model.Domain:
		if ops = 2; !r.Verified() || strings.HasPrefix(r.GetHostname(), "*.") { // its record, its entry in the index, and any check or review
			ops++
		}
	}
	before := owners(previous)
	for i, key := range owners(draft) {
		if key != (model.Key{}) && key != before[i] {
			ops += counted
		}
	}
	return ops
}

// owners returns the tenant and the site whose counts draft moves, where it has them.
func owners(draft model.Record) (keys [2]model.Key) {
	switch r := draft.(type) {
	case *model.Tenant:
		keys[0] = r.Key()
	case *model.Site:
		keys[0], keys[1] = model.TenantKey(r.GetTenant()), r.Key()
	case *model.Domain:
		if keys[0] = model.TenantKey(r.GetTenant()); r.GetSite() != nil {
			keys[1] = r.GetSite().Key()
		}
	}
	return keys
}

// Preload fetches, in few round trips, most of what reading or writing tenants, sites and
// domains like these drafts will need. Calling it only saves time.
func (tx *Tx) Preload(drafts ...model.Record) error {
	var keys []string
	counted := make(map[model.Key]bool)
	for _, draft := range drafts {
		for _, key := range owners(draft) {
			counted[key] = true
		}
		switch r := draft.(type) {
		case *model.Site:
			for _, id := range originIDs(r.GetConfig(), r.Ranges()) {
				keys = append(keys, tx.keys.usage(originKey(r.GetTenant(), id)))
			}
		case *model.Domain:
			if id := r.GetCertificate().GetChainId(); id != "" {
				counted[model.ChainKey(id)] = true
			}
			if name, err := hostname.Parse(r.GetHostname()); err == nil {
				keys = append(keys, tx.domainKeys(r.GetTenant(), name)...)
			}
		}
	}
	delete(counted, model.Key{})
	for key := range counted {
		keys = append(keys, tx.keys.serving(key), tx.keys.usage(key))
	}
	return tx.fetch(append(keys, tx.keys.edges())...)
}

// Overfull reports whether the transaction has grown past what is sure to be committed.
func (tx *Tx) Overfull() bool {
	size := 0
	for key, value := range tx.writes {
		size += len(key) + len(value)
	}
	return max(len(tx.reads), len(tx.writes)+len(tx.purges)) > BulkOps || size > bulkBytes
}

// Pretend goes on as if what has been put and deleted were committed, and leaves nothing
// to commit. It lets one [Store.View] be the dry run of many transactions.
func (tx *Tx) Pretend() {
	for key, value := range tx.writes {
		if tx.fetched[key] = nil; value != nil {
			tx.fetched[key] = &mvccpb.KeyValue{Value: value, ModRevision: tx.revision}
		}
	}
	clear(tx.reads)
	clear(tx.writes)
	tx.touched, tx.events = nil, nil
}
