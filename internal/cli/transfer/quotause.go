package transfer

import (
	"maps"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// maxOrigins is how many of a tenant's origins a dry run tells apart, which is 50 times the
// default quota. One beyond them counts again in each request that has it.
const maxOrigins = 10_000

// A QuotaUse has what a dry run would have used so far, by the full names of tenants.
type QuotaUse map[string]*shinglev1.QuotaUse

// before returns the part that bears on entries.
func (q QuotaUse) before(entries []*shinglev1.Entry) []*shinglev1.QuotaUse {
	hasSite := make(map[string]bool) // for every tenant of the entries
	for _, e := range entries {
		tenant := needs(e)[0]
		hasSite[tenant] = hasSite[tenant] || e.GetSite() != nil
	}
	return q.Of(hasSite)
}

// Of returns the part that bears on a request, given for each of its tenants whether it has a site of theirs.
func (q QuotaUse) Of(hasSite map[string]bool) (assumed []*shinglev1.QuotaUse) {
	for tenant, withOrigins := range hasSite {
		switch use := q[tenant]; {
		case use == nil:
		case withOrigins:
			assumed = append(assumed, use)
		default:
			assumed = append(assumed, &shinglev1.QuotaUse{
				Tenant: tenant, Domains: use.GetDomains(), Sites: use.GetSites(), Routes: use.GetRoutes(), Origins: use.GetOrigins(), RuleBytes: use.GetRuleBytes(),
			})
		}
	}
	return assumed
}

// Update takes in a response, which has only the origins of its own request.
func (q QuotaUse) Update(used []*shinglev1.QuotaUse) {
	for _, use := range used {
		if known := q[use.GetTenant()].GetOriginSites(); len(known) > 0 {
			if len(known) < maxOrigins {
				maps.Copy(known, use.GetOriginSites())
			}
			use.OriginSites = known
		}
		q[use.GetTenant()] = use
	}
}
