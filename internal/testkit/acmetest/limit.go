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

// A Limit is a token bucket that holds Count and fills in Per. The zero Limit allows any number.
type Limit struct {
	Count int
	Per   time.Duration
}

// wait returns how long after now there is a token, if one was taken at each of times, which are in order.
func (l Limit) wait(now time.Time, times []time.Time) time.Duration {
	if l.Count == 0 || len(times) == 0 {
		return 0
	}
	interval := l.Per / time.Duration(l.Count)
	var full time.Time
	for _, t := range times {
		if t.After(full) {
			full = t
		}
		full = full.Add(interval)
	}
	return max(full.Add(interval-l.Per).Sub(now), 0)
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
	now := time.Now()
	consider(ca.refuseUntil.Sub(now), "too many requests")
	if r.order.Replaces == "" {
		consider(ca.config.Limits.Failures.wait(now, failures), "too many failed authorizations for "+r.name)
	}
	if !certified[r.name] {
		consider(ca.config.Limits.Orders.wait(now, orders), "too many new orders from this account")
		consider(ca.config.Limits.Certificates.wait(now, certificates), "too many certificates already issued for "+registered(r.name))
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
