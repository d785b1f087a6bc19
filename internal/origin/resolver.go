package origin

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"
)

const (
	// lookupTimeout is also the longest that a site's first visitor waits for DNS.
	// It is well short of the time that a paused handshake is given.
	lookupTimeout   = 2 * time.Second
	refreshInterval = 30 * time.Second
	firstRetry      = time.Second
	maxAddresses    = 32
)

// A Resolver finds the addresses that Envoy may use for origins.
type Resolver struct {
	Policy Policy
	// Lookup has the signature of [net.Resolver.LookupNetIP].
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Log    *slog.Logger
}

// Allows reports whether an origin may have addr, if its site is allowed the given ranges.
func (r *Resolver) Allows(addr netip.Addr, allowed []netip.Prefix) bool {
	return r.Policy.With(allowed).Allows(addr)
}

// A Resolution is what is known of a name.
type Resolution struct {
	// Addresses is nil if DNS has not answered yet, and empty if the policy refuses all
	// that it gave. Once there are some, they stand through either.
	Addresses []netip.Addr
	// Failing says that the last lookup gave none.
	Failing bool
}

// SameAddresses reports whether r and other differ in Failing at most.
func (r Resolution) SameAddresses(other Resolution) bool {
	return (r.Addresses == nil) == (other.Addresses == nil) && slices.Equal(r.Addresses, other.Addresses)
}

// Follow resolves name until ctx ends. It reports the first result and then each that differs.
func (r *Resolver) Follow(ctx context.Context, name string, allowed []netip.Prefix, report func(Resolution)) {
	var last Resolution
	retry := firstRetry
	for first := true; ; first = false {
		addrs, err := r.resolve(ctx, name, allowed)
		if ctx.Err() != nil {
			return
		}
		next := Resolution{addrs, err != nil}
		if next.Failing && last.Addresses != nil {
			next.Addresses = last.Addresses
		}
		if first || next.Failing != last.Failing || !next.SameAddresses(last) {
			last = next
			report(next)
		}
		wait := refreshInterval
		if err == nil {
			retry = firstRetry
		} else {
			if retry == firstRetry {
				r.Log.Warn("cannot resolve an origin", "name", name, "error", err)
			}
			wait, retry = retry, min(2*retry, refreshInterval)
		}
		select {
		case <-time.After(wait - rand.N(wait/4)):
		case <-ctx.Done():
			return
		}
	}
}

// resolve returns the allowed addresses of name, in order. They are IPv4 if there
// are any, since many networks that Envoy runs in have no route for IPv6.
func (r *Resolver) resolve(ctx context.Context, name string, allowed []netip.Prefix) ([]netip.Addr, error) {
	found := []netip.Addr{localhost}
	if !isLocalhost(name) {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		var err error
		if found, err = r.Lookup(ctx, "ip", name); err != nil {
			return nil, err
		}
	}
	var addrs []netip.Addr
	for _, addr := range found {
		if r.Allows(addr, allowed) {
			addrs = append(addrs, addr.Unmap())
		}
	}
	if len(addrs) == 0 {
		return []netip.Addr{}, errors.New("it has no address that is public or in a range that the operator allowed")
	}
	slices.SortFunc(addrs, netip.Addr.Compare) // IPv4 first
	if addrs[0].Is4() {
		addrs = slices.DeleteFunc(addrs, netip.Addr.Is6)
	}
	addrs = slices.Compact(addrs)
	return addrs[:min(len(addrs), maxAddresses)], nil
}
