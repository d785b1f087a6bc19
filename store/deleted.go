package store

import (
	"time"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
)

// Retention bounds what is kept of the past.
type Retention struct {
	// DeletedFor is how long a deleted domain can be restored. If 0, none is kept.
	DeletedFor time.Duration
	// DeletedPerTenant is the most that a tenant has of its own deletions, and again of the
	// platform's. The one of the same kind that is due first makes room.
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
// one of its name. It returns what it keeps, which is nil if r allows nothing or the earlier
// one has to stay. It records whatever can no longer be restored.
func (tx *Tx) DiscardDomain(d *model.Domain, r Retention, byTenant bool) (k *model.DeletedDomain, err error) {
	earlier, err := tx.deleted(d.GetTenant(), d.GetHostname())
	if err != nil {
		return nil, err
	}
	keep, why := r.DeletedFor > 0 && r.DeletedPerTenant > 0, ""
	switch stands := tx.Restorable(earlier); {
	case stands && byTenant && !earlier.GetByTenant():
		keep, why = false, "the one of its name that the platform deleted is kept instead"
	case stands && keep && d.GetCertificate() == nil && earlier.GetDomain().GetCertificate() != nil:
		keep, why = false, "an earlier one of its name, which has a certificate, is kept instead"
	case earlier != nil:
		if err := tx.PurgeDomain(earlier, "a later one of its name was deleted"); err != nil {
			return nil, err
		}
	}
	if !keep {
		tx.Record(model.DomainEvent(shinglev1.Event_PURGED, d).Saying(why))
	} else if k, err = tx.keep(d, r, byTenant); err != nil {
		return nil, err
	}
	return k, tx.DeleteDomain(d)
}

func (tx *Tx) keep(d *model.Domain, r Retention, byTenant bool) (*model.DeletedDomain, error) {
	k := &model.DeletedDomain{
		Domain: proto.CloneOf(d), ByTenant: byTenant,
		DeleteUnixMilli: tx.now.UnixMilli(), PurgeUnixMilli: tx.now.Add(r.DeletedFor).UnixMilli(),
	}
	k.Domain.Meta.Epoch, k.Domain.Meta.Revision = 0, 0
	n, err := tx.countDeleted(k, +1)
	if err == nil && n > r.DeletedPerTenant {
		err = tx.evictDeleted(d.GetTenant(), byTenant)
	}
	if err == nil {
		err = tx.holdChain(k)
	}
	if err != nil {
		return nil, err
	}
	tx.set(tx.keys.purge(k), []byte{})
	tx.set(tx.keys.sweep(k), []byte{})
	return k, tx.put(tx.keys.deleted(d.GetTenant(), d.GetHostname()), k)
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
		return errorf(ErrExists, "tenant %q has added %q again, and that has a certificate; edit it instead, as deleting it may replace the one that is kept",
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
