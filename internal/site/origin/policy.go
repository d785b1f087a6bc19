package origin

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// A Policy says which addresses origins may have. A tenant chooses its origins, so
// without one it could aim Envoy at the platform's own network. The zero Policy
// allows public addresses only.
type Policy struct {
	// Allow has ranges that are allowed though they are not public.
	Allow []netip.Prefix
}

// Loopback returns the loopback ranges.
func Loopback() []netip.Prefix { return prefixes("127.0.0.0/8", "::1/128") }

var (
	publicIPv6 = netip.MustParsePrefix("2000::/3")
	// special has the ranges that netip takes for public, but that are internal
	// to a network or carry another address inside.
	special = prefixes("0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "198.18.0.0/15", "240.0.0.0/4", "2001::/32", "2002::/16")
	// cloudHosts has the addresses at which clouds give a machine its credentials and settings.
	// Most lie within ranges that an operator has reason to allow, and Azure's looks public.
	cloudHosts = prefixes(
		"169.254.0.0/16",     // the metadata service of most clouds, and AWS's agents for containers
		"fd00:ec2::/32",      // the same of AWS
		"fd20:ce::254/128",   // Google Cloud
		"168.63.129.16/32",   // Azure's WireServer
		"100.100.100.200/32", // Alibaba Cloud
		"192.0.0.192/32",     // Oracle Cloud
	)
)

func prefixes(texts ...string) []netip.Prefix {
	list := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		list[i] = netip.MustParsePrefix(text)
	}
	return list
}

// With returns a policy that allows more ranges, as one site's may.
func (p Policy) With(ranges []netip.Prefix) Policy {
	return Policy{Allow: slices.Concat(p.Allow, ranges)}
}

// Allows reports whether an origin may have addr. A cloud's host address is allowed only by
// a range that has no other kind.
func (p Policy) Allows(addr netip.Addr) bool {
	addr = addr.Unmap()
	has := func(r netip.Prefix) bool { return r.Contains(addr) }
	if i := slices.IndexFunc(cloudHosts, has); i >= 0 {
		return slices.ContainsFunc(p.Allow, func(r netip.Prefix) bool { return has(r) && r.Bits() >= cloudHosts[i].Bits() })
	}
	public := addr.IsGlobalUnicast() && !addr.IsPrivate() && !slices.ContainsFunc(special, has) &&
		(addr.Is4() || publicIPv6.Contains(addr))
	return public || slices.ContainsFunc(p.Allow, has)
}

// Check refuses an endpoint that can be seen, without asking DNS, to be outside the
// policy. What a name resolves to is checked whenever it is resolved.
func (p Policy) Check(e Endpoint) error {
	addr := e.Addr
	if e.Name != "" {
		if !isLocalhost(e.Name) {
			return nil
		}
		addr = localhost
	}
	if !p.Allows(addr) {
		return fmt.Errorf("%s is not a public address, and the operator has not allowed its range", addr)
	}
	return nil
}

var localhost = netip.AddrFrom4([4]byte{127, 0, 0, 1})

func isLocalhost(name string) bool {
	return strings.HasSuffix("."+strings.TrimSuffix(name, "."), ".localhost")
}
