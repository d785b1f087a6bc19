package store

import (
	"time"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Retention bounds what is kept of the past.
type Retention struct {
	// DeletedFor is how long a deleted domain can be restored. If 0, none is kept.
	DeletedFor time.Duration
	// DeletedPerTenant is how many of its own latest deletions a tenant keeps, and again of the
	// platform's, or as many as it had domains if that is more. Older ones stay only if they
	// have an uploaded key.
	DeletedPerTenant int32
	// EventBytes is the size above which [Store.TrimEvents] deletes events older than EventsFor.
	EventBytes int64
	EventsFor  time.Duration
}

// DefaultRetention is that of a deployment which has set none.
var DefaultRetention = Retention{DeletedFor: 7 * 24 * time.Hour, DeletedPerTenant: 1000, EventBytes: 128 << 20, EventsFor: 30 * 24 * time.Hour}

func (l layout) allDeleted() string { return string(l) + "deleted/" }
func (l layout) deleted(tenant, name string) string {
	return within(l.allDeleted(), model.PartitionOf(tenant)) + tenant + "/" + name
}

// DeletedDomain returns the first of [Tx.DeletedNamed].
func (tx *Tx) DeletedDomain(tenant string, name hostname.Name) (*model.DeletedDomain, error) {
	all, err := tx.DeletedNamed(tenant, name)
	if err != nil {
		return nil, err
	}
	return all[0], nil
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

// DiscardDomain is [Tx.DeleteDomain], but keeps d to be restored. It returns what it keeps,
// which is nil if an earlier one of its name has to stay and d has no uploaded key. It records
// whatever can no longer be restored, and fails with [ErrLimit] rather than erase such a key.
//
// If r allows nothing, it purges d and those earlier ones, though not the platform's for a tenant.
func (tx *Tx) DiscardDomain(d *model.Domain, r Retention, byTenant bool) (*model.DeletedDomain, error) {
	all, err := deletedNamed(tx, d.GetTenant(), d.GetHostname())
	if err != nil {
		return nil, err
	}
	purging := r.DeletedFor <= 0 || r.DeletedPerTenant <= 0
	var earlier []*model.DeletedDomain
	for _, k := range all {
		if tx.Restorable(k) && (!purging || byTenant && !k.GetByTenant()) {
			earlier = append(earlier, k)
		} else if err := tx.PurgeDomain(k, "a later one of its name was deleted"); err != nil {
			return nil, err
		}
	}
	if purging {
		tx.Record(model.DomainEvent(shinglev1.Event_PURGED, d))
		return nil, tx.DeleteDomain(d)
	}
	if err := passMetadata(tx, d, earlier); err != nil {
		return nil, err
	}
	k := &model.DeletedDomain{
		Domain: proto.CloneOf(d), ByTenant: byTenant,
		DeleteUnixMilli: tx.now.UnixMilli(), PurgeUnixMilli: tx.now.Add(r.DeletedFor).UnixMilli(),
	}
	switch keep, err := makeWay(tx, k, earlier); {
	case err != nil:
		return nil, err
	case !keep:
		return nil, tx.DeleteDomain(d)
	}
	if err := tx.keep(k, r.DeletedPerTenant); err != nil {
		return nil, err
	}
	return k, tx.DeleteDomain(d)
}

// keep stores k, whose domain is still counted.
func (tx *Tx) keep(k *model.DeletedDomain, limit int32) error {
	n, err := tx.countDeleted(k, +1)
	if err != nil {
		return err
	}
	usage, err := tx.count(model.TenantKey(k.GetDomain().GetTenant()), func(u *model.Usage) { u.PeakDomains = max(u.GetPeakDomains(), u.GetDomains()) })
	if limit = max(limit, usage.GetPeakDomains()); err == nil && n > limit {
		err = tx.evictDeleted(k, int(n-limit), int(limit))
	}
	if err == nil {
		err = tx.holdChain(k)
	}
	if err != nil {
		return err
	}
	tx.set(tx.keys.purge(k), []byte{})
	tx.set(tx.keys.sweep(k), []byte{})
	return putDeleted(tx, k)
}

// countDeleted changes and returns the count of those of k's kind that its tenant has.
func (tx *Tx) countDeleted(k *model.DeletedDomain, by int32) (n int32, err error) {
	_, err = tx.count(model.TenantKey(k.GetDomain().GetTenant()), func(u *model.Usage) {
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

// RestoreDomain writes d, an edited copy of the domain in k, which was read in this
// transaction. It keeps its uid, and is otherwise new to [Tx.PutDomain]. A claim that the
// tenant has made since gives way, unless it has a certificate.
func (tx *Tx) RestoreDomain(k *model.DeletedDomain, d *model.Domain) error {
	claim, err := tx.domain(d.GetTenant(), d.GetHostname())
	switch claimed, err := found(err); {
	case err != nil:
		return err
	case claim.GetCertificate() != nil:
		return errorf(ErrExists, "tenant %q has added %q again, and that has a certificate; edit it instead, or delete it and restore the earlier one by its uid",
			d.GetTenant(), d.GetHostname())
	case claimed:
		tx.Record(model.DomainEvent(shinglev1.Event_DELETED, claim).Saying("it gave way to a domain that was restored"))
		if err := tx.DeleteDomain(claim); err != nil {
			return err
		}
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
