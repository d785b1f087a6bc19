// Package sitedb reads and writes sites, and keeps their versions and the counts of their origins.
package sitedb

import (
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/managerdb"
	"github.com/shingle-proxy/shingle/store/rulesdb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// Get returns a tenant's site, or fails with [store.ErrNotFound].
func Get(tx *store.Tx, tenant, id string) (*model.Site, error) {
	key, s := model.SiteKey(tenant, id), new(model.Site)
	if err := store.Lookup(tx, schema.Serving(key), s, "site", key.ID); err != nil {
		return nil, err
	}
	return s, nil
}

// Put writes s, on the terms of [tenantdb.Put]. It fails with [store.ErrNotFound]
// if the tenant is missing, and with [store.ErrInUse] if it would stop sharing a site
// that other tenants use.
//
// The version, trial and last good version are the store's to keep, whatever s says.
func Put(tx *store.Tx, s *model.Site) error {
	old, err := Get(tx, s.GetTenant(), s.GetId())
	exists, err := store.Found(err)
	if err != nil {
		return err
	}
	meta, ok := tx.NextMeta(old.GetMeta(), s.GetMeta())
	if !ok {
		return store.Errorf(store.ErrExists, "site %q already exists", s.Key().ID)
	}
	switch {
	case !exists:
		err = admitSite(tx, s)
	case old.GetShared() && !s.GetShared():
		err = unshareSite(tx, s)
	}
	if err != nil {
		return err
	}
	s.Meta = meta
	if err := assignVersion(tx, old, s); err != nil {
		return err
	}
	if err := countConfig(tx, s, s.GetConfig()); err != nil {
		return err
	}
	return tx.Put(schema.Serving(s.Key()), s)
}

func admitSite(tx *store.Tx, s *model.Site) error {
	t, err := tenantdb.Get(tx, s.GetTenant())
	if err != nil {
		return err
	}
	if _, err := usagedb.Change(tx, t.Key(), func(u *model.Usage) { u.Sites++ }); err != nil {
		return err
	}
	return tx.Put(schema.Usage(s.Key()), new(model.Usage))
}

func unshareSite(tx *store.Tx, s *model.Site) error {
	usage, err := usagedb.Get(tx, s.Key())
	if n := usage.GetForeignDomains(); n > 0 {
		return store.Errorf(store.ErrInUse, "site %q must stay shared while other tenants use it for %s", s.Key().ID, textutil.Count(n, "domain"))
	}
	return err
}

// Delete deletes s, which was read in this transaction, and its history. It
// fails with [store.ErrInUse] while any domain names s.
func Delete(tx *store.Tx, s *model.Site) error {
	usage, err := usagedb.Get(tx, s.Key())
	if err != nil {
		return err
	}
	if n := usage.GetDomains(); n > 0 {
		return store.Errorf(store.ErrInUse, "site %q is still used by %s; delete them or give them another site first", s.Key().ID, textutil.Count(n, "domain"))
	}
	if err := countConfig(tx, s, nil); err != nil {
		return err
	}
	if err := rulesdb.Drop(tx, s.GetTenant(), s.GetRules()); err != nil {
		return err
	}
	managerdb.Drop(tx, model.SiteName(s.GetTenant(), s.GetId()), s.GetMeta())
	usagedb.DeleteCounted(tx, s.Key(), s.GetMeta())
	tx.DeletePrefix(historyPrefix(s))
	_, err = usagedb.Change(tx, model.TenantKey(s.GetTenant()), func(u *model.Usage) { u.Sites-- })
	return err
}

// List lists the sites of a tenant, or of all if that is empty. Their usage is
// read with them.
func List(tx *store.Tx, tenant, cursor string, limit int) ([]store.Listed[*model.Site], error) {
	return usagedb.List(tx, model.KindSite, tenant, cursor, limit, func(id string) (*model.Site, error) {
		tenant, id, _ := strings.Cut(id, "/")
		return Get(tx, tenant, id)
	})
}

// SetCascadeCursor notes in its usage how far the deletion of a site's domains has come.
func SetCascadeCursor(tx *store.Tx, s *model.Site, cursor string) error {
	_, err := usagedb.Change(tx, s.Key(), func(u *model.Usage) { u.CascadeCursor = cursor })
	return err
}
