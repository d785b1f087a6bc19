package admin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

func domainEntry(c *call, m *shinglev1.Entry, parser *certs.Parser, keepCertificates bool) *entry {
	const field = "domain.name"
	want := m.GetDomain()
	var name request.DomainName
	if tenant, host, ok := c.check.Split(field, want.GetName(), "tenants/TENANT/domains/HOSTNAME"); ok {
		name = c.check.DomainOf(c.check.TenantID(field, tenant), field, host)
	}
	masked := c.check.MaskAt(entryMask, m.GetUpdateFields(), want.ProtoReflect())
	if err := c.check.Refusal(); err != nil {
		return &entry{refusal: err}
	}
	offered, policies := checkOffer(c, name.Host, m, parser), entryPolicies(c, m, policy.Domain)
	if err := c.check.Refusal(); err != nil {
		return &entry{refusal: err}
	}
	offered.renew, offered.insists = !keepCertificates, keepCertificates
	if want.GetHandOver() || masked.Has("hand_over") {
		offered.renew, offered.insists = want.GetHandOver(), true
	}

	want.CertificateUpload = nil // the offer takes its place
	plan := domains.planImport(c, name, want, policies, func(d *model.Domain) *shinglev1.Domain { return revisedDomain(d, want, masked) })
	return &entry{tenant: name.Tenant, draft: draftDomain(c, name, want, offered), apply: func(tx *store.Tx) (outcome, error) {
		var warning string
		done, err := plan.apply(tx, func(base, next *model.Domain) (err error) {
			// A tenant's token is left with VOUCHED, which it is refused.
			if m.GetProof() != unproved && next.Vouched() && !base.Verified() && !c.caller.Confined() {
				next.Proof = m.GetProof()
			}
			warning, err = offered.settle(tx, base, next)
			return err
		})
		done.warning = warning
		return done, err
	}}
}

func draftDomain(c *call, name request.DomainName, want *shinglev1.Domain, offered *offer) *model.Domain {
	d := &model.Domain{Tenant: name.Tenant, Hostname: name.Host.String()}
	if want.GetVouched() {
		d.Proof = shinglev1.Domain_VOUCHED
	}
	if want.GetSite() != "" {
		if site, ok := c.fork().check.SiteReference("", want.GetSite()); ok {
			d.Site = &model.SiteRef{Tenant: site.Tenant, Id: site.ID}
		}
	}
	if chain := offered.bundle.Intermediates; len(chain) > 0 {
		d.Certificate = &model.Certificate{ChainId: (&model.Chain{Certificates: chain}).Key().ID}
	}
	return d
}

// revisedDomain returns d with the masked fields of changes.
func revisedDomain(d *model.Domain, changes *shinglev1.Domain, masked fieldmask.Mask) *shinglev1.Domain {
	base := writableDomain(d)
	given := fieldmask.Merge(new(shinglev1.Domain), changes, masked)
	if given.GetSite() != "" || given.GetRedirect() != nil || given.GetCertificateOnly() {
		base.Site, base.CertificateOnly = "", false
		if given.GetRedirect() == nil {
			base.Redirect = nil
		}
	}
	want := fieldmask.Merge(base, changes, masked)
	if want.GetVouched() && d.Verified() {
		want.Vouched = d.Vouched()
	}
	return want
}

// An offer is the certificate that an entry has for its domain, if it has one.
type offer struct {
	bundle             certs.Bundle
	expired            string // says so, in place of a bundle
	directory, account string
	untrusted          bool
	// renew becomes the hand_over of a domain that takes this certificate. A domain that has the
	// certificate already keeps its own hand_over, unless insists is set.
	renew, insists bool
}

