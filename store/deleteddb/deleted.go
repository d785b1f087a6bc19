// Package deleteddb keeps deleted domains so that they can be restored, and purges them in time.
package deleteddb

import (
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// Get returns the first of [Named].
func Get(tx *store.Tx, tenant string, name hostname.Name) (*model.DeletedDomain, error) {
	all, err := Named(tx, tenant, name)
	if err != nil {
		return nil, err
	}
	return all[0], nil
}

// Restorable reports whether k, which may be nil, is within its time.
func Restorable(tx *store.Tx, k *model.DeletedDomain) bool {
	return k.GetPurgeUnixMilli() > tx.Now().UnixMilli()
}

func get(tx *store.Tx, tenant, name string) (*model.DeletedDomain, error) {
	key, k := schema.Deleted.Key(tenant, name), new(model.DeletedDomain)
	if ok, err := tx.Get(key, k); !ok {
		return nil, err
	}
	if meta := k.GetDomain().GetMeta(); meta != nil {
		meta.Epoch, meta.Revision = tx.Position().Epoch, tx.Stored(key).GetModRevision()
	}
	return k, nil
}

// Stored returns the deleted domain whose key ends in id. It fails with [store.ErrNotFound]
// unless that is [Restorable].
func Stored(tx *store.Tx, tenant, id string) (*model.DeletedDomain, error) {
	k, err := get(tx, tenant, id)
	if err == nil && !Restorable(tx, k) {
		return nil, store.Errorf(store.ErrNotFound, "tenant %q has no deleted domain %q that can still be restored", tenant, id)
	}
	return k, err
}

// List lists the deleted domains of a tenant, or of all if that is empty. Some
// may not be [Restorable].
func List(tx *store.Tx, tenant, cursor string, limit int) ([]store.Listed[*model.DeletedDomain], error) {
	only := ""
	if tenant != "" {
		only = schema.Deleted.Key(tenant)
	}
	cursors, err := store.Page(tx, schema.Deleted.Key(), only, cursor, limit)
	if err != nil {
		return nil, err
	}
	return store.Collect(tx, cursors, func(cursor string) ([]string, func() (*model.DeletedDomain, error)) {
		tenant, name := store.SplitCursor(cursor)
		return []string{schema.Deleted.Key(tenant, name)}, func() (*model.DeletedDomain, error) { return get(tx, tenant, name) }
	})
}

// Discard is [domaindb.Delete], but keeps d to be restored. It returns what it keeps,
// which is nil if an earlier one of its name has to stay and d has no uploaded key. It records
// whatever can no longer be restored, and fails with [store.ErrLimit] rather than erase such a key.
//
// If r allows nothing, it purges d and those earlier ones, though not the platform's for a tenant.
func Discard(tx *store.Tx, d *model.Domain, r store.Retention, byTenant bool) (*model.DeletedDomain, error) {
	all, err := allNamed(tx, d.GetTenant(), d.GetHostname())
	if err != nil {
		return nil, err
	}
	purging := r.DeletedFor <= 0 || r.DeletedPerTenant <= 0
	var earlier []*model.DeletedDomain
	for _, k := range all {
		if Restorable(tx, k) && (!purging || byTenant && !k.GetByTenant()) {
			earlier = append(earlier, k)
		} else if err := Purge(tx, k, "a later one of its name was deleted"); err != nil {
			return nil, err
		}
	}
	if purging {
		tx.Record(model.DomainEvent(shinglev1.Event_PURGED, d))
		return nil, domaindb.Delete(tx, d)
	}
	if err := passMetadata(tx, d, earlier); err != nil {
		return nil, err
	}
	k := &model.DeletedDomain{
		Domain: proto.CloneOf(d), ByTenant: byTenant,
		DeleteUnixMilli: tx.Now().UnixMilli(), PurgeUnixMilli: tx.Now().Add(r.DeletedFor).UnixMilli(),
	}
	switch keep, err := makeWay(tx, k, earlier); {
	case err != nil:
		return nil, err
	case !keep:
		return nil, domaindb.Delete(tx, d)
	}
	if err := keepDeleted(tx, k, r.DeletedPerTenant); err != nil {
		return nil, err
	}
	return k, domaindb.Retire(tx, d)
}

// keepDeleted stores k, whose domain is still counted.
func keepDeleted(tx *store.Tx, k *model.DeletedDomain, limit int32) error {
	n, err := countDeleted(tx, k, +1)
	if err != nil {
		return err
	}
	usage, err := usagedb.Change(tx, model.TenantKey(k.GetDomain().GetTenant()), func(u *model.Usage) { u.PeakDomains = max(u.GetPeakDomains(), u.GetDomains()) })
	limit = max(limit, usage.GetPeakDomains())
	if err == nil && n > limit {
		err = evictDeleted(tx, k, int(n-limit), int(limit))
	}
	if err == nil {
		err = holdChain(tx, k)
	}
	if err != nil {
		return err
	}
	tx.Mark(queueKey(k))
	tx.Mark(sweepKey(k))
	return putDeleted(tx, k)
}

// countDeleted changes and returns the count of those of k's kind that its tenant has.
func countDeleted(tx *store.Tx, k *model.DeletedDomain, by int32) (n int32, err error) {
	_, err = usagedb.Change(tx, model.TenantKey(k.GetDomain().GetTenant()), func(u *model.Usage) {
		count := &u.DeletedByPlatform
		if k.GetByTenant() {
			count = &u.DeletedByTenant
		}
		*count += by
		n = *count
		if k.GetSuperseded() {
			u.DeletedSuperseded += by
		}
		if u.GetDeletedByPlatform()+u.GetDeletedByTenant() == 0 {
			u.PeakDomains = 0
		}
	})
	return n, err
}

// Restore writes d, an edited copy of the domain in k, which was read in this
// transaction. It keeps its uid, and is otherwise new to [domaindb.Put]. A claim that the
// tenant has made since gives way, unless it has a certificate.
func Restore(tx *store.Tx, k *model.DeletedDomain, d *model.Domain) error {
	claim, err := domaindb.Claim(tx, d.GetTenant(), d.GetHostname())
	switch claimed, err := store.Found(err); {
	case err != nil:
		return err
	case claim.GetCertificate() != nil:
		return store.Errorf(store.ErrExists, "tenant %q has added %q again, and that has a certificate; edit it instead, or delete it and restore the earlier one by its uid",
			d.GetTenant(), d.GetHostname())
	case claimed:
		tx.Record(model.DomainEvent(shinglev1.Event_DELETED, claim).Saying("it gave way to a domain that was restored"))
		if err := domaindb.Delete(tx, claim); err != nil {
			return err
		}
	}
	if chain := k.GetChain(); chain != nil {
		tx.Offer(chain)
	}
	if err := domaindb.Revive(tx, d); err != nil {
		return err
	}
	return forget(tx, k)
}
