// Package dnscheck asks DNS about a name, and says what is wrong with it as a
// [shinglev1.Problem]. It stores nothing.
//
// Every check returns nil if all is well. A problem that is [Unknown] says that
// nothing could be told, and no caller may take it for a "no". What DNS returns is a
// stranger's text, so it is bounded and cleaned here, and messages quote only that. The
// resolver may also know the platform's own network, which problems must not give away.
package dnscheck

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/miekg/dns"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/util/resolver"
)

const (
	// checkTimeout bounds each check, with all its questions and its probe.
	checkTimeout = 10 * time.Second
	maxSeen      = 8
	maxValue     = 256
)

// An Edge is what names point at in order to reach us.
type Edge struct {
	// Addresses and Target are given to new domains. Each tenant's own target is a
	// label beneath Target.
	Addresses []netip.Addr
	Target    hostname.Name
	// OldAddresses and OldTargets still lead to us.
	OldAddresses []netip.Addr
	OldTargets   []hostname.Name
}

// IsZero reports whether e has nothing to give to a new domain.
func (e Edge) IsZero() bool { return len(e.Addresses) == 0 && e.Target.IsZero() }

// HasAddress reports whether addr is, or was, given out.
func (e Edge) HasAddress(addr netip.Addr) bool {
	return slices.Contains(e.Addresses, addr) || slices.Contains(e.OldAddresses, addr)
}

// Targets returns the present CNAME target, if there is one, and the old ones.
func (e Edge) Targets() []hostname.Name {
	if e.Target.IsZero() {
		return e.OldTargets
	}
	return append([]hostname.Name{e.Target}, e.OldTargets...)
}

// hasTarget reports whether name is a target, or a tenant's beneath one.
func (e Edge) hasTarget(name string) bool {
	return slices.ContainsFunc(e.Targets(), func(t hostname.Name) bool { return strings.HasSuffix("."+name, "."+t.String()) })
}

// Config is what [New] needs.
type Config struct {
	Edge
	Resolver *resolver.Resolver
	// ChallengeZone is where _acme-challenge names are delegated to, if anywhere.
	ChallengeZone hostname.Name
	// Origins has the addresses that a probe may connect to, and a problem may show.
	Origins origin.Policy
	// Probe is a [present.Presenter]'s. Without it, no name behind a CDN points at us.
	Probe func(context.Context, hostname.Name) (challenge.Probe, error)
	// Dial, if set, makes a probe's connections, once Origins has allowed them.
	Dial func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
}

// A Checker checks names. It is safe for concurrent use.
type Checker struct{ Config }

// New returns a checker. It fails if it needs the system's resolvers and finds none.
func New(c Config) (*Checker, error) {
	if c.Dial == nil {
		c.Dial = dialTCP
	}
	if _, err := c.Resolver.Servers(); err != nil {
		return nil, err
	}
	return &Checker{c}, nil
}

// Unknown reports whether p says only that DNS could not be asked, or a probe not be sent.
func Unknown(p *shinglev1.Problem) bool {
	return p.GetCode() == shinglev1.Problem_DNS_UNAVAILABLE || p.GetCode() == shinglev1.Problem_PROBE_UNAVAILABLE
}

// problem returns one that is the tenant's to mend.
func problem(code shinglev1.Problem_Code, seen []dns.RR, format string, args ...any) *shinglev1.Problem {
	return &shinglev1.Problem{Code: code, Actor: shinglev1.Problem_TENANT, Message: fmt.Sprintf(format, args...), Seen: records(seen)}
}

// records returns what may be shown of rrs. Aliases come first, as they were followed,
// and the rest in order, so that a resolver's shuffling is no news.
func records(rrs []dns.RR) []*shinglev1.DnsRecord {
	var aliases, rest []*shinglev1.DnsRecord
	for _, rr := range rrs {
		h := rr.Header()
		r := &shinglev1.DnsRecord{Name: clean(plain(h.Name)), Type: dns.TypeToString[h.Rrtype], Value: clean(value(rr))}
		if h.Rrtype == dns.TypeCNAME {
			aliases = append(aliases, r)
		} else {
			rest = append(rest, r)
		}
	}
	slices.SortFunc(rest, func(a, b *shinglev1.DnsRecord) int {
		return slices.Compare([]string{a.GetType(), a.GetValue()}, []string{b.GetType(), b.GetValue()})
	})
	all := slices.Concat(aliases[:min(len(aliases), maxSeen/2)], rest)
	return all[:min(len(all), maxSeen)]
}

func value(rr dns.RR) string {
	switch rr := rr.(type) {
	case *dns.CNAME:
		return plain(rr.Target)
	case *dns.TXT:
		return strings.Join(rr.Txt, "")
	default:
		return strings.TrimPrefix(rr.String(), rr.Header().String())
	}
}

// plain returns a name from DNS as a [hostname.Name] would spell it.
func plain(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }

// clean returns a stranger's text as printable ASCII of bounded length.
func clean(s string) string {
	const more = "..."
	if len(s) > maxValue {
		s = s[:maxValue-len(more)] + more
	}
	return strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, s)
}

// base returns name without the star that it may start with.
func base(name hostname.Name) string { return strings.TrimPrefix(name.String(), "*.") }
