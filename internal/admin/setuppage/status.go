package setuppage

import (
	"context"
	"errors"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
)

// ErrGone means that a domain has been deleted, or has left its tenant.
var ErrGone = errors.New("the domain has gone")

// A Source knows the domains of a grant.
type Source interface {
	// Read returns the status of each, less what only a check can tell, or [ErrGone].
	Read(context.Context, *model.SetupGrant) ([]Status, error)
	// InEffect reports whether every Envoy has a domain as it was read.
	InEffect(context.Context, *shinglev1.Domain) bool
}

// A Status is all that a page is told of a domain.
type Status struct {
	*shinglev1.Domain
	// Certified is set if it is verified, and has a certificate that has not expired.
	Certified bool
	// Closed is set if a policy has it in maintenance.
	Closed bool

	zone dnscheck.Zone
	// checked is set if its problems are from a check of just now. A domain that was
	// vouched for has none until its first, wherever it points.
	checked  bool
	inEffect bool
}

// Problem codes are numbered in tens, by subject.
func aboutProof(p *shinglev1.Problem) bool       { return p.GetCode()/10 == 1 }
func aboutTraffic(p *shinglev1.Problem) bool     { return p.GetCode()/10 == 2 }
func aboutCertificate(p *shinglev1.Problem) bool { return p.GetCode()/10 == 3 || p.GetCode()/10 == 4 }

func (s Status) has(test func(*shinglev1.Problem) bool) bool {
	return slices.ContainsFunc(s.GetProblems(), test)
}

func (s Status) hasCode(codes ...shinglev1.Problem_Code) bool {
	return s.has(func(p *shinglev1.Problem) bool { return slices.Contains(codes, p.GetCode()) })
}

func (s Status) verified() bool { return s.GetState() != shinglev1.Domain_PENDING_VERIFICATION }

// pointed reports whether the name is known to lead to the edge.
func (s Status) pointed() bool {
	return s.checked && !s.has(dnscheck.Unknown) && !s.has(aboutTraffic) &&
		(s.verified() || !s.hasCode(shinglev1.Problem_TENANT_SUSPENDED)) // as such a claim is not checked
}

// ready reports whether nothing in the store or in DNS keeps visitors from the site. While a
// certificate is good, a problem with the next one does not.
func (s Status) ready() bool {
	return s.pointed() && s.Certified && !s.Closed && s.GetRejection() == nil &&
		!s.has(func(p *shinglev1.Problem) bool { return !aboutCertificate(p) })
}

// A stage is how far a domain has come.
type stage int

const (
	checking stage = iota
	needsRecords
	needsCertificate
	finishing
	live
)

func (s stage) String() string {
	return [...]string{"checking", "records", "certificate", "finishing", "live"}[s]
}

func (s Status) stage() stage {
	lacksRecord := s.hasCode(shinglev1.Problem_CAA_FORBIDS, shinglev1.Problem_DELEGATION_MISSING, shinglev1.Problem_DELEGATION_WRONG)
	switch {
	case !s.verified(), s.has(aboutTraffic), s.has(dnscheck.Unknown), lacksRecord && !s.Certified:
		return needsRecords
	case !s.checked:
		return checking
	case !s.Certified:
		return needsCertificate
	case !s.ready() || !s.inEffect:
		return finishing
	}
	return live
}
