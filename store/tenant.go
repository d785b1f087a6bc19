package store

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// Tenant returns a tenant, or fails with [ErrNotFound].
func (tx *Tx) Tenant(id string) (*model.Tenant, error) {
	t := new(model.Tenant)
	if err := tx.lookup(tx.keys.serving(model.TenantKey(id)), t, "tenant", id); err != nil {
		return nil, err
	}
	return t, nil
}

// PutTenant writes t and brings its Meta up to date. Either t was read in this
// transaction, or it is new, and then fails with [ErrExists] if its id is taken.
func (tx *Tx) PutTenant(t *model.Tenant) error {
	old, err := tx.Tenant(t.GetId())
	exists, err := found(err)
	if err != nil {
		return err
	}
	meta, ok := tx.succeed(old.GetMeta(), t.GetMeta())
	if !ok {
		return errorf(ErrExists, "tenant %q already exists", t.GetId())
	}
	t.Meta = meta
	if !exists {
		if err := tx.put(tx.keys.usage(t.Key()), new(model.Usage)); err != nil {
			return err
		}
	}
	return tx.put(tx.keys.serving(t.Key()), t)
}

// DeleteTenant deletes t, which was read in this transaction, with its tokens and its
// deleted domains. It fails with [ErrInUse] while t has sites or domains.
func (tx *Tx) DeleteTenant(t *model.Tenant) error {
	usage, err := tx.Usage(t.Key())
	if err != nil {
		return err
	}
	if usage.GetSites() > 0 || usage.GetDomains() > 0 {
		return errorf(ErrInUse, "tenant %q still has %s and %s; delete them first",
			t.GetId(), textutil.Count(usage.GetSites(), "site"), textutil.Count(usage.GetDomains(), "domain"))
	}
	for id, n := range usage.GetDeletedChains() {
		if err := tx.countChain(id, -n); err != nil {
			return err
		}
	}
	tx.remove(t.Key(), t.GetMeta())
	tx.purge(tx.keys.token(tokenOwner(t)))
	tx.purge(tx.keys.deleted(t.GetId(), ""))
	tx.purge(tx.keys.purges(t.GetId()))
	tx.purge(tx.keys.reviews(t.GetId()))
	return nil
}
