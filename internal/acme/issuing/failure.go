package issuing

import (
	"net/http"
	"strings"

	"github.com/mholt/acmez/v3/acme"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
)

func failure(code shinglev1.Problem_Code, actor shinglev1.Problem_Actor, disposition schedule.Disposition, message string) *schedule.Failure {
	return &schedule.Failure{Problem: &shinglev1.Problem{Code: code, Actor: actor, Message: message}, Disposition: disposition}
}

// failureOf says what an error of the CA's means for an order for name, which it has placed.
func failureOf(e *acmeclient.Error, name string) (s *schedule.Failure) {
	switch {
	case strings.Contains(e.Detail, "temporarily prevented from requesting certificates"): // Let's Encrypt's pause, which no wait ends
		s = failure(shinglev1.Problem_CA_REFUSED, shinglev1.Problem_OPERATOR, schedule.Dead,
			"the CA has paused orders for this name after many failed validations; the operator can end that with the link in the shard's log")
	case e.Status == http.StatusTooManyRequests || e.Type == acme.ProblemTypeRateLimited:
		s = failure(shinglev1.Problem_AWAITING_ALLOWANCE, shinglev1.Problem_NOBODY, schedule.Open, "the CA has asked for a wait: "+e.Detail)
		s.Scope = scopeOf(e.Detail, name)
	case !e.Final():
		// The detail may have addresses in the operator's network, and so is for the log.
		s = failure(shinglev1.Problem_CA_UNREACHABLE, shinglev1.Problem_NOBODY, schedule.Open, "the CA is not answering")
	case e.Type == acme.ProblemTypeCAA:
		s = failure(shinglev1.Problem_CAA_FORBIDS, shinglev1.Problem_TENANT, schedule.Dead, "the CA found a CAA record that forbids it to issue: "+e.Detail)
	case e.Type == acme.ProblemTypeRejectedIdentifier || e.Type == acme.ProblemTypeUnsupportedIdentifier:
		s = failure(shinglev1.Problem_NAME_NOT_ELIGIBLE, shinglev1.Problem_TENANT, schedule.Dead, "the CA does not issue for this name, so upload a certificate: "+e.Detail)
	default:
		s = failure(shinglev1.Problem_CA_REFUSED, shinglev1.Problem_OPERATOR, schedule.Dead, "the CA refused: "+e.Detail)
	}
	// Let's Encrypt sheds load with a 503 of the type rateLimited, which tells of no limit of ours.
	if e.Status == http.StatusServiceUnavailable {
		s.Scope = schedule.Everyone
	}
	if e.Status == http.StatusBadRequest { // of an order that has ended, whatever ended it
		s.Disposition = schedule.Dead
	}
	s.RetryAfter = e.RetryAfter
	return s
}

// scopeOf tells whom a rate limit binds. ACME has no field for that, but a limit on a name
// or a registered domain says which, and must not hold up every other tenant for days.
func scopeOf(detail, name string) schedule.Scope {
	name = strings.TrimPrefix(name, "*.")
	switch {
	case name == "":
		return schedule.Unnamed
	case strings.Contains(detail, "new orders"):
		return schedule.NewOrders
	case strings.Contains(detail, "exact set"), strings.Contains(detail, "authorizations") && strings.Contains(detail, name):
		return schedule.OneName
	case strings.Contains(detail, name) && name != schedule.RegisteredDomain(name):
		return schedule.OneName
	case strings.Contains(detail, schedule.RegisteredDomain(name)):
		return schedule.OneRegisteredDomain
	}
	return schedule.Unnamed
}