func checkOffer(c *call, host hostname.Name, m *shinglev1.Entry, parser *certs.Parser) *offer {
	o := &offer{directory: m.GetAcmeDirectory(), account: m.GetAcmeAccount(), untrusted: m.GetCertificateUntrusted()}
	upload := m.GetDomain().GetCertificateUpload()
	if upload == nil {
		return o
	}
	if o.directory+o.account != "" {
		c.check.ReachProvenance()
		if err := acmeclient.CheckDirectory(o.directory); err != nil {
			c.check.Invalid("acme_directory", "%v", err)
		}
		if o.account != "" && acmeclient.CheckDirectory(o.account) != nil {
			c.check.Invalid("acme_account", "want the https URL of an ACME account")
		}
	}
	var err error
	o.bundle, err = parser.Parse([]byte(upload.GetCertificatePem()), []byte(upload.GetPrivateKeyPem()), host, time.Now())
	if e, ok := errors.AsType[*certs.Error](err); ok && e.Expired {
		o.expired, _, _ = strings.Cut(e.Reason, ";")
	} else if ok {
		c.check.Invalid(apierr.Join("domain.certificate_upload", uploadFields[e.Part]), "%s", e.Reason)
	}
	// To a CA, only an order for the very same names is a renewal.
	if o.directory != "" && err == nil {
		if info, _ := certs.Describe(o.bundle.Leaf); len(info.DNSNames) != 1 || !strings.EqualFold(info.DNSNames[0], host.String()) {
			o.directory, o.account = "", ""
		}
	}
	return o
}

// settle gives next the offer, unless what it has from base is better. It then says why.
func (o *offer) settle(tx *store.Tx, base, next *model.Domain) (warning string, err error) {
	held := base.GetCertificate()
	switch {
	case o.expired != "" && held == nil:
		return o.expired + ", so the domain goes without it, and gets a managed one", nil
	case o.expired != "":
		next.HandOver = base.GetHandOver()
		return o.expired + ", so the domain keeps the one that it has", nil
	case o.bundle.Leaf == nil:
		return "", nil
	}
	if err := domaindb.SetCertificate(tx, next, o.bundle, shinglev1.Certificate_UPLOADED); err != nil {
		return "", err
	}
	next.Certificate.AcmeDirectory, next.Certificate.AcmeAccount, next.HandOver = o.directory, o.account, o.renew

	switch same := bytes.Equal(held.GetLeaf(), o.bundle.Leaf); {
	case same && uploaded(held):
		next.HandOver = o.renew && o.insists || base.GetHandOver() && !o.insists
		// The sealed key stays, as sealing it again would pass for a change.
		kept := proto.CloneOf(held)
		kept.ChainId = cmp.Or(next.GetCertificate().GetChainId(), held.GetChainId())
		if o.directory != "" {
			kept.AcmeDirectory, kept.AcmeAccount = o.directory, o.account
		}
		next.Certificate = kept
	case same:
		next.Certificate, next.HandOver = held, base.GetHandOver()
	case outdates(held, next, time.Now()):
		return passOver(base, next, "is newer"), nil
	case o.untrusted && outranks(held, o.bundle.Leaf, time.Now()):
		return passOver(base, next, "is from another CA"), nil
	}
	return "", nil
}

// passOver gives next back the certificate of base, and returns the warning of that.
func passOver(base, next *model.Domain, why string) string {
	next.Certificate, next.HandOver = base.GetCertificate(), base.GetHandOver()
	return fmt.Sprintf("the domain keeps its certificate, which %s, and valid until %s",
		why, time.Unix(base.GetCertificate().GetNotAfterUnix(), 0).UTC().Format(time.RFC3339))
}

// outranks reports whether browsers may trust held, which may be nil, though they do not
// trust the issuer of a leaf.
func outranks(held *model.Certificate, untrusted []byte, now time.Time) bool {
	if held.GetNotAfterUnix() < now.Unix() || held.GetSource() == shinglev1.Certificate_LOCAL_CA {
		return false
	}
	kept, _ := certs.Describe(held.GetLeaf())
	offered, _ := certs.Describe(untrusted)
	return kept.Issuer != offered.Issuer
}

// outdates reports whether held, which may be nil, is better kept than replaced by the
// certificate of next.
func outdates(held *model.Certificate, next *model.Domain, now time.Time) bool {
	offered := next.GetCertificate()
	switch {
	case held.GetNotAfterUnix() < now.Unix():
		return false
	case held.GetSource() == shinglev1.Certificate_LOCAL_CA: // which no browser trusts, but which would be back at once
		renewal, managed := schedule.RenewTime(next)
		return managed && !renewal.After(now)
	case held.GetNotBeforeUnix() == offered.GetNotBeforeUnix():
		return held.GetNotAfterUnix() > offered.GetNotAfterUnix()
	}
	return held.GetNotBeforeUnix() > offered.GetNotBeforeUnix()
}
