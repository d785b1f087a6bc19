package admin

import (
	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

var domains = kind[domainName, *model.Domain, *shinglev1.Domain]{
	noun:    "domain",
	key:     func(n domainName) model.Key { return model.DomainKey(n.host) },
	load:    loadDomain,
	preload: func(tx *store.Tx, n domainName) error { return domaindb.PreloadEdit(tx, n.tenant, n.host) },
	blank:   (*call).blankDomain,
	check:   (*call).checkDomain,
	permit:  (*call).permitDomain,
	put:     counted(domaindb.Put),
	delete:  domaindb.Delete,
	event:   selfContained(model.DomainEvent),
	show:    (*call).showDomain,
}

func vouched(d *model.Domain) bool { return d.GetProof() == shinglev1.Domain_VOUCHED }

func loadDomain(tx *store.Tx, n domainName) (*model.Domain, error) {
	if n.tenant != anyTenant {
		return domaindb.Get(tx, n.tenant, n.host)
	}
	if d, err := domaindb.Serving(tx, n.host); d != nil || err != nil {
		return d, err
	}
	switch claimants, err := domaindb.Claimants(tx, n.host, 2); {
	case err != nil:
		return nil, err
	case len(claimants) == 0:
		return nil, notFound.errorf("there is no domain %q", n.host)
	case len(claimants) == 1 && n.servingOnly:
		return nil, ambiguousTenant.errorf(`no tenant serves %q, and the pending claim of %q may not be the one meant; name the tenant in place of "-"`, n.host, claimants[0])
	case len(claimants) == 1:
		return domaindb.Get(tx, claimants[0], n.host)
	}
	return nil, ambiguousTenant.errorf(`several tenants claim %q and none serves it; name the tenant in place of "-"`, n.host)
}

// blankDomain alone refuses public suffixes. Their list grows, and a domain that
// joins it must stay within reach.
func (c *call) blankDomain(n domainName, meta *model.Meta) *model.Domain {
	if n.tenant == anyTenant {
		c.invalid(n.field, `there is no such domain; to create it, name a tenant in place of "-"`)
	}
	if n.host.IsPublicSuffix() {
		c.invalid(n.field, "%q is a public suffix, which nobody owns; give a name registered beneath it", n.host)
	}
	return &model.Domain{Meta: meta, Tenant: n.tenant, Hostname: n.host.String()}
}

func (c *call) checkDomain(n domainName, path string, base *model.Domain, want *shinglev1.Domain, named mask) edit[*model.Domain] {
	var site siteName
	switch hasSite, redirects := want.GetSite() != "", want.GetRedirect() != nil; {
	case hasSite && want.GetCertificateOnly():
		c.invalid(path+".site", "must be unset while certificate_only is set, as the wildcard then serves no names")
	case redirects && want.GetCertificateOnly():
		c.invalid(path+".redirect", "must be unset while certificate_only is set, as the wildcard then serves no names")
	case hasSite && redirects:
		c.invalid(path+".redirect", "takes the place of site; set one of them and clear the other")
	case hasSite:
		site, _ = c.siteReference(path+".site", want.GetSite())
	case redirects:
		c.checkRedirect(n.host, path+".redirect", want.GetRedirect())
	case !want.GetCertificateOnly():
		c.invalid(path+".site", `is required; give one as "tenants/TENANT/sites/SITE", or a redirect in its place`)
	}
	c.checkMetadata(path+".metadata", want.GetMetadata())
	if n.host.IsZero() {
		return nil // the rest depends on the hostname, which has been refused
	}
	c.refuseReserved(n, base, want.GetVouched())
	const wildcardsOnly = `is only for wildcards, such as "*.example.com"`
	if want.GetCertificateOnly() && !n.host.IsWildcard() {
		c.invalid(path+".certificate_only", wildcardsOnly)
	}
	if want.GetShared() && !n.host.IsWildcard() {
		c.invalid(path+".shared", wildcardsOnly)
	}
	certify := c.checkUpload(n.host, path+".certificate_upload", want.GetCertificateUpload(), named.names("certificate_upload"))

	return func(tx *store.Tx, d *model.Domain) (err error) {
		former, served := d.GetRedirect().GetHostname(), d.Verified()
		d.Shared, d.Metadata, d.Redirect = want.GetShared(), want.GetMetadata(), want.GetRedirect()
		d.HandOver = want.GetHandOver()
		d.Unannotated = len(d.GetMetadata()) == 0 && (d.GetUnannotated() || d.GetMeta().GetUid() == 0 && c.confined())
		if want.GetSite() == "" {
			d.Site = nil
		} else if d.GetSite().Key() != model.SiteKey(site.tenant, site.id) {
			d.Site = &model.SiteRef{Tenant: site.tenant, Id: site.id}
		}
		// One round trip for what follows; in a batch it has been made already.
		if err := domaindb.Preload(tx, d.GetTenant(), n.host); err != nil {
			return err
		}
		if err := c.stamp(tx, d); err != nil {
			return err
		}
		if d.Proof, err = prove(tx, d, n.host, want.GetVouched(), base.GetMeta().GetUid() != 0); err != nil {
			return err
		}
		// A loop that came about in another way must not block other edits.
		if to := d.GetRedirect().GetHostname(); to != "" && (to != former || d.Verified() && !served) {
			if err := refuseLoop(tx, n.host, to); err != nil {
				return err
			}
		}
		return certify(tx, d)
	}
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
		Name:            formatDomain(d.GetTenant(), d.GetHostname()),
		Vouched:         vouched(d),
		Redirect:        d.GetRedirect(),
		CertificateOnly: !d.Serves(),
		Shared:          d.GetShared(),
		HandOver:        d.GetHandOver(),
		Metadata:        d.GetMetadata(),
	}
	if site := d.GetSite(); site != nil {
		m.Site = formatSite(site.GetTenant(), site.GetId())
	}
	return m
}

func (c *call) showDomain(tx *store.Tx, d *model.Domain) (*shinglev1.Domain, model.Position, error) {
	m := showOwnFields(d)
	lender, err := lenderOf(tx, d)
	if err == nil {
		m.Rejection, err = c.rejectionOf(tx, d, lender)
	}
	if err == nil {
		err = c.showDiagnosis(tx, d, m)
	}
	switch {
	case err != nil:
	case d.GetCertificate() != nil:
		if m.Certificate, err = showCertificate(d.GetCertificate(), d.GetCertificate().GetSource()); err == nil {
			err = c.showRenewal(tx, d, m.GetCertificate())
		}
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
	return m, lender.GetMeta().Position(), err
}

// lenderOf returns the wildcard whose certificate d borrows or waits for, or nil.
func lenderOf(tx *store.Tx, d *model.Domain) (*model.Domain, error) {
	if !d.Verified() || d.GetCertificate() != nil {
		return nil, nil
	}
	host, err := hostname.Parse(d.GetHostname())
	if err != nil {
		return nil, err
	}
	wildcard, err := domaindb.Wildcard(tx, host)
	if err != nil || !d.MayBorrow(wildcard) {
		return nil, err
	}
	return wildcard, nil
}
