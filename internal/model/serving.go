package model

// Terms are the facts about a domain that decide which names it serves, and with whose
// certificate.
type Terms struct {
	TenantUID uint64
	// Serves says that it has a site or a redirect. One that has neither only lends its certificate.
	Serves bool
	// Certified says that it has a certificate of its own.
	Certified bool
	// Shared says that other tenants' domains may borrow its certificate.
	Shared bool
}

// mayBorrow reports whether a domain is entitled to the certificate of the wildcard above it.
func (t Terms) mayBorrow(wildcard Terms) bool {
	return wildcard.Shared || t.TenantUID == wildcard.TenantUID
}

// Terms implements [Candidate].
func (d *Domain) Terms() Terms {
	return Terms{TenantUID: d.GetTenantUid(), Serves: d.Serves(), Certified: d.GetCertificate() != nil, Shared: d.GetShared()}
}

// A Candidate is a pointer to a verified domain: a [*Domain], or the smaller form of one that a
// router keeps. It is nil where there is no such domain.
type Candidate interface {
	comparable
	Terms() Terms
}

// A Choice says which domain answers for a name, and whose certificate it presents.
type Choice[D Candidate] struct {
	// Domain is the name's own domain, or else the wildcard above it, or nil.
	Domain D
	// Certifier is the domain whose certificate Domain presents, or is waiting for. It is the
	// wildcard if Domain borrows, and otherwise Domain itself.
	Certifier D
	// Served says that Envoy is given the name: Domain has a site or a redirect, and Certifier
	// has its certificate.
	Served bool
}

// Borrows reports whether the name's own domain uses the wildcard's certificate, and so needs
// none issued for itself.
func (c Choice[D]) Borrows() bool { return c.Certifier != c.Domain }

// ChooseDomain decides how a name is served, given the name's own domain and the wildcard above
// it. Either may be nil.
//
// A name's own domain hides the wildcard even while it cannot be served itself, so that one
// tenant's visitors never reach another tenant's site.
func ChooseDomain[D Candidate](exact, wildcard D) Choice[D] {
	var none D
	c := Choice[D]{Domain: exact, Certifier: exact}
	switch {
	case wildcard == none || !NeedsWildcard(exact):
	case exact == none:
		c.Domain, c.Certifier = wildcard, wildcard
	case exact.Terms().mayBorrow(wildcard.Terms()):
		c.Certifier = wildcard
	}
	c.Served = c.Domain != none && c.Domain.Terms().Serves && c.Certifier.Terms().Certified
	return c
}

// NeedsWildcard reports whether [ChooseDomain] depends on the wildcard, given the name's own
// domain or nil. If it does not, a caller need not fetch the wildcard.
func NeedsWildcard[D Candidate](exact D) bool {
	var none D
	return exact == none || !exact.Terms().Certified
}

// ServedVersion returns the version of s that Envoys are given: the current one, or the last
// good one if the current one is [SiteVersion.Withheld]. It is nil if there is then no good one,
// and the site answers 503.
func (s *Site) ServedVersion() *SiteVersion {
	if current := s.Current(); !current.Withheld() {
		return current
	}
	return s.GetLastGood()
}
