package store

import "github.com/shingle-proxy/shingle/internal/model"

// maxDeletedChains is how many chains a tenant's deleted domains refer to at most, so that
// the one transaction that deletes the tenant can let go of them all.
const maxDeletedChains = 16

// holdChain makes k one of its chain's users or, if its tenant refers to too many, gives it a copy.
func (tx *Tx) holdChain(k *model.DeletedDomain) error {
	d := k.GetDomain()
	usage, err := tx.Usage(model.TenantKey(d.GetTenant()))
	if err != nil {
		return err
	}
	if held := usage.GetDeletedChains(); len(held) >= maxDeletedChains && held[d.GetCertificate().GetChainId()] == 0 {
		k.Chain, err = tx.chainOf(d)
		return err
	}
	return tx.countDeletedChain(k, +1)
}

// countDeletedChain counts k among the users of the chain that it refers to, if it does.
func (tx *Tx) countDeletedChain(k *model.DeletedDomain, by int32) error {
	id := k.GetDomain().GetCertificate().GetChainId()
	if id == "" || k.GetChain() != nil {
		return nil
	}
	_, err := tx.count(model.TenantKey(k.GetDomain().GetTenant()), func(u *model.Usage) {
		if u.DeletedChains == nil {
			u.DeletedChains = make(map[string]int32)
		}
		if u.DeletedChains[id] += by; u.GetDeletedChains()[id] == 0 {
			delete(u.GetDeletedChains(), id)
		}
	})
	if err != nil {
		return err
	}
	return tx.countChain(id, by)
}

// chainOf returns the intermediates of d's certificate, or nil if there are none.
func (tx *Tx) chainOf(d *model.Domain) (*model.Chain, error) {
	id, chain := d.GetCertificate().GetChainId(), new(model.Chain)
	if id == "" {
		return nil, nil
	}
	return chain, tx.lookup(tx.keys.serving(model.ChainKey(id)), chain, "chain", id)
}
