package model

import (
	"cmp"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Verified reports whether d is its name's serving record, and not a pending
// claim. A nil Domain is not.
func (d *Domain) Verified() bool {
	return d.GetProof() != shinglev1.Domain_PROOF_UNSPECIFIED
}

// Serves reports whether d answers requests, as opposed to only lending a certificate.
func (d *Domain) Serves() bool { return d.GetSite() != nil || d.GetRedirect() != nil }

// Uploaded reports whether d has a certificate that Shingle could not get again.
func (d *Domain) Uploaded() bool {
	return d.GetCertificate().GetSource() == shinglev1.Certificate_UPLOADED
}

// Annotated reports whether the metadata of d, even if it has none, is what the platform has
// said of it. A nil Domain's is not.
func (d *Domain) Annotated() bool {
	return d != nil && (!d.GetUnannotated() || len(d.GetMetadata()) > 0)
}

// Vouched reports whether d's proof is the platform's word.
func (d *Domain) Vouched() bool { return d.GetProof() == shinglev1.Domain_VOUCHED }

// IsWildcard reports whether d's hostname is "*.parent".
func (d *Domain) IsWildcard() bool { return strings.HasPrefix(d.GetHostname(), "*.") }

// Managed reports whether d's certificate is for Shingle to get.
func (d *Domain) Managed() bool {
	return !d.Uploaded() || d.GetHandOver() || d.GetCertificate().Revoked()
}

// WhyNotLive says why visitors do not get d, a domain of t, or returns "" if they do. lender is the
// wildcard that d borrows from, or nil.
func (d *Domain) WhyNotLive(t *Tenant, lender *Domain, now time.Time) string {
	switch c := cmp.Or(d.GetCertificate(), lender.GetCertificate()); {
	case !d.Verified():
		return "it is no longer verified"
	case t.GetSuspended():
		return "its tenant is suspended"
	case c == nil:
		return "it has no certificate"
	case !now.Before(c.NotAfter()):
		return "its certificate has expired"
	}
	return ""
}

// NextNews returns when time alone gives an event of d: its certificate's warning, and then its end.
func (d *Domain) NextNews() (at time.Time, expected bool) {
	c, said := d.GetCertificate(), d.GetAnnounced()
	switch {
	case c == nil, said != nil && !said.GetLive():
		return time.Time{}, false
	case said.GetExpiringUnix() != c.GetNotAfterUnix():
		return c.WarnTime(), true
	}
	return c.NotAfter(), true
}
