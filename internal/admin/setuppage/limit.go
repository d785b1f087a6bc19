package setuppage

import (
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/util/recent"
)

// The requests that one server takes. An open page makes at most 20 a minute.
const (
	perDomain   = 120 // a minute, by all of its links
	perTenant   = 600 // a minute, by all the links that its own tokens have made
	perStranger = 60  // a minute, from one address, with links that do not work
	maxAtOnce   = 256
	maxPaces    = 16 << 10
)

// A limiter counts the use of a good link against its domain, and not against an address.
// Behind a proxy all visitors have one address, and a stranger could use up its allowance.
type limiter struct {
	mu    sync.Mutex
	paces recent.Map[string, quota.Pace]
}

// admit charges a request with a grant, or returns how long it must wait.
func (l *limiter) admit(now time.Time, grant *model.SetupGrant) time.Duration {
	wait := l.take(now, model.DomainName(grant.GetTenant(), grant.GetDomains()[0].GetHostname()), perDomain)
	if wait == 0 && grant.GetByTenant() {
		return l.take(now, model.TenantName(grant.GetTenant()), perTenant)
	}
	return wait
}

func (l *limiter) take(now time.Time, key string, perMinute int32) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paces.Limit = maxPaces
	pace, wait := l.paces.Get(key).Take(now, perMinute)
	l.paces.Put(key, pace)
	return wait
}
