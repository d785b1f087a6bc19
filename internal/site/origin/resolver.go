package origin

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/resolver"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	// lookupTimeout is also the longest that a site's first visitor waits for DNS.
	// It is well short of the time that a paused handshake is given.
	lookupTimeout = 2 * time.Second
	// A name is looked up again as its TTL ends, within these bounds. Envoy drops a cluster's
	// idle connections whenever its addresses change, so a tenant's DNS must not set the pace.
	minTTL, maxTTL = 2 * time.Second, 30 * time.Second
	firstRetry     = time.Second
	maxAddresses   = 32
)

// A Resolver finds the addresses that Envoy may use for origins.
type Resolver struct {
	Policy Policy
	// Lookup is [resolver.Resolver.Addresses].
	Lookup func(ctx context.Context, network, host string) (resolver.Answer, error)
	Log    *slog.Logger
}

// Allows reports whether an origin may have addr, if its site is allowed the given ranges.
func (r *Resolver) Allows(addr netip.Addr, allowed []netip.Prefix) bool {
	return r.Policy.With(allowed).Allows(addr)
}

// A Resolution is what is known of a name.
type Resolution struct {
	// Addresses is nil if DNS has not answered yet. It is empty if the name is gone, or the
	// policy refuses all that it has: its old addresses may be a stranger's by now.
	Addresses []netip.Addr
	// Failing says that the last lookup could tell nothing, so that Addresses are older.
	Failing bool
}

// SameAddresses reports whether r and other differ in Failing at most.
func (r Resolution) SameAddresses(other Resolution) bool {
	return (r.Addresses == nil) == (other.Addresses == nil) && slices.Equal(r.Addresses, other.Addresses)
}

// Follow resolves name until ctx ends. It reports the first result and then each that differs.
func (r *Resolver) Follow(ctx context.Context, name string, allowed []netip.Prefix, report func(Resolution)) {
	s := search{Resolver: r, name: name, policy: r.Policy.With(allowed)}
	var last Resolution
	retry := firstRetry
	for first := true; ; first = false {
		addrs, ttl, err := s.resolve(ctx)
		if ctx.Err() != nil {
			return
		}
		next := Resolution{Addresses: addrs}
		if err != nil {
			next = Resolution{Addresses: last.Addresses, Failing: true}
		}
		if first || next.Failing != last.Failing || !next.SameAddresses(last) {
			if err != nil {
				r.Log.Warn("cannot resolve an origin; it keeps any addresses that it had", "name", name, "error", err)
			} else if len(addrs) == 0 {
				r.Log.Warn("an origin's name is gone, or has no address that is public or in a range that the operator allowed", "name", name)
			}
			last = next
			report(next)
		}
		var wait time.Duration
		if len(addrs) > 0 {
			wait, retry = min(max(ttl, minTTL), maxTTL), firstRetry
		} else {
			wait, retry = retry, min(2*retry, maxTTL)
		}
		if !wake.Sleep(ctx, wait-rand.N(wait/4)) {
			return
		}
	}
}
