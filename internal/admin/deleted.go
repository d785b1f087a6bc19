package admin

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// deleteDomain deletes a domain and keeps it to be restored, or purges it.
func deleteDomain(c *call, name request.DomainName, req *shinglev1.DeleteDomainRequest) (*shinglev1.Domain, error) {
	var kept *model.DeletedDomain
	discarding := domains
	discarding.delete = func(tx *store.Tx, d *model.Domain) (err error) {
		if req.GetPurge() {
			_, err = deleteddb.Discard(tx, d, store.Retention{}, c.caller.Confined())
		} else {
			kept, err = discardDomain(c, tx, d)
		}
		return err
	}
	m, err := discarding.remove(c, name, req)
	switch absent := apierr.IsNotFound(err) || err == nil && m.GetName() == ""; {
	case absent && req.GetPurge():
		if purged, err := purgeDeleted(c, name, req); !apierr.IsNotFound(err) {
			return purged, err
		}
	case !absent && err == nil && kept != nil:
		markDeleted(m, kept)
	}
	return m, err
}

// discardDomain deletes d, and keeps it if it can. A tenant has room for twice its quota of domains:
// all that it had, and as many that it must delete before it can restore those.
func discardDomain(c *call, tx *store.Tx, d *model.Domain) (*model.DeletedDomain, error) {
	t, err := tenantdb.Get(tx, d.GetTenant())
	if err != nil {
		return nil, err
	}
	keep := c.Retention
	if q := bindingQuota(c, t); q != nil && q.Domains != nil && q.GetDomains() != quota.Unlimited && q.GetDomains() < keep.DeletedPerTenant {
		keep.DeletedPerTenant = min(keep.DeletedPerTenant, 2*max(q.GetDomains(), 1))
	}
	return deleteddb.Discard(tx, d, keep, c.caller.Confined())
}

// purgeDeleted purges those of a name that the caller may, and returns the first.
func purgeDeleted(c *call, name request.DomainName, req *shinglev1.DeleteDomainRequest) (m *shinglev1.Domain, err error) {
	err = c.work.Write(req.GetValidateOnly(), func(tx *store.Tx) error {
		all, err := loadDeleted(tx, name, "", req.GetEtag())
		if err != nil {
			return err
		}
		denial := c.caller.PermitPurge(all[0])
		all = slices.DeleteFunc(all, func(k *model.DeletedDomain) bool { return c.caller.PermitPurge(k) != nil })
		if len(all) == 0 {
			return denial
		}
		m, err = showDeleted(all[0], req.GetValidateOnly())
		if err != nil {
			return err
		}
		m.PurgeTime = nil
		for _, k := range all {
			if err := deleteddb.Purge(tx, k, ""); err != nil {
				return err
			}
		}
		return nil
	})
	return m, err
}

// loadDeleted returns the deleted domains of a name that have a uid and an etag, where those
// are given. There is at least one.
//
// It needs the tenant to be named. Anyone can claim a hostname and delete it, and whoever
// restores one may be vouching.
func loadDeleted(tx *store.Tx, n request.DomainName, uid, etag string) ([]*model.DeletedDomain, error) {
	if n.Tenant == request.AnyTenant {
		return nil, apierr.AmbiguousTenant.Errorf(`any tenant may have a deleted domain %q; name the tenant in place of "-"`, n.Host)
	}
	all, err := deleteddb.Named(tx, n.Tenant, n.Host)
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(k *model.DeletedDomain) bool {
		return uid != "" && uid != formatUID(k.GetDomain().GetMeta().GetUid())
	})
	if len(all) == 0 {
		return nil, apierr.NotFound.Errorf("tenant %q has no deleted domain %q with that uid that can still be restored", n.Tenant, n.Host)
	}
	stale := domains.matchEtag(all[0].GetDomain(), etag)
	all = slices.DeleteFunc(all, func(k *model.DeletedDomain) bool { return domains.matchEtag(k.GetDomain(), etag) != nil })
	if len(all) == 0 {
		return nil, stale
	}
	return all, nil
}

