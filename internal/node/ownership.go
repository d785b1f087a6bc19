package node

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/acme/challenge/present"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/util/resolver"
)

// reserved returns the names that the operator has reserved, and the deployment's own.
func (c Shard) reserved() ownership.Reserved {
	names := slices.Concat(c.Reserved, c.Edge.Targets())
	if !c.ChallengeZone.IsZero() {
		names = append(names, c.ChallengeZone)
	}
	return names
}

// verifier returns nil if there is no edge to point at, and then DNS is never checked.
func (c Shard) verifier(routers present.Waiter, dns *resolver.Resolver) (*ownership.Verifier, error) {
	if c.Edge.IsZero() {
		return nil, nil
	}
	checker, err := dnscheck.New(dnscheck.Config{
		Edge: c.Edge, Resolver: dns, ChallengeZone: c.ChallengeZone, Origins: c.Origins, Probe: present.New(c.Store, routers).Probe,
	})
	if err != nil {
		return nil, err
	}
	return &ownership.Verifier{Store: c.Store, DNS: checker, Reserved: c.reserved(), Schedule: ownership.DefaultSchedule, Log: c.Log}, nil
}
