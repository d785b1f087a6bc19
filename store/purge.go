package store

import (
	"fmt"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

func (l layout) purges(tenant string) string {
	return within(string(l)+"purge/", model.PartitionOf(tenant)) + tenant + "/"
}

// purgeQueue returns the prefix of a tenant's own deletions, or of the platform's, in the
// order in which they are due. They are apart so that a tenant cannot push the platform's out.
func (l layout) purgeQueue(tenant string, byTenant bool) string {
	if byTenant {
		return l.purges(tenant) + "own/"
	}
	return l.purges(tenant) + "platform/"
}

func (l layout) purge(k *model.DeletedDomain) string {
	d := k.GetDomain()
	return fmt.Sprintf("%s%016x/%s", l.purgeQueue(d.GetTenant(), k.GetByTenant()), k.GetPurgeUnixMilli(), deletedID(k))
}

// PurgeDomain deletes k, which was read in this transaction, and records that and why.
func (tx *Tx) PurgeDomain(k *model.DeletedDomain, why string) error {
	tx.Record(model.DomainEvent(shinglev1.Event_PURGED, k.GetDomain()).Saying(why))
	return tx.forget(k)
}

func (tx *Tx) forget(k *model.DeletedDomain) error {
	tx.delete(tx.keys.deleted(k.GetDomain().GetTenant(), deletedID(k)))
	tx.delete(tx.keys.purge(k))
	if _, err := tx.countDeleted(k, -1); err != nil {
		return err
	}
	return tx.countDeletedChain(k, -1)
}

// minOverflow is the least room that a tenant has for old deletions with uploaded keys.
const minOverflow = 100

// evictDeleted purges the deletion that k pushes out of the latest limit in its queue, unless
// that has an uploaded key. It is the last of excess that are older than those. A tenant's
// own token may not add to such keys without end.
func (tx *Tx) evictDeleted(k *model.DeletedDomain, excess, limit int) error {
	tenant := k.GetDomain().GetTenant()
	keys, err := presentKeys(tx, tx.keys.purgeQueue(tenant, k.GetByTenant()), excess)
	if err != nil || len(keys) == 0 {
		return err
	}
	key := keys[len(keys)-1]
	id := key[strings.LastIndexByte(key, '/')+1:]
	if err := tx.load(tx.keys.deleted(tenant, id)); err != nil {
		return err
	}
	oldest, _ := tx.deleted(tenant, id) // one that is damaged cannot be restored
	switch {
	case !tx.Restorable(oldest) || !oldest.GetDomain().Uploaded():
		return tx.purgeAt(tenant, key, "to make room for a later deletion")
	case k.GetByTenant() && excess > max(limit, minOverflow):
		return errorf(ErrLimit, "tenant %q keeps as many deleted domains as it may, and one more would erase an uploaded key; purge some, or delete this one with purge", tenant)
	}
	return nil
}

// purgeAt deletes a key in one of a tenant's queues, and the deleted domain that it stands
// for, even if that cannot be decoded. Its chain is then held until the tenant goes.
func (tx *Tx) purgeAt(tenant, key, why string) error {
	tx.delete(key)
	name := key[strings.LastIndexByte(key, '/')+1:]
	if err := tx.load(tx.keys.deleted(tenant, name)); err != nil {
		return err
	}
	k, damage := tx.deleted(tenant, name)
	if k == nil && damage == nil {
		return nil
	}
	if deletedID(k) != name {
		t, err := tx.Tenant(tenant)
		if err != nil {
			return err
		}
		k = &model.DeletedDomain{
			Domain:   &model.Domain{Tenant: tenant, TenantUid: t.GetMeta().GetUid(), Hostname: name},
			ByTenant: strings.HasPrefix(key, tx.keys.purgeQueue(tenant, true)),
		}
		why += "; its record was damaged"
	}
	return tx.PurgeDomain(k, why)
}
