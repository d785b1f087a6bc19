package acmetest

import (
	"strings"
	"time"

	"github.com/letsencrypt/pebble/v2/acme"
	"golang.org/x/net/publicsuffix"
)

// Limits are of the kinds that Let's Encrypt has, with its exemptions: an order that says
// what it replaces is free of all, and any other renewal of the first two.
type Limits struct {
	// Orders is for each account.
	Orders Limit
	// Certificates is for each registered domain.
	Certificates Limit
	// Failures is for each account and name.
	Failures Limit
}

// A Limit allows Count in any Window. The zero Limit allows any number.
type Limit struct {
	Count  int
	Window time.Duration
}

// wait returns how long it is until there is room after times, which are in order.
func (l Limit) wait(times []time.Time) time.Duration {
	if l.Count == 0 || len(times) < l.Count {
		return 0
	}
	return time.Until(times[len(times)-l.Count].Add(l.Window))
}

// RefuseOrders has every new order answered with 429 for a time, or with 0, no longer.
func (ca *CA) RefuseOrders(d time.Duration) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	ca.refuseUntil = time.Now().Add(d)
}

// RateLimited returns how many requests have been answered with 429.
func (ca *CA) RateLimited() int {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return ca.rateLimited
}

// judge returns how long a new order must wait, if at all, and for which limit.
func (ca *CA) judge(r *request) (wait time.Duration, limit string) {
	var orders, certificates, failures []time.Time
	certified := make(map[string]bool)
	for _, o := range ca.Orders("") {
		if isNew := !certified[o.Name]; isNew {
			if o.Account == r.account {
				orders = append(orders, o.Created)
			}
			if o.Leaf != nil && registered(o.Name) == registered(r.name) {
				certificates = append(certificates, o.Created)
			}
		}
		if o.Status == acme.StatusInvalid && o.Account == r.account && o.Name == r.name {
			failures = append(failures, o.Created)
		}
		certified[o.Name] = certified[o.Name] || o.Leaf != nil
	}

	ca.mu.Lock()
	defer ca.mu.Unlock()
	consider := func(d time.Duration, why string) {
		if d > wait {
			wait, limit = d, why
		}
	}
	consider(time.Until(ca.refuseUntil), "too many requests")
	if r.order.Replaces == "" {
		consider(ca.config.Limits.Failures.wait(failures), "too many failed authorizations for "+r.name)
	}
	if !certified[r.name] {
		consider(ca.config.Limits.Orders.wait(orders), "too many new orders from this account")
		consider(ca.config.Limits.Certificates.wait(certificates), "too many certificates already issued for "+registered(r.name))
	}
	if wait > 0 {
		ca.rateLimited++
	}
	return wait, limit
}

func registered(name string) string {
	domain, _ := publicsuffix.EffectiveTLDPlusOne(strings.TrimPrefix(name, "*."))
	return domain
}
