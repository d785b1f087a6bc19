package store

import (
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
)

// Retention bounds what is kept of the past.
type Retention struct {
	// DeletedFor is how long a deleted domain can be restored. If 0, none is kept.
	DeletedFor time.Duration
	// DeletedPerTenant is how many a tenant has at most. The one due first makes room.
	DeletedPerTenant int32
	// EventBytes is the limit for [Store.TrimEvents].
	EventBytes int64
}

// DefaultRetention is that of a deployment which has set none.
var DefaultRetention = Retention{DeletedFor: 7 * 24 * time.Hour, DeletedPerTenant: 1000, EventBytes: 128 << 20}

func (l layout) allDeleted() string { return string(l) + "deleted/" }
func (l layout) deleted(tenant, name string) string {
	return within(l.allDeleted(), model.PartitionOf(tenant)) + tenant + "/" + name
}

// purges returns the prefix of a tenant's deleted domains in the order in which they are due.
func (l layout) purges(tenant string) string {
	return within(string(l)+"purge/", model.PartitionOf(tenant)) + tenant + "/"
}

func (l layout) purge(k *model.DeletedDomain) string {
	return fmt.Sprintf("%s%016x/%s", l.purges(k.GetDomain().GetTenant()), k.GetPurgeUnixMilli(), k.GetDomain().GetHostname())
}

// DeletedDomain returns a tenant's latest deleted domain of a name, or fails with
// [ErrNotFound]. One that is past its time is not found, whether or not it has been swept.
func (tx *Tx) DeletedDomain(tenant string, name hostname.Name) (*model.DeletedDomain, error) {
	k, err := tx.deleted(tenant, name.String())
	if err == nil && !tx.Restorable(k) {
		return nil, errorf(ErrNotFound, "tenant %q has no deleted domain %q that can still be restored", tenant, name)
	}
	return k, err
}

// Restorable reports whether k, which may be nil, is within its time.
func (tx *Tx) Restorable(k *model.DeletedDomain) bool {
	return k.GetPurgeUnixMilli() > tx.now.UnixMilli()
}

func (tx *Tx) deleted(tenant, name string) (*model.DeletedDomain, error) {
	key, k := tx.keys.deleted(tenant, name), new(model.DeletedDomain)
	if ok, err := tx.get(key, k); !ok {
		return nil, err
	}
	if meta := k.GetDomain().GetMeta(); meta != nil {
		meta.Epoch, meta.Revision = tx.identity.GetEpoch(), tx.reads[key].GetModRevision()
	}
	return k, nil
}

// DeletedDomains lists the deleted domains of a tenant, or of all if that is empty. Some
// may not be [Tx.Restorable].
func (tx *Tx) DeletedDomains(tenant, cursor string, limit int) ([]Listed[*model.DeletedDomain], error) {
	only := ""
	if tenant != "" {
		only = tx.keys.deleted(tenant, "")
	}
	cursors, err := tx.page(tx.keys.allDeleted(), only, cursor, limit)
	if err != nil {
		return nil, err
	}
	return collect(tx, cursors, func(cursor string) ([]string, func() (*model.DeletedDomain, error)) {
		tenant, name := splitIndexCursor(cursor)
		return []string{tx.keys.deleted(tenant, name)}, func() (*model.DeletedDomain, error) { return tx.deleted(tenant, name) }
	})
}

