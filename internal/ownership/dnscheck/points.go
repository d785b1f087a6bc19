package dnscheck

import (
	"context"
	"net/netip"
	"slices"

	"github.com/miekg/dns"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// sampleLabel stands for the star when a wildcard is looked up.
const sampleLabel = "shingle-check."

// Points checks that visitors to name reach us: by a CNAME to one of our targets, by
// addresses that are all ours, or through a CDN that passes a probe on to us. That is no
// proof of whose the name is. CDN_REDIRECT_LOOP is the one problem with which an HTTP-01
// challenge may still be answered.
//
// The problem has no expected records, as those depend on the domain. The API adds them.
func (c *Checker) Points(ctx context.Context, name hostname.Name) *shinglev1.Problem {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	v4, v6, p := c.addresses(ctx, visited(name))
	if p != nil {
		return p
	}
	p = c.judgeAddresses(ctx, name, v4, v6)
	astray := p.GetCode() == shinglev1.Problem_RECORD_MISSING || p.GetCode() == shinglev1.Problem_RECORD_WRONG
	if astray && !blameTarget(p, v4.aliases, c.hasTarget) && !name.IsWildcard() {
		c.blameName(ctx, p, name, name.String(), dns.TypeA, func(rr dns.RR) bool {
			addr, _ := netip.ParseAddr(value(rr))
			return c.HasAddress(addr) || c.hasTarget(value(rr))
		})
	}
	return p
}

func (c *Checker) addresses(ctx context.Context, host string) (v4, v6 answer, p *shinglev1.Problem) {
	ask := c.afresh(ctx)
	v4, p = ask(host, dns.TypeA)
	switch {
	case p != nil:
	case len(v4.records) == 0 || v4.fresh:
		v6, p = ask(host, dns.TypeAAAA)
	default: // most names that are well have no AAAA record, and their zones' servers are left in peace
		v6, p = c.ask(ctx, host, dns.TypeAAAA)
	}
	return v4, v6, p
}

// judgeAddresses is [Checker.Points] once DNS has answered.
func (c *Checker) judgeAddresses(ctx context.Context, name hostname.Name, v4, v6 answer) (p *shinglev1.Problem) {
	addresses := slices.Concat(v4.records, v6.records)
	public := c.public(addresses)
	seen := slices.Concat(v4.aliases, public)
	aliased := slices.ContainsFunc(v4.aliases, func(rr dns.RR) bool { return c.hasTarget(value(rr)) })
	foreign4, foreign6 := c.foreign(v4), c.foreign(v6)

	switch {
	case aliased && len(addresses) == 0:
		p = problem(shinglev1.Problem_TARGET_UNRESOLVED, seen, "%s is a CNAME to the edge, but that target has no address; the operator's DNS needs a wildcard record for it", name)
		p.Actor = shinglev1.Problem_OPERATOR
		return p
	case aliased:
		return nil
	case len(public) == 0: // so a name of the platform's own network looks like one that does not exist
		return problem(shinglev1.Problem_RECORD_MISSING, nil, "%s leads to no public address; set the records that are expected", name)
	case len(foreign4)+len(foreign6) == 0:
		return nil
	case len(foreign4) == 0 && len(v4.records) > 0:
		return problem(shinglev1.Problem_STRAY_AAAA, c.public(v6.all()), "%s has an AAAA record that is not the edge's, so visitors and CAs with IPv6 go elsewhere; remove it", name)
	case len(foreign4) > 0 && len(foreign4) < len(v4.records):
		return problem(shinglev1.Problem_RECORD_WRONG, seen, "only some of the addresses of %s are the edge's; remove the others", name)
	}
	outcome, err := c.probe(ctx, visited(name), append(foreign4, foreign6...))
	if err != nil {
		p = problem(shinglev1.Problem_PROBE_UNAVAILABLE, seen, "the addresses of %s are not the edge's, and a probe for a CDN could not be made just now", name)
		p.Actor = shinglev1.Problem_NOBODY
		return p
	}
	switch outcome {
	case reached:
		return nil
	case looped:
		return problem(shinglev1.Problem_CDN_REDIRECT_LOOP, seen,
			"a CDN in front of %s calls the edge over plain HTTP, so visitors are redirected for ever; have it use HTTPS, which Cloudflare calls Full (strict)", name)
	case intercepted:
		return problem(shinglev1.Problem_CDN_IN_FRONT, seen,
			"another CDN answers for %s, and does not pass requests on to the edge; turn its proxy off, or make the edge its origin for all of /.well-known/", name)
	default:
		return problem(shinglev1.Problem_RECORD_WRONG, seen, "%s leads somewhere other than the edge; replace its records with those that are expected", name)
	}
}

// public returns rrs less the addresses that are neither ours nor allowed to origins.
func (c *Checker) public(rrs []dns.RR) []dns.RR {
	return slices.DeleteFunc(slices.Clone(rrs), func(rr dns.RR) bool {
		addr, _ := netip.ParseAddr(value(rr))
		return rr.Header().Rrtype != dns.TypeCNAME && !c.HasAddress(addr) && !c.Origins.Allows(addr)
	})
}

// foreign returns the addresses in a that are not ours.
func (c *Checker) foreign(a answer) (addrs []netip.Addr) {
	for _, rr := range a.records {
		if addr, _ := netip.ParseAddr(value(rr)); !c.HasAddress(addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
