package dnscheck

import (
	"context"

	"github.com/miekg/dns"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Delegation returns the record that delegates the DNS-01 challenges of name to a tenant,
// or nil if there is no challenge zone.
func (c *Checker) Delegation(name hostname.Name, tenantUID uint64) *shinglev1.DnsRecord {
	if c.ChallengeZone.IsZero() {
		return nil
	}
	return &shinglev1.DnsRecord{
		Name: challenge.DelegationName(name), Type: "CNAME", Value: challenge.DelegationTarget(c.ChallengeZone, tenantUID, name),
		Purpose: shinglev1.DnsRecord_CERTIFICATE,
	}
}

// Delegated checks that a CA which looks for the DNS-01 answer of name is led, by any
// number of aliases, to this tenant's.
func (c *Checker) Delegated(ctx context.Context, name hostname.Name, tenantUID uint64) *shinglev1.Problem {
	want := c.Delegation(name, tenantUID)
	if want == nil {
		p := problem(shinglev1.Problem_DELEGATION_MISSING, nil, "a certificate for %s needs DNS-01, and there is no challenge zone; set one up, or upload a certificate", name)
		p.Actor = shinglev1.Problem_OPERATOR
		return p
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	// Hop by hop, so that the resolver does not cache the absence of an answer at the target.
	var seen []dns.RR
	ask := c.afresh(ctx)
	for at := want.GetName(); len(seen) < maxSeen; {
		a, p := ask(at, dns.TypeCNAME)
		if p != nil {
			return p
		}
		if len(a.records) == 0 {
			break
		}
		seen, at = append(seen, a.records[0]), value(a.records[0])
		if at == want.GetValue() {
			return nil
		}
	}
	p := problem(shinglev1.Problem_DELEGATION_MISSING, nil, "%s is not delegated, so no certificate can be had by DNS-01; set the record that is expected", want.GetName())
	if len(seen) > 0 { // of which only the first is surely the tenant's to see
		p = problem(shinglev1.Problem_DELEGATION_WRONG, seen[:1], "%s is not delegated to this tenant's target; set it as expected", want.GetName())
	}
	isTarget := func(value string) bool { return value == want.GetValue() }
	if !blameTarget(p, seen, isTarget) {
		c.blameName(ctx, p, name, want.GetName(), dns.TypeCNAME, func(rr dns.RR) bool { return isTarget(value(rr)) })
	}
	p.Expected = []*shinglev1.DnsRecord{want}
	return p
}
