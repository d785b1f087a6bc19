package issuing

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// above returns the wildcard above d, or the zero Name if it can have none.
func above(d *model.Domain) hostname.Name {
	name, _ := hostname.Parse(d.GetHostname())
	wildcard, _ := name.Wildcard()
	return wildcard
}

// wildcardsAbove returns the wildcards above those of domains that have no certificate.
func (m *manager) wildcardsAbove(ctx context.Context, domains []*model.Domain) (map[hostname.Name]*model.Domain, error) {
	wildcards := make(map[hostname.Name]*model.Domain)
	var elsewhere []hostname.Name
	for _, d := range domains {
		if d.GetCertificate() != nil {
			continue
		}
		name := above(d)
		if _, seen := wildcards[name]; seen || name.IsZero() {
			continue
		}
		var known bool
		if wildcards[name], known = m.domain(model.DomainKey(name)); !known {
			elsewhere = append(elsewhere, name)
		}
	}
	return wildcards, m.read(ctx, elsewhere, func(name hostname.Name, d *model.Domain) { wildcards[name] = d })
}

// read gets serving records from etcd, for names that this shard does not hold.
func (m *manager) read(ctx context.Context, names []hostname.Name, found func(hostname.Name, *model.Domain)) error {
	if len(names) == 0 {
		return nil
	}
	return m.Store.View(ctx, func(tx *store.Tx) error {
		for _, name := range names {
			d, err := tx.Serving(name)
			if err != nil {
				return err
			}
			found(name, d)
		}
		return nil
	})
}

// noteLoan remembers a borrower. The stand-in for those of several tenants has no
// tenant, and so may borrow only while the wildcard is shared.
func (m *manager) noteLoan(wildcard, d *model.Domain) {
	switch known := m.loans[wildcard.Key()]; {
	case known == nil:
		m.loans[wildcard.Key()] = &model.Domain{TenantUid: d.GetTenantUid()}
	case known.GetTenantUid() != d.GetTenantUid():
		known.TenantUid = 0
	}
}

// checkLoan starts a sweep if the record at key, which is now wildcard, has stopped lending.
func (m *manager) checkLoan(key model.Key, wildcard *model.Domain) {
	if borrower := m.loans[key]; borrower != nil && !borrower.MayBorrow(wildcard) {
		delete(m.loans, key)
		m.sweepBy(time.Now())
	}
}

// reviewLoans checks some of the lenders that other shards hold, chosen at random.
func (m *manager) reviewLoans(ctx context.Context) {
	var names []hostname.Name
	looked := 0
	for key := range m.loans {
		if looked++; looked > loanBatch {
			break
		}
		name, err := hostname.Parse(key.ID)
		if _, known := m.Copy.Get(key); !known && err == nil {
			names = append(names, name)
		}
	}
	_ = m.read(ctx, names, func(name hostname.Name, d *model.Domain) { m.checkLoan(model.DomainKey(name), d) }) // there is a next time
}
