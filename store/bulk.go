package store

import (
	"maps"

	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// commitOps is what a commit may add to a transaction: the events and the head of
	// their log, and a tenant's pace.
	commitOps = 3
	// bulkBytes is well within etcd's default limit on a request, of 1.5 MiB, and within
	// what it writes without keeping others waiting.
	bulkBytes = 512 << 10

	// BulkOps is about how many operations, by [Cost], fit in a transaction.
	BulkOps = maxOps - commitOps
)

// Cost returns the operations that creating a tenant, site or domain like draft takes,
// apart from the counts that it may share with others.
func Cost(draft model.Record) int {
	switch r := draft.(type) {
	case *model.Site:
		return 3 + len(r.GetConfig().GetOrigins())
	case *model.Domain:
		if !r.Verified() {
			return 3
		}
	}
	return 2
}

// Preload fetches, in few round trips, most of what reading or writing tenants, sites and
// domains like these drafts will need. Calling it only saves time.
func (tx *Tx) Preload(drafts ...model.Record) error {
	var keys []string
	counted := make(map[model.Key]bool)
	for _, draft := range drafts {
		switch r := draft.(type) {
		case *model.Tenant:
			counted[r.Key()] = true
		case *model.Site:
			counted[r.Key()], counted[model.TenantKey(r.GetTenant())] = true, true
			for _, id := range originIDs(r.GetConfig()) {
				keys = append(keys, tx.keys.usage(originKey(r.GetTenant(), id)))
			}
		case *model.Domain:
			counted[model.TenantKey(r.GetTenant())] = true
			if site := r.GetSite(); site != nil {
				counted[site.Key()] = true
			}
			if id := r.GetCertificate().GetChainId(); id != "" {
				counted[model.ChainKey(id)] = true
			}
			if name, err := hostname.Parse(r.GetHostname()); err == nil {
				keys = append(keys, tx.domainKeys(r.GetTenant(), name)...)
			}
		}
	}
	for key := range counted {
		keys = append(keys, tx.keys.serving(key), tx.keys.usage(key))
	}
	return tx.fetch(append(keys, tx.keys.edges())...)
}

// Try calls fn, which records no events. If that fails, the transaction goes on as if it
// had never been called.
func (tx *Tx) Try(fn func() error) error {
	reads, writes, purges, touched := maps.Clone(tx.reads), maps.Clone(tx.writes), tx.purges, tx.touched
	err := fn()
	if err != nil {
		tx.reads, tx.writes, tx.purges, tx.touched = reads, writes, purges, touched
	}
	return err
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
