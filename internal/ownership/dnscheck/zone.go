package dnscheck

import (
	"context"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A Zone is where a name's records are kept.
type Zone struct {
	Name string
	// Servers are its name servers, in order. There are none if DNS has not said.
	Servers []string
}

// RegisteredZone returns the zone that name is in unless it has been delegated further.
func RegisteredZone(name hostname.Name) Zone {
	names := provers(name)
	return Zone{Name: names[len(names)-1]}
}

// Zone returns that of name. One beneath the registered name counts only if its server has a
// public address, so that the platform's own network is not given away.
func (c *Checker) Zone(ctx context.Context, name hostname.Name) Zone {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	registered := RegisteredZone(name)
	for _, at := range provers(name) {
		a, _ := c.ask(ctx, at, dns.TypeNS)
		if len(a.records) == 0 || len(a.aliases) > 0 { // an alias has its target's servers
			continue
		}
		zone := Zone{Name: at}
		for _, rr := range a.records[:min(len(a.records), maxSeen)] {
			zone.Servers = append(zone.Servers, plain(value(rr)))
		}
		slices.Sort(zone.Servers)
		if at == registered.Name || c.isPublic(ctx, zone.Servers[0]) {
			return zone
		}
	}
	return registered
}

func (c *Checker) isPublic(ctx context.Context, server string) bool {
	a, _ := c.ask(ctx, server, dns.TypeA)
	return slices.ContainsFunc(a.records, func(rr dns.RR) bool {
		addr, _ := netip.ParseAddr(value(rr))
		return c.Origins.Allows(addr)
	})
}
