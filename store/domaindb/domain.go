// Package domaindb reads and writes domains, with their certificates, problems and pending
// checks. It holds that a hostname has one serving record, that no domain refers to a record
// that is gone, and that counts and indexes are exact.
package domaindb

import (
	"cmp"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/managerdb"
	"github.com/shingle-proxy/shingle/store/rulesdb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// Get returns a tenant's claim on name, whether verified or not, or fails with
// [store.ErrNotFound].
func Get(tx *store.Tx, tenant string, name hostname.Name) (*model.Domain, error) {
	return Claim(tx, tenant, name.String())
}

// Claim is [Get] for a hostname as it is stored, which this release might no longer accept.
func Claim(tx *store.Tx, tenant, name string) (*model.Domain, error) {
	d, err := ServingNamed(tx, name)
	if err != nil || d.GetTenant() == tenant {
		return d, err
	}
	d = new(model.Domain)
	if err := store.Lookup(tx, schema.Claims.Key(name, tenant), d, "domain", name); err != nil {
		return nil, err
	}
	return d, nil
}

// Serving returns the serving record of name, whichever tenant's it is, or nil
// if there is none.
func Serving(tx *store.Tx, name hostname.Name) (*model.Domain, error) {
	return ServingNamed(tx, name.String())
}

// ServingNamed is [Serving] for a hostname as it is stored.
func ServingNamed(tx *store.Tx, name string) (*model.Domain, error) {
	d := &model.Domain{Hostname: name}
	if ok, err := tx.Get(schema.Serving(d.Key()), d); !ok {
		return nil, err
	}
	return d, nil
}

// Wildcard returns the serving record of the wildcard above name, or nil if there
// is none.
func Wildcard(tx *store.Tx, name hostname.Name) (*model.Domain, error) {
	wildcard, ok := name.Wildcard()
	if !ok {
		return nil, nil
	}
	return Serving(tx, wildcard)
}

// Claimants returns up to limit of the tenants with a pending claim on name. Like
// the lists, it sees only the snapshot, and a change to it aborts no commit.
func Claimants(tx *store.Tx, name hostname.Name, limit int) ([]string, error) {
	prefix := schema.Claims.Key(name.String())
	keys, err := store.KeysIn(tx, prefix, clientv3.GetPrefixRangeEnd(prefix), limit)
	for i, key := range keys {
		keys[i] = strings.TrimPrefix(key, prefix)
	}
	return keys, err
}

// Put writes d, on the terms of [tenantdb.Put]. Its tenant and site need
// only be named: the rest of those references is filled in. A rejection was of the
// generation before, and is cleared.
//
// With a proof, d becomes its name's serving record, which fails with [store.ErrExists]
// if another tenant has that. It fails with [store.ErrNotFound] if the tenant is
// missing, and with [store.ErrNoSite].
func Put(tx *store.Tx, d *model.Domain) error { return put(tx, d, nil) }

// Revive is [Put] for a domain that was deleted. It keeps its uid, but not its manager, who
// would prune it again.
func Revive(tx *store.Tx, d *model.Domain) error {
	d.Meta.Manager = ""
	return put(tx, d, d.GetMeta())
}

// put goes on from the Meta of a domain that is being revived, if that is given.
func put(tx *store.Tx, d *model.Domain, revived *model.Meta) error {
	t, err := tenantdb.Get(tx, d.GetTenant())
	if err != nil {
		return err
	}
	old, err := Claim(tx, d.GetTenant(), d.GetHostname())
	exists, err := store.Found(err)
	if err != nil {
		return err
	}
	meta, ok := tx.NextMeta(cmp.Or(revived, old.GetMeta()), d.GetMeta())
	if !ok {
		return store.Errorf(store.ErrExists, "tenant %q already has domain %q", d.GetTenant(), d.GetHostname())
	}
	holder, err := ServingNamed(tx, d.GetHostname())
	if err != nil {
		return err
	}
	if d.Verified() && holder != nil && holder.GetTenant() != d.GetTenant() {
		return store.Errorf(store.ErrExists, "%q is served by another tenant", d.GetHostname())
	}
	if !exists {
		if err := tx.Prefetch(KeysFor(d)...); err != nil {
			return err
		}
	}
	if err := bindSite(tx, d); err != nil {
		return err
	}
	d.Meta, d.TenantUid, d.Rejection = meta, t.GetMeta().GetUid(), nil
	noteProof(tx, old, d)
	keepSurvey(old, d)
	if err := cmp.Or(dropOutgrown(tx, old, d), announce(tx, old, d)); err != nil {
		return err
	}

	if exists {
		tx.Delete(domainKey(old)) // d replaces it, under this key or the other
	} else {
		tx.Mark(indexKey(d))
	}
	if err := tx.Put(domainKey(d), d); err != nil {
		return err
	}
	if !d.Verified() && (!exists || old.Verified()) {
		if err := StartCheck(tx, d); err != nil {
			return err
		}
	}
	if err := updateSurvey(tx, old, d); err != nil {
		return err
	}
	return recount(tx, old, d)
}

// noteProof keeps what follows from a proof in step, as old, which may be nil, becomes d.
func noteProof(tx *store.Tx, old, d *model.Domain) {
	if old.Verified() != d.Verified() {
		startReview(tx, d)
	}
	if d.Verified() {
		d.LapseUnixMilli = 0
	} else if old.Verified() {
		d.LapseUnixMilli, d.MovedFrom, d.TakenFrom = tx.Now().UnixMilli(), nil, 0
	}
}

// bindSite checks that d may use its site, and records which site that is.
func bindSite(tx *store.Tx, d *model.Domain) error {
	ref := d.GetSite()
	if ref == nil {
		return nil
	}
	s, err := sitedb.Get(tx, ref.GetTenant(), ref.GetId())
	exists, err := store.Found(err)
	switch {
	case err != nil:
		return err
	case ref.GetTenant() != d.GetTenant() && !s.GetShared():
		return store.Errorf(store.ErrNoSite, "there is no shared site %q", ref.Key().ID)
	case !exists:
		return store.Errorf(store.ErrNoSite, "there is no site %q", ref.Key().ID)
	}
	ref.Uid, ref.Generation = s.GetMeta().GetUid(), s.GetMeta().GetGeneration()
	return nil
}

// Delete deletes d, which was read in this transaction, and its rules.
func Delete(tx *store.Tx, d *model.Domain) error {
	if err := rulesdb.Drop(tx, d.GetTenant(), d.GetRules()); err != nil {
		return err
	}
	return Retire(tx, d)
}

// Retire is [Delete] for a domain that may be revived, and so keeps its rules.
func Retire(tx *store.Tx, d *model.Domain) error {
	tx.Delete(domainKey(d))
	tx.Delete(indexKey(d))
	managerdb.Drop(tx, model.DomainName(d.GetTenant(), d.GetHostname()), d.GetMeta())
	dropStatus(tx, d)
	announceEnd(tx, d)
	if d.Verified() {
		issuingdb.DeleteOrder(tx, d.GetHostname())
		startReview(tx, d)
	}
	tx.Touch(d.GetMeta())
	if err := updateSurvey(tx, d, nil); err != nil {
		return err
	}
	return recount(tx, d, nil)
}

// recount moves the counts of what a domain refers to, as it goes from old to
// next. Either may be nil.
func recount(tx *store.Tx, old, next *model.Domain) error {
	for _, step := range []struct {
		d, other *model.Domain
		by       int32
	}{{next, old, +1}, {old, next, -1}} {
		d, other := step.d, step.other
		if d == nil {
			continue
		}
		if other == nil {
			if _, err := usagedb.Change(tx, model.TenantKey(d.GetTenant()), func(u *model.Usage) { u.Domains += step.by }); err != nil {
				return err
			}
		}
		if site := d.GetSite(); site != nil && site.Key() != other.GetSite().Key() {
			if err := countSite(tx, d, step.by); err != nil {
				return err
			}
		}
		if id := d.GetCertificate().GetChainId(); id != "" && id != other.GetCertificate().GetChainId() {
			if err := usagedb.CountChain(tx, id, step.by); err != nil {
				return err
			}
		}
	}
	return nil
}

func countSite(tx *store.Tx, d *model.Domain, by int32) error {
	_, err := usagedb.Change(tx, d.GetSite().Key(), func(u *model.Usage) {
		u.Domains += by
		if d.GetSite().GetTenant() != d.GetTenant() {
			u.ForeignDomains += by
		}
	})
	return err
}
