// Package tenantdb reads and writes tenants.
package tenantdb

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/managerdb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// Get returns a tenant, or fails with [store.ErrNotFound].
func Get(tx *store.Tx, id string) (*model.Tenant, error) {
	t := new(model.Tenant)
	if err := store.Lookup(tx, schema.Serving(model.TenantKey(id)), t, "tenant", id); err != nil {
		return nil, err
	}
	return t, nil
}

// Put writes t and brings its Meta up to date. Either t was read in this
// transaction, or it is new, and then fails with [store.ErrExists] if its id is taken.
func Put(tx *store.Tx, t *model.Tenant) error {
	old, err := Get(tx, t.GetId())
	exists, err := store.Found(err)
	if err != nil {
		return err
	}
	meta, ok := tx.NextMeta(old.GetMeta(), t.GetMeta())
	if !ok {
		return store.Errorf(store.ErrExists, "tenant %q already exists", t.GetId())
	}
	t.Meta = meta
	if exists && old.GetSuspended() != t.GetSuspended() {
		tx.Mark(schema.Stirred.Key())
	}
	if !exists && t.GetRules() == nil { // rules have been counted in its usage already
		if err := tx.Put(schema.Usage(t.Key()), new(model.Usage)); err != nil {
			return err
		}
	}
	return tx.Put(schema.Serving(t.Key()), t)
}

// Delete deletes t, which was read in this transaction, with its tokens, rules, webhooks and
// deleted domains. It fails with [store.ErrInUse] while t has sites or domains.
func Delete(tx *store.Tx, t *model.Tenant) error {
	usage, err := usagedb.Get(tx, t.Key())
	if err != nil {
		return err
	}
	if usage.GetSites() > 0 || usage.GetDomains() > 0 {
		return store.Errorf(store.ErrInUse, "tenant %q still has %s and %s; delete them first",
			t.GetId(), textutil.Count(usage.GetSites(), "site"), textutil.Count(usage.GetDomains(), "domain"))
	}
	for id, n := range usage.GetDeletedChains() {
		if err := usagedb.CountChain(tx, id, -n); err != nil {
			return err
		}
	}
	managerdb.Drop(tx, model.TenantName(t.GetId()), t.GetMeta())
	usagedb.DeleteCounted(tx, t.Key(), t.GetMeta())
	tx.DeletePrefix(schema.Tokens.Key(schema.Number(t.GetMeta().GetUid())))
	tx.DeletePrefix(schema.Serving(model.Key{Kind: model.KindRules, ID: model.RulesPrefix(t.GetId())}))
	tx.DeletePrefix(schema.Deleted.Key(t.GetId()))
	tx.DeletePrefix(schema.PurgeQueues.Key(t.GetId()))
	tx.DeletePrefix(schema.Reviews.Key(t.GetId()))
	tx.DeletePrefix(schema.Webhooks.Key(t.GetId()))
	tx.DeletePrefix(schema.WebhookProgress.Key(t.GetId()))
	tx.DeletePrefix(schema.WebhookAttempts.Key(t.GetId()))
	return nil
}

// List lists tenants. Their usage is read with them.
func List(tx *store.Tx, cursor string, limit int) ([]store.Listed[*model.Tenant], error) {
	return usagedb.List(tx, model.KindTenant, "", cursor, limit, func(id string) (*model.Tenant, error) {
		return Get(tx, id)
	})
}
