package store

import (
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// MaxBatch is how many new domains of one tenant are sure to fit in a transaction.
// Each may need six comparisons of its own: its serving record and claim, the
// wildcard above it, the usage of its chain, and either its site and that site's
// usage or the name that it redirects to and the wildcard above that.
const MaxBatch = 20

// PreloadDomains fetches, in one round trip, most of what reading or writing these
// domains of a tenant will need. Calling it only saves time.
func (tx *Tx) PreloadDomains(tenant string, names ...hostname.Name) error {
	return tx.fetch(tx.tenantsKeys(tenant, names...)...)
}

// PreloadEdit is [Tx.PreloadDomains] for one that exists, and so may have a status.
func (tx *Tx) PreloadEdit(tenant string, name hostname.Name) error {
	return tx.fetch(append(tx.tenantsKeys(tenant, name), tx.keys.status(name.String(), tenant))...)
}

func (tx *Tx) tenantsKeys(tenant string, names ...hostname.Name) []string {
	owner := model.TenantKey(tenant)
	keys := []string{tx.keys.serving(owner), tx.keys.usage(owner)}
	for _, name := range names {
		keys = append(keys, tx.domainKeys(tenant, name)...)
	}
	return keys
}

func (tx *Tx) domainKeys(tenant string, name hostname.Name) []string {
	keys := []string{tx.keys.serving(model.DomainKey(name)), tx.keys.claim(name.String(), tenant)}
	if wildcard, ok := name.Wildcard(); ok {
		keys = append(keys, tx.keys.serving(model.DomainKey(wildcard)))
	}
	return keys
}

// Domain returns a tenant's claim on name, whether verified or not, or fails with
// [ErrNotFound].
func (tx *Tx) Domain(tenant string, name hostname.Name) (*model.Domain, error) {
	return tx.domain(tenant, name.String())
}

func (tx *Tx) domain(tenant, name string) (*model.Domain, error) {
	d, err := tx.serving(name)
	if err != nil || d.GetTenant() == tenant {
		return d, err
	}
	d = new(model.Domain)
	if err := tx.lookup(tx.keys.claim(name, tenant), d, "domain", name); err != nil {
		return nil, err
	}
	return d, nil
}

// Serving returns the serving record of name, whichever tenant's it is, or nil
// if there is none.
func (tx *Tx) Serving(name hostname.Name) (*model.Domain, error) {
	return tx.serving(name.String())
}

func (tx *Tx) serving(name string) (*model.Domain, error) {
	d := &model.Domain{Hostname: name}
	if ok, err := tx.get(tx.keys.serving(d.Key()), d); !ok {
		return nil, err
	}
	return d, nil
}

// Wildcard returns the serving record of the wildcard above name, or nil if there
// is none.
func (tx *Tx) Wildcard(name hostname.Name) (*model.Domain, error) {
	wildcard, ok := name.Wildcard()
	if !ok {
		return nil, nil
	}
	return tx.Serving(wildcard)
}

// Claimants returns up to limit of the tenants with a pending claim on name. Like
// the lists, it sees only the snapshot, and a change to it aborts no commit.
func (tx *Tx) Claimants(name hostname.Name, limit int) ([]string, error) {
	prefix := tx.keys.claims(name.String())
	keys, err := tx.keysIn(prefix, clientv3.GetPrefixRangeEnd(prefix), limit)
	for i, key := range keys {
		keys[i] = strings.TrimPrefix(key, prefix)
	}
	return keys, err
}

// PutDomain writes d, on the terms of [Tx.PutTenant]. Its tenant and site need
// only be named: the rest of those references is filled in. A rejection was of the
// generation before, and is cleared.
//
// With a proof, d becomes its name's serving record, which fails with [ErrExists]
// if another tenant has that. It fails with [ErrNotFound] if the tenant is
// missing, and with [ErrNoSite].
func (tx *Tx) PutDomain(d *model.Domain) error {
	t, err := tx.Tenant(d.GetTenant())
	if err != nil {
		return err
	}
	old, err := tx.domain(d.GetTenant(), d.GetHostname())
	exists, err := found(err)
	if err != nil {
		return err
	}
	meta, ok := tx.succeed(old.GetMeta(), d.GetMeta())
	if !ok {
		return errorf(ErrExists, "tenant %q already has domain %q", d.GetTenant(), d.GetHostname())
	}
	holder, err := tx.serving(d.GetHostname())
	if err != nil {
		return err
	}
	if d.Verified() && holder != nil && holder.GetTenant() != d.GetTenant() {
		return errorf(ErrExists, "%q is served by another tenant", d.GetHostname())
	}
	if !exists {
		if err := tx.Preload(d); err != nil { // the counts that it moves
			return err
		}
	}
	if err := tx.bindSite(d); err != nil {
		return err
	}
	d.Meta, d.TenantUid, d.Rejection = meta, t.GetMeta().GetUid(), nil
	tx.noteProof(old, d)

	if exists {
		tx.delete(tx.keys.domain(old)) // d replaces it, under this key or the other
	} else {
		tx.set(tx.keys.indexEntry(d), []byte{})
	}
	if err := tx.put(tx.keys.domain(d), d); err != nil {
		return err
	}
	if !d.Verified() && (!exists || old.Verified()) {
		if err := tx.StartCheck(d); err != nil {
			return err
		}
	}
	return tx.recount(old, d)
}

// noteProof keeps what follows from a proof in step, as old, which may be nil, becomes d.
func (tx *Tx) noteProof(old, d *model.Domain) {
	if old.Verified() != d.Verified() {
		tx.startReview(d)
	}
	if d.Verified() {
		d.LapseUnixMilli = 0
	} else if old.Verified() {
		d.LapseUnixMilli, d.MovedFrom, d.TakenFrom = tx.now.UnixMilli(), nil, 0
	}
}

// bindSite checks that d may use its site, and records which site that is.
func (tx *Tx) bindSite(d *model.Domain) error {
	ref := d.GetSite()
	if ref == nil {
		return nil
	}
	s, err := tx.Site(ref.GetTenant(), ref.GetId())
	exists, err := found(err)
	switch {
	case err != nil:
		return err
	case ref.GetTenant() != d.GetTenant() && !s.GetShared():
		return errorf(ErrNoSite, "there is no shared site %q", ref.Key().ID)
	case !exists:
		return errorf(ErrNoSite, "there is no site %q", ref.Key().ID)
	}
	ref.Uid, ref.Generation = s.GetMeta().GetUid(), s.GetMeta().GetGeneration()
	return nil
}

// DeleteDomain deletes d, which was read in this transaction.
func (tx *Tx) DeleteDomain(d *model.Domain) error {
	tx.delete(tx.keys.domain(d))
	tx.delete(tx.keys.indexEntry(d))
	tx.dropStatus(d)
	if d.Verified() {
		tx.DeleteOrder(d.GetHostname())
		tx.startReview(d)
	}
	tx.touched = append(tx.touched, d.GetMeta())
	return tx.recount(d, nil)
}

// recount moves the counts of what a domain refers to, as it goes from old to
// next. Either may be nil.
func (tx *Tx) recount(old, next *model.Domain) error {
	for _, step := range []struct {
		d, other *model.Domain
		by       int32
	}{{next, old, +1}, {old, next, -1}} {
		d, other := step.d, step.other
		if d == nil {
			continue
		}
		if other == nil {
			if _, err := tx.count(model.TenantKey(d.GetTenant()), func(u *model.Usage) { u.Domains += step.by }); err != nil {
				return err
			}
		}
		if site := d.GetSite(); site != nil && site.Key() != other.GetSite().Key() {
			if err := tx.countSite(d, step.by); err != nil {
				return err
			}
		}
		if id := d.GetCertificate().GetChainId(); id != "" && id != other.GetCertificate().GetChainId() {
			if err := tx.countChain(id, step.by); err != nil {
				return err
			}
		}
	}
	return nil
}

func (tx *Tx) countSite(d *model.Domain, by int32) error {
	_, err := tx.count(d.GetSite().Key(), func(u *model.Usage) {
		u.Domains += by
		if d.GetSite().GetTenant() != d.GetTenant() {
			u.ForeignDomains += by
		}
	})
	return err
}
