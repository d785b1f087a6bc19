package deleteddb

import (
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/rulesdb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// queueOf names the queue of a tenant's own deletions, or of the platform's. They are apart so
// that a tenant cannot push the platform's out.
func queueOf(byTenant bool) string {
	if byTenant {
		return "own"
	}
	return "platform"
}

func queueKey(k *model.DeletedDomain) string {
	return schema.PurgeQueues.Key(k.GetDomain().GetTenant(), queueOf(k.GetByTenant()), schema.Number(k.GetPurgeUnixMilli()), deletedID(k))
}

// Purge deletes k, which was read in this transaction, and records that and why.
func Purge(tx *store.Tx, k *model.DeletedDomain, why string) error {
	tx.Record(model.DomainEvent(shinglev1.Event_PURGED, k.GetDomain()).Saying(why))
	if err := rulesdb.Drop(tx, k.GetDomain().GetTenant(), k.GetDomain().GetRules()); err != nil {
		return err
	}
	return forget(tx, k)
}

func forget(tx *store.Tx, k *model.DeletedDomain) error {
	tx.Delete(schema.Deleted.Key(k.GetDomain().GetTenant(), deletedID(k)))
	tx.Delete(queueKey(k))
	if _, err := countDeleted(tx, k, -1); err != nil {
		return err
	}
	return countDeletedChain(tx, k, -1)
}

// minOverflow is the least room that a tenant has for old deletions with uploaded keys.
const minOverflow = 100

// evictDeleted purges the deletion that k pushes out of the latest limit in its queue, unless
// that has an uploaded key. It is the last of excess that are older than those. A tenant's
// own token may not add to such keys without end.
func evictDeleted(tx *store.Tx, k *model.DeletedDomain, excess, limit int) error {
	tenant := k.GetDomain().GetTenant()
	keys, err := store.PresentKeys(tx, schema.PurgeQueues.Key(tenant, queueOf(k.GetByTenant())), excess)
	if err != nil || len(keys) == 0 {
		return err
	}
	key := keys[len(keys)-1]
	id := key[strings.LastIndexByte(key, '/')+1:]
	if err := tx.Load(schema.Deleted.Key(tenant, id)); err != nil {
		return err
	}
	oldest, _ := get(tx, tenant, id) // one that is damaged cannot be restored
	switch {
	case !Restorable(tx, oldest) || !oldest.GetDomain().Uploaded():
		return purgeAt(tx, tenant, key, "to make room for a later deletion")
	case k.GetByTenant() && excess > max(limit, minOverflow):
		return store.Errorf(store.ErrLimit, "tenant %q keeps as many deleted domains as it may, and one more would erase an uploaded key; purge some, or delete this one with purge", tenant)
	}
	return nil
}

// purgeAt deletes a key in one of a tenant's queues, and the deleted domain that it stands
// for, even if that cannot be decoded. Its chain is then held until the tenant goes.
func purgeAt(tx *store.Tx, tenant, key, why string) error {
	tx.Delete(key)
	name := key[strings.LastIndexByte(key, '/')+1:]
	if err := tx.Load(schema.Deleted.Key(tenant, name)); err != nil {
		return err
	}
	k, damage := get(tx, tenant, name)
	if k == nil && damage == nil {
		return nil
	}
	if deletedID(k) != name {
		t, err := tenantdb.Get(tx, tenant)
		if err != nil {
			return err
		}
		k = &model.DeletedDomain{
			Domain:   &model.Domain{Tenant: tenant, TenantUid: t.GetMeta().GetUid(), Hostname: name},
			ByTenant: strings.HasPrefix(key, schema.PurgeQueues.Key(tenant, queueOf(true))),
		}
		why += "; its record was damaged"
	}
	return Purge(tx, k, why)
}
