package admin

import (
	"cmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

var domains = kind[request.DomainName, *model.Domain, *shinglev1.Domain]{
	noun:    "domain",
	key:     func(n request.DomainName) model.Key { return model.DomainKey(n.Host) },
	load:    loadDomain,
	preload: func(tx *store.Tx, n request.DomainName) error { return domaindb.PreloadEdit(tx, n.Tenant, n.Host) },
	blank:   blankDomain,
	check:   checkDomain,
	permit:  auth.Caller.PermitDomain,
	put:     counted(domaindb.Put),
	delete:  domaindb.Delete,
	event:   selfContained(model.DomainEvent),
	show:    (*presenter).domain,
}

func loadDomain(tx *store.Tx, n request.DomainName) (*model.Domain, error) {
	if n.Tenant != request.AnyTenant {
		return domaindb.Get(tx, n.Tenant, n.Host)
	}
	if d, err := domaindb.Serving(tx, n.Host); d != nil || err != nil {
		return d, err
	}
	switch claimants, err := domaindb.Claimants(tx, n.Host, 2); {
	case err != nil:
		return nil, err
	case len(claimants) == 0:
		return nil, apierr.NotFound.Errorf("there is no domain %q", n.Host)
	case len(claimants) == 1 && n.ServingOnly:
		return nil, apierr.AmbiguousTenant.Errorf(`no tenant serves %q, and the pending claim of %q may not be the one meant; name the tenant in place of "-"`, n.Host, claimants[0])
	case len(claimants) == 1:
		return domaindb.Get(tx, claimants[0], n.Host)
	}
	return nil, apierr.AmbiguousTenant.Errorf(`several tenants claim %q and none serves it; name the tenant in place of "-"`, n.Host)
}

// blankDomain alone refuses public suffixes. Their list grows, and a domain that
// joins it must stay within reach.
func blankDomain(c *call, n request.DomainName, meta *model.Meta) *model.Domain {
	if n.Tenant == request.AnyTenant {
		c.check.Invalid(n.Field, `there is no such domain; to create it, name a tenant in place of "-"`)
	}
	if n.Host.IsPublicSuffix() {
		c.check.Invalid(n.Field, "%q is a public suffix, which nobody owns; give a name registered beneath it", n.Host)
	}
	return &model.Domain{Meta: meta, Tenant: n.Tenant, Hostname: n.Host.String()}
}

func checkDomain(c *call, n request.DomainName, path string, base *model.Domain, want *shinglev1.Domain, named fieldmask.Mask) edit[*model.Domain] {
	var site request.SiteName
	switch hasSite, redirects := want.GetSite() != "", want.GetRedirect() != nil; {
	case hasSite && want.GetCertificateOnly():
		c.check.Invalid(path+".site", "must be unset while certificate_only is set, as the wildcard then serves no names")
	case redirects && want.GetCertificateOnly():
		c.check.Invalid(path+".redirect", "must be unset while certificate_only is set, as the wildcard then serves no names")
	case hasSite && redirects:
		c.check.Invalid(path+".redirect", "takes the place of site; set one of them and clear the other")
	case hasSite:
		site, _ = c.check.SiteReference(path+".site", want.GetSite())
	case redirects:
		c.check.Redirect(n.Host, path+".redirect", want.GetRedirect())
	case !want.GetCertificateOnly():
		c.check.Invalid(path+".site", `is required; give one as "tenants/TENANT/sites/SITE", or a redirect in its place`)
	}
	c.check.Metadata(path+".metadata", want.GetMetadata())
	if n.Host.IsZero() {
		return nil // the rest depends on the hostname, which has been refused
	}
	refuseReserved(c, n, base, want.GetVouched())
	const wildcardsOnly = `is only for wildcards, such as "*.example.com"`
	if want.GetCertificateOnly() && !n.Host.IsWildcard() {
		c.check.Invalid(path+".certificate_only", wildcardsOnly)
	}
	if want.GetShared() && !n.Host.IsWildcard() {
		c.check.Invalid(path+".shared", wildcardsOnly)
	}
	certify := checkUpload(c, n.Host, path+".certificate_upload", want.GetCertificateUpload(), named.Names("certificate_upload"))

	return func(tx *store.Tx, d *model.Domain) (err error) {
		former, served := d.GetRedirect().GetHostname(), d.Verified()
		d.Shared, d.Metadata, d.Redirect = want.GetShared(), want.GetMetadata(), want.GetRedirect()
		d.HandOver = want.GetHandOver()
		d.Unannotated = len(d.GetMetadata()) == 0 && (d.GetUnannotated() || d.GetMeta().GetUid() == 0 && c.caller.Confined())
		if want.GetSite() == "" {
			d.Site = nil
		} else if d.GetSite().Key() != model.SiteKey(site.Tenant, site.ID) {
			d.Site = &model.SiteRef{Tenant: site.Tenant, Id: site.ID}
		}
		// One round trip for what follows; in a batch it has been made already.
		if err := domaindb.Preload(tx, d.GetTenant(), n.Host); err != nil {
			return err
		}
		if err := stampRecords(c, tx, d); err != nil {
			return err
		}
		d.Proof, err = prove(tx, d, n.Host, want.GetVouched(), base.GetMeta().GetUid() != 0)
		if err != nil {
			return err
		}
		if d.GetMeta().GetUid() == 0 || d.Verified() && !served {
			if err := refuseShadow(c, tx, d, n.Host); err != nil {
				return err
			}
		}
		// A loop that came about in another way must not block other edits.
		if to := d.GetRedirect().GetHostname(); to != "" && (to != former || d.Verified() && !served) {
			if err := refuseLoop(tx, n.Host, to); err != nil {
				return err
			}
		}
		return certify(tx, d)
	}
}

// refuseShadow fails if the caller may not take a name from the wildcard above it.
func refuseShadow(c *call, tx *store.Tx, d *model.Domain, host hostname.Name) error {
	if !c.caller.Confined() || host.IsWildcard() {
		return nil
	}
	wildcard, err := domaindb.Wildcard(tx, host)
	return cmp.Or(err, c.caller.PermitShadow(wildcard, d))
}

// showOwnFields returns as much of a domain as takes no other record to tell.
func showOwnFields(d *model.Domain) *shinglev1.Domain {
	m := writableDomain(d)
	m.Hostname, m.Proof = d.GetHostname(), d.GetProof()
	return m
}

// writableDomain returns a domain's name, and the fields that a request can set.
func writableDomain(d *model.Domain) *shinglev1.Domain {
	m := &shinglev1.Domain{
		Name:            model.DomainName(d.GetTenant(), d.GetHostname()),
		Vouched:         d.Vouched(),
		Redirect:        d.GetRedirect(),
		CertificateOnly: !d.Serves(),
		Shared:          d.GetShared(),
		HandOver:        d.GetHandOver(),
		Metadata:        d.GetMetadata(),
	}
	if site := d.GetSite(); site != nil {
		m.Site = model.SiteName(site.GetTenant(), site.GetId())
	}
	return m
}

func (p *presenter) domain(tx *store.Tx, d *model.Domain) (*shinglev1.Domain, model.Position, error) {
	m, lender, err := outline(tx, d)
	if err == nil {
		m.Rejection, err = p.rejectionOf(tx, d, lender)
	}
	if err == nil {
		err = p.diagnosis(tx, d, m)
	}
	if err == nil && d.GetCertificate() != nil {
		err = p.renewal(tx, d, m.GetCertificate())
	}
	return m, lender.GetMeta().Position(), err
}

// outline returns a domain's own fields with its certificate and state, and its lender, if it has one.
func outline(tx *store.Tx, d *model.Domain) (*shinglev1.Domain, *model.Domain, error) {
	m := showOwnFields(d)
	lender, err := domaindb.Lender(tx, d)
	switch {
	case err != nil:
	case d.GetCertificate() != nil:
		m.Certificate, err = showCertificate(d.GetCertificate(), d.GetCertificate().GetSource())
	case lender.GetCertificate() != nil:
		m.Certificate, err = showCertificate(lender.GetCertificate(), shinglev1.Certificate_BORROWED)
	}
	switch {
	case !d.Verified():
		m.State = shinglev1.Domain_PENDING_VERIFICATION
	case m.GetCertificate() == nil:
		m.State = shinglev1.Domain_PENDING_CERTIFICATE
	default:
		m.State = shinglev1.Domain_ACTIVE
	}
	return m, lender, err
}