func getDeleted(c *call, name request.DomainName) (m *shinglev1.Domain, err error) {
	err = c.work.View(func(tx *store.Tx) error {
		all, err := loadDeleted(tx, name, "", "")
		if err == nil {
			m, err = showDeleted(all[0], false)
		}
		return err
	})
	return m, err
}

// showDeleted reads no other record, as those that k names may be gone.
func showDeleted(k *model.DeletedDomain, dryRun bool) (_ *shinglev1.Domain, err error) {
	d := k.GetDomain()
	m := showOwnFields(d)
	if cert := d.GetCertificate(); cert != nil {
		m.Certificate, err = showCertificate(cert, cert.GetSource())
	}
	markDeleted(m, k)
	return reply[*shinglev1.Domain]{resource: m, record: d}.finish(dryRun), err
}

func markDeleted(m *shinglev1.Domain, k *model.DeletedDomain) {
	m.State, m.DeleteTime, m.PurgeTime = shinglev1.Domain_DELETED, timestamp(k.GetDeleteUnixMilli()), timestamp(k.GetPurgeUnixMilli())
}

func (domainService) UndeleteDomain(ctx context.Context, req *shinglev1.UndeleteDomainRequest) (*shinglev1.Domain, error) {
	c := callOf(ctx)
	name := c.check.DomainName("name", req.GetName())
	if req.GetSite() != "" {
		c.check.SiteReference("site", req.GetSite())
	}
	var result reply[*shinglev1.Domain]
	err := c.work.Write(req.GetValidateOnly(), func(tx *store.Tx) error {
		all, err := loadDeleted(tx, name, req.GetUid(), req.GetEtag())
		if err != nil {
			return err
		}
		d, err := restoreDomain(c, tx, name, all[0], req.GetSite())
		if err != nil {
			return err
		}
		result, err = domains.reply(c, tx, d)
		return err
	})
	if err != nil {
		return nil, blameSite(err, "site")
	}
	return reviewed(c, result.finish(req.GetValidateOnly())), nil
}

// restoreDomain puts the domain in k back, by the rules for a new one, and on another site if one is given.
func restoreDomain(c *call, tx *store.Tx, name request.DomainName, k *model.DeletedDomain, site string) (*model.Domain, error) {
	// The store has a later claim give way. If that is verified, the name must stay so.
	claim, err := domaindb.Get(tx, name.Tenant, name.Host)
	if err != nil && !apierr.IsNotFound(err) {
		return nil, err
	}
	base, err := c.caller.PermitRestore(k, claim)
	if err != nil {
		return nil, err
	}
	if err := c.caller.PermitDomain(claim, nil); err != nil {
		return nil, err
	}
	if claim.Verified() {
		base.Proof, base.MovedFrom, base.Edge = claim.GetProof(), claim.GetMovedFrom(), claim.GetEdge()
	}
	want := showOwnFields(base)
	if site != "" {
		want.Site, want.Redirect, want.CertificateOnly = site, nil, false
	}
	change := domains.check(c, name, "domain", domains.blank(c, name, nil), want, nil)
	if err := c.check.Refusal(); err != nil {
		return nil, err
	}
	d := proto.CloneOf(base)
	d.Redirect = nil // so that it is checked for a loop
	if err := change(tx, d); err != nil {
		return nil, err
	}
	if err := c.caller.PermitDomain(base, d); err != nil {
		return nil, err
	}
	put := counted(func(tx *store.Tx, d *model.Domain) error { return deleteddb.Restore(tx, k, d) })
	if err := put(c, tx, d); err != nil {
		return nil, err
	}
	changed := changedFields("", showOwnFields(k.GetDomain()).ProtoReflect(), showOwnFields(d).ProtoReflect())
	return d, domains.record(tx, shinglev1.Event_UNDELETED, d, changed...)
}

// blameSite puts a missing site down to a field of a request that holds no domain.
func blameSite(err error, field string) error {
	if f := apierr.From(err); f.Reason == apierr.NoSuchSite {
		f.Field, f.Message = field, f.Message+"; name one that the tenant may use"
		return f
	}
	return err
}
