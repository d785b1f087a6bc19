package limit

import (
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/util/recent"
)

// The checks that one server makes on request, in a minute.
const (
	checksPerDomain = 10
	checksPerTenant = 60 // for its own tokens
	checkedLimit    = 16 << 10
)

// CheckPaces limits the DNS checks that callers ask for, as each one queries other people's servers.
// The zero value is ready.
type CheckPaces struct {
	mu    sync.Mutex
	paces recent.Map[string, quota.Pace] // by resource name
}

// Take charges a check to d, and to its tenant too if that is who asks.
func (l *CheckPaces) Take(now time.Time, d *model.Domain, byTenant bool) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paces.Limit = checkedLimit
	domain, tenant := model.DomainName(d.GetTenant(), d.GetHostname()), model.TenantName(d.GetTenant())
	pace, wait := l.paces.Get(domain).Take(now, checksPerDomain)
	if wait > 0 {
		return apierr.TooFast(domain, "domain_checks_per_minute", checksPerDomain, wait, "a domain can be checked %d times a minute")
	}
	if byTenant {
		pace, wait := l.paces.Get(tenant).Take(now, checksPerTenant)
		if wait > 0 {
			return apierr.TooFast(tenant, "checks_per_minute", checksPerTenant, wait, "a tenant can ask for %d checks a minute")
		}
		l.paces.Put(tenant, pace)
	}
	l.paces.Put(domain, pace)
	return nil
}
