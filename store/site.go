package store

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// Site returns a tenant's site, or fails with [ErrNotFound].
func (tx *Tx) Site(tenant, id string) (*model.Site, error) {
	key, s := model.SiteKey(tenant, id), new(model.Site)
	if err := tx.lookup(tx.keys.serving(key), s, "site", key.ID); err != nil {
		return nil, err
	}
	return s, nil
}

// PutSite writes s, on the terms of [Tx.PutTenant]. It fails with [ErrNotFound]
// if the tenant is missing, and with [ErrInUse] if it would stop sharing a site
// that other tenants use.
//
// The version, trial and last good version are the store's to keep, whatever s says.
func (tx *Tx) PutSite(s *model.Site) error {
	old, err := tx.Site(s.GetTenant(), s.GetId())
	exists, err := found(err)
	if err != nil {
		return err
	}
	meta, ok := tx.succeed(old.GetMeta(), s.GetMeta())
	if !ok {
		return errorf(ErrExists, "site %q already exists", s.Key().ID)
	}
	switch {
	case !exists:
		err = tx.admitSite(s)
	case old.GetShared() && !s.GetShared():
		err = tx.unshareSite(s)
	}
	if err != nil {
		return err
	}
	s.Meta = meta
	if err := tx.number(old, s); err != nil {
		return err
	}
	if err := tx.countConfig(s, s.GetConfig()); err != nil {
		return err
	}
	return tx.put(tx.keys.serving(s.Key()), s)
}

func (tx *Tx) admitSite(s *model.Site) error {
	t, err := tx.Tenant(s.GetTenant())
	if err != nil {
		return err
	}
	if _, err := tx.count(t.Key(), func(u *model.Usage) { u.Sites++ }); err != nil {
		return err
	}
	return tx.put(tx.keys.usage(s.Key()), new(model.Usage))
}

func (tx *Tx) unshareSite(s *model.Site) error {
	usage, err := tx.Usage(s.Key())
	if n := usage.GetForeignDomains(); n > 0 {
		return errorf(ErrInUse, "site %q must stay shared while other tenants use it for %s", s.Key().ID, textutil.Count(n, "domain"))
	}
	return err
}

// DeleteSite deletes s, which was read in this transaction, and its history. It
// fails with [ErrInUse] while any domain names s.
func (tx *Tx) DeleteSite(s *model.Site) error {
	usage, err := tx.Usage(s.Key())
	if err != nil {
		return err
	}
	if n := usage.GetDomains(); n > 0 {
		return errorf(ErrInUse, "site %q is still used by %s; delete them or give them another site first", s.Key().ID, textutil.Count(n, "domain"))
	}
	if err := tx.countConfig(s, nil); err != nil {
		return err
	}
	tx.remove(s.Key(), s.GetMeta())
	tx.purge(tx.keys.history(s))
	_, err = tx.count(model.TenantKey(s.GetTenant()), func(u *model.Usage) { u.Sites-- })
	return err
}
