package dnscheck

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/publicsuffix"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	// directTimeout bounds what one check spends on zones' own servers, which a firewall may
	// keep out of reach.
	directTimeout  = 2 * time.Second
	maxNameServers = 2
	// maxSigned bounds the keys and the signatures that are tried, as a stranger chooses them.
	maxSigned = 4
)

// An asker is [Checker.ask] within one check.
type asker func(name string, kind uint16) (answer, *shinglev1.Problem)

// afresh returns an asker that sees a record as soon as its zone has it. A resolver keeps a
// denial for as long as the zone's SOA says (RFC 2308), often an hour, and a check that comes
// before the record plants one. So a denial is put to the zone's own servers, and stands
// unless they have the record.
func (c *Checker) afresh(ctx context.Context) asker {
	directBy := time.Now().Add(directTimeout)
	return func(name string, kind uint16) (answer, *shinglev1.Problem) {
		a, p := c.ask(ctx, name, kind)
		if p != nil || len(a.records) > 0 {
			return a, p
		}
		if n := len(a.aliases); n > 0 {
			name = value(a.aliases[n-1])
		}
		direct, cancel := context.WithDeadline(ctx, directBy)
		defer cancel()
		rrs := c.published(direct, a.zone, name, kind)
		switch {
		case len(rrs) == 0:
			return a, nil
		case rrs[0].Header().Rrtype == kind:
			return answer{aliases: a.aliases, records: rrs, fresh: true}, nil
		}
		rest, p := c.ask(ctx, value(rrs[0]), kind) // a zone's servers speak for that zone alone
		return answer{aliases: slices.Concat(a.aliases, rrs[:1], rest.aliases), records: rest.records, fresh: true}, p
	}
}

// published returns the records of a type that zone's servers have at name, or else its CNAME.
// It returns none if they cannot be asked, or if a signed zone does not vouch for them.
func (c *Checker) published(ctx context.Context, zone, name string, kind uint16) []dns.RR {
	suffix, icann := publicsuffix.PublicSuffix(zone)
	if ctx.Err() != nil || zone == "" || icann && suffix == zone || !strings.HasSuffix("."+name, "."+zone) {
		return nil
	}
	question := new(dns.Msg).SetQuestion(dns.Fqdn(name), kind).SetEdns0(dns.DefaultMsgSize, true)
	question.RecursionDesired = false
	reply := c.askZone(ctx, zone, question)
	rrs := follow(reply, name, dns.TypeCNAME).records
	if len(rrs) == 0 {
		rrs = follow(reply, name, kind).records
	}
	if len(rrs) == 0 {
		return nil
	}
	// A resolver that validates DNSSEC must not be got round.
	keys, p := c.ask(ctx, zone, dns.TypeDNSKEY)
	if p != nil || keys.validated && !signedBy(keys.records, rrs, reply) {
		return nil
	}
	return rrs
}

// askZone returns the answer section from the first of zone's servers that speaks for it. A
// tenant chooses those, so only addresses that an origin may have are asked. It uses TCP,
// whose replies a stranger cannot forge from afar.
func (c *Checker) askZone(ctx context.Context, zone string, question *dns.Msg) []dns.RR {
	servers, _ := c.ask(ctx, zone, dns.TypeNS)
	for _, server := range servers.records[:min(len(servers.records), maxNameServers)] {
		addresses, _ := c.ask(ctx, plain(value(server)), dns.TypeA)
		if len(addresses.records) == 0 {
			continue
		}
		addr, _ := netip.ParseAddr(value(addresses.records[0]))
		if !c.Origins.Allows(addr) {
			continue
		}
		conn, err := c.Dial(ctx, netip.AddrPortFrom(addr, 53))
		if err != nil {
			continue
		}
		reply, _, err := new(dns.Client).ExchangeWithConnContext(ctx, question, &dns.Conn{Conn: conn})
		conn.Close()
		if err == nil && reply.Authoritative {
			return reply.Answer
		}
	}
	return nil
}

// signedBy reports whether reply has a signature of rrs by one of keys. That of a wildcard
// does not count, as it could be replayed for any name.
func signedBy(keys, rrs, reply []dns.RR) bool {
	var signatures []*dns.RRSIG
	h := rrs[0].Header()
	for _, rr := range reply {
		if sig, ok := rr.(*dns.RRSIG); ok && sig.TypeCovered == h.Rrtype && int(sig.Labels) == dns.CountLabel(h.Name) && sig.ValidityPeriod(time.Now()) {
			signatures = append(signatures, sig)
		}
	}
	for _, sig := range signatures[:min(len(signatures), maxSigned)] {
		for _, rr := range keys[:min(len(keys), maxSigned)] {
			if key, ok := rr.(*dns.DNSKEY); ok && sig.Verify(key, rrs) == nil {
				return true
			}
		}
	}
	return false
}
