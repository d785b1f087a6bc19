package deleteddb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// maxDeletedChains is how many chains a tenant's deleted domains refer to at most, so that
// the one transaction that deletes the tenant can let go of them all.
const maxDeletedChains = 16

// holdChain makes k one of its chain's users or, if its tenant refers to too many, gives it a copy.
func holdChain(tx *store.Tx, k *model.DeletedDomain) error {
	d := k.GetDomain()
	usage, err := usagedb.Get(tx, model.TenantKey(d.GetTenant()))
	if err != nil {
		return err
	}
	if held := usage.GetDeletedChains(); len(held) >= maxDeletedChains && held[d.GetCertificate().GetChainId()] == 0 {
		k.Chain, err = domaindb.ChainOf(tx, d)
		return err
	}
	return countDeletedChain(tx, k, +1)
}

// countDeletedChain counts k among the users of the chain that it refers to, if it does.
func countDeletedChain(tx *store.Tx, k *model.DeletedDomain, by int32) error {
	id := k.GetDomain().GetCertificate().GetChainId()
	if id == "" || k.GetChain() != nil {
		return nil
	}
	_, err := usagedb.Change(tx, model.TenantKey(k.GetDomain().GetTenant()), func(u *model.Usage) {
		if u.DeletedChains == nil {
			u.DeletedChains = make(map[string]int32)
		}
		u.DeletedChains[id] += by
		if u.GetDeletedChains()[id] == 0 {
			delete(u.GetDeletedChains(), id)
		}
	})
	if err != nil {
		return err
	}
	return usagedb.CountChain(tx, id, by)
}
