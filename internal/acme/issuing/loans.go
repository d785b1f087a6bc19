package issuing

import (
	"context"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

// Another shard's wildcards cannot be observed. Every loanInterval, up to loanBatch of those
// that lend to our names are looked at in etcd.
const (
	loanInterval = time.Second
	loanBatch    = 100
)

// withoutBorrowers returns those of domains that need a certificate of their own.
func (f *finder) withoutBorrowers(ctx context.Context, domains []*model.Domain) ([]*model.Domain, error) {
	wildcards, err := f.wildcardsAbove(ctx, domains)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(domains, func(d *model.Domain) bool {
		borrows := model.ChooseDomain(d, wildcards[above(d)]).Borrows()
		if borrows {
			f.noteLoan(wildcards[above(d)], d)
		}
		return borrows
	}), nil
}

// unlent returns the serving record of name, unless there is none or it borrows a certificate.
func unlent(tx *store.Tx, name hostname.Name) (*model.Domain, error) {
	d, err := domaindb.Serving(tx, name)
	if d == nil || d.GetCertificate() != nil {
		return d, err
	}
	if wildcard, err := domaindb.Wildcard(tx, name); err != nil || model.ChooseDomain(d, wildcard).Borrows() {
		return nil, err
	}
	return d, nil
}

// above returns the wildcard above d, or the zero Name if it can have none.
func above(d *model.Domain) hostname.Name {
	name, _ := hostname.Parse(d.GetHostname())
	wildcard, _ := name.Wildcard()
	return wildcard
}

// wildcardsAbove returns the wildcards above those of domains that have no certificate.
func (f *finder) wildcardsAbove(ctx context.Context, domains []*model.Domain) (map[hostname.Name]*model.Domain, error) {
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
		wildcards[name], known = f.domain(model.DomainKey(name))
		if !known {
			elsewhere = append(elsewhere, name)
		}
	}
	return wildcards, f.read(ctx, elsewhere, func(name hostname.Name, d *model.Domain) { wildcards[name] = d })
}

// read gets serving records from etcd, for names that this shard does not hold.
func (f *finder) read(ctx context.Context, names []hostname.Name, found func(hostname.Name, *model.Domain)) error {
	if len(names) == 0 {
		return nil
	}
	return f.store.View(ctx, func(tx *store.Tx) error {
		if err := domaindb.PreloadServing(tx, names...); err != nil {
			return err
		}
		for _, name := range names {
			d, err := domaindb.Serving(tx, name)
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
func (f *finder) noteLoan(wildcard, d *model.Domain) {
	switch known := f.loans[wildcard.Key()]; {
	case known == nil:
		f.loans[wildcard.Key()] = &model.Domain{TenantUid: d.GetTenantUid()}
	case known.GetTenantUid() != d.GetTenantUid():
		known.TenantUid = 0
	}
}

// checkLoan starts a sweep if the record at key, which is now wildcard, has stopped lending.
func (f *finder) checkLoan(key model.Key, wildcard *model.Domain) {
	if borrower := f.loans[key]; borrower != nil && !model.ChooseDomain(borrower, wildcard).Borrows() {
		delete(f.loans, key)
		f.askForSweep()
	}
}

// reviewLoans checks some of the lenders that other shards hold, chosen at random.
func (f *finder) reviewLoans(ctx context.Context) {
	var names []hostname.Name
	looked := 0
	for key := range f.loans {
		looked++
		if looked > loanBatch {
			break
		}
		name, err := hostname.Parse(key.ID)
		if _, known := f.copy.Get(key); !known && err == nil {
			names = append(names, name)
		}
	}
	_ = f.read(ctx, names, func(name hostname.Name, d *model.Domain) { f.checkLoan(model.DomainKey(name), d) }) // there is a next time
}
