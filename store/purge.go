package store

import (
	"fmt"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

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
	return fmt.Sprintf("%s%016x/%s", l.purgeQueue(d.GetTenant(), k.GetByTenant()), k.GetPurgeUnixMilli(), d.GetHostname())
}

// PurgeDomain deletes k, which was read in this transaction, and records that and why.
func (tx *Tx) PurgeDomain(k *model.DeletedDomain, why string) error {
	tx.Record(model.DomainEvent(shinglev1.Event_PURGED, k.GetDomain()).Saying(why))
	return tx.forget(k)
}

func (tx *Tx) forget(k *model.DeletedDomain) error {
	tx.delete(tx.keys.deleted(k.GetDomain().GetTenant(), k.GetDomain().GetHostname()))
	tx.delete(tx.keys.purge(k))
	if _, err := tx.countDeleted(k, -1); err != nil {
		return err
	}
	return tx.countDeletedChain(k, -1)
}

// evictDeleted purges the first in one of a tenant's queues.
func (tx *Tx) evictDeleted(tenant string, byTenant bool) error {
	prefix := tx.keys.purgeQueue(tenant, byTenant)
	keys, err := tx.keysIn(prefix, clientv3.GetPrefixRangeEnd(prefix), maxOps)
	if err != nil {
		return err
	}
	first := ""
	consider := func(key string) {
		if value, written := tx.writes[key]; (!written || value != nil) && (first == "" || key < first) {
			first = key
		}
	}
	for _, key := range keys {
		consider(key)
	}
	for key := range tx.writes {
		if strings.HasPrefix(key, prefix) {
			consider(key)
		}
	}
	if first == "" {
		return nil
	}
	return tx.purgeAt(tenant, first, "to make room for a later deletion")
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
	if k.GetDomain().GetHostname() != name {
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