// DiscardDomain is [Tx.DeleteDomain], but keeps d to be restored, in place of any earlier
// one of its name. It returns what it keeps, which is nil if r allows nothing.
func (tx *Tx) DiscardDomain(d *model.Domain, r Retention, byTenant bool) (*model.DeletedDomain, error) {
	if err := tx.PurgeDomain(d.GetTenant(), d.GetHostname()); err != nil {
		return nil, err
	}
	if r.DeletedFor <= 0 || r.DeletedPerTenant <= 0 {
		return nil, tx.DeleteDomain(d)
	}
	chain, err := tx.chainOf(d)
	if err != nil {
		return nil, err
	}
	k := &model.DeletedDomain{
		Domain: proto.CloneOf(d), Chain: chain, ByTenant: byTenant,
		DeleteUnixMilli: tx.now.UnixMilli(), PurgeUnixMilli: tx.now.Add(r.DeletedFor).UnixMilli(),
	}
	k.Domain.Meta.Epoch, k.Domain.Meta.Revision = 0, 0
	usage, err := tx.count(model.TenantKey(d.GetTenant()), func(u *model.Usage) { u.DeletedDomains++ })
	if err != nil {
		return nil, err
	}
	if usage.GetDeletedDomains() > r.DeletedPerTenant {
		if err := tx.evictDeleted(d.GetTenant()); err != nil {
			return nil, err
		}
	}
	tx.writes[tx.keys.purge(k)], tx.writes[tx.keys.sweep(k)] = []byte{}, []byte{}
	if err := tx.put(tx.keys.deleted(d.GetTenant(), d.GetHostname()), k); err != nil {
		return nil, err
	}
	return k, tx.DeleteDomain(d)
}

// chainOf returns the intermediates of d's certificate, or nil if there are none.
func (tx *Tx) chainOf(d *model.Domain) (*model.Chain, error) {
	id, chain := d.GetCertificate().GetChainId(), new(model.Chain)
	if id == "" {
		return nil, nil
	}
	return chain, tx.lookup(tx.keys.serving(model.ChainKey(id)), chain, "chain", id)
}

// evictDeleted purges the one of a tenant's deleted domains that is due first.
func (tx *Tx) evictDeleted(tenant string) error {
	prefix := tx.keys.purges(tenant)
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
	return tx.purgeAt(tenant, first, "to make room for a later deletion")
}

// purgeAt purges the deleted domain that a key in the tenant's order of purges stands for.
func (tx *Tx) purgeAt(tenant, key, why string) error {
	k, err := tx.deleted(tenant, key[strings.LastIndexByte(key, '/')+1:])
	if k == nil {
		return err
	}
	tx.Record(model.DomainEvent(shinglev1.Event_PURGED, k.GetDomain()).Saying(why))
	return tx.forget(k)
}

// PurgeDomain deletes what is kept of a tenant's deleted domain, if anything is.
func (tx *Tx) PurgeDomain(tenant, name string) error {
	k, err := tx.deleted(tenant, name)
	if k == nil {
		return err
	}
	return tx.forget(k)
}

func (tx *Tx) forget(k *model.DeletedDomain) error {
	d := k.GetDomain()
	tx.delete(tx.keys.deleted(d.GetTenant(), d.GetHostname()))
	tx.delete(tx.keys.purge(k))
	_, err := tx.count(model.TenantKey(d.GetTenant()), func(u *model.Usage) { u.DeletedDomains-- })
	return err
}

// RestoreDomain writes d, an edited copy of the domain in k, which was read in this
// transaction. It keeps its uid, and is otherwise new to [Tx.PutDomain].
func (tx *Tx) RestoreDomain(k *model.DeletedDomain, d *model.Domain) error {
	holder, err := tx.serving(d.GetHostname())
	if err != nil {
		return err
	}
	_, err = tx.domain(d.GetTenant(), d.GetHostname())
	switch claimed, err := found(err); {
	case err != nil:
		return err
	case claimed:
		return errorf(ErrExists, "tenant %q has added %q again since it was deleted", d.GetTenant(), d.GetHostname())
	case holder != nil:
		return errorf(ErrExists, "%q is served by another tenant by now", d.GetHostname())
	}
	if chain := k.GetChain(); chain != nil {
		tx.chains[chain.Key().ID] = chain
	}
	tx.restored = d.GetMeta()
	if err := tx.PutDomain(d); err != nil {
		return err
	}
	return tx.forget(k)
}
