package dnscheck

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/miekg/dns"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Many DNS providers add the zone to a name or a target that has no final dot, so a record
// that is pasted in full ends up wrong. The functions here give a problem that cause, and
// report whether it is the one. They show only records that were meant for us.

// blameTarget looks for a first alias whose target is one that isTarget accepts, with more after it.
func blameTarget(p *shinglev1.Problem, aliases []dns.RR, isTarget func(string) bool) bool {
	if len(aliases) == 0 {
		return false
	}
	target := value(aliases[0])
	for i, r := range target {
		if r == '.' && isTarget(target[:i]) {
			p.Seen = records(aliases[:1])
			p.Message = fmt.Sprintf("the CNAME of %s has %s added to its target; enter the target with a dot at its end",
				clean(plain(aliases[0].Header().Name)), clean(target[i:]))
			return true
		}
	}
	return false
}

// blameName looks for a record that belongs at a name in the zone of domain, and is at that
// name with the zone added again.
func (c *Checker) blameName(ctx context.Context, p *shinglev1.Problem, domain hostname.Name, at string, kind uint16, meant func(dns.RR) bool) bool {
	names := provers(domain)
	zone := names[len(names)-1]
	find := func(name string) []dns.RR {
		a, _ := c.ask(ctx, name, kind)
		rrs := a.all()
		return slices.DeleteFunc(rrs, func(rr dns.RR) bool { return plain(rr.Header().Name) != name || !meant(rr) })
	}
	doubled := at + "." + zone
	found := find(doubled)
	if len(found) == 0 || len(find("shingle-other."+zone+"."+zone)) > 0 { // which only a wildcard would answer
		return false
	}
	relative := strings.TrimSuffix(strings.TrimSuffix(at, zone), ".")
	if relative == "" {
		relative = "@"
	}
	p.Seen = records(found)
	p.Message = fmt.Sprintf("the record for %s is at %s, as the DNS provider adds the zone to a name; enter its name as %s", at, doubled, relative)
	return true
}
