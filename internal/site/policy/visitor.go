package policy

import (
	"crypto/sha1" //nolint:gosec // Envoy checks passwords by no other hash.
	"encoding/base64"
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"go4.org/netipx"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// UnknownCountry is that of an address which the database lacks.
const UnknownCountry = "XX"

// ParseRange reads an address, a CIDR range, or two addresses with "-" between.
func ParseRange(text string) (netipx.IPRange, error) {
	var r netipx.IPRange
	if prefix, err := netip.ParsePrefix(text); err == nil {
		r = netipx.RangeOfPrefix(prefix)
	} else if !strings.Contains(text, "%") { // which starts a zone
		first, last, isPair := strings.Cut(text, "-")
		if !isPair {
			last = first
		}
		from, _ := netip.ParseAddr(strings.TrimSpace(first))
		to, _ := netip.ParseAddr(strings.TrimSpace(last))
		r = netipx.IPRangeFrom(from, to)
	}
	if r = netipx.IPRangeFrom(r.From().Unmap(), r.To().Unmap()); !r.IsValid() {
		return r, errors.New(`is not an address, a range such as "203.0.113.0/24", or two addresses in order with "-" between`)
	}
	return r, nil
}

// Addresses returns all that are in the good ranges of a list.
func Addresses(list []string) *netipx.IPSet {
	var all netipx.IPSetBuilder
	for _, text := range list {
		if r, err := ParseRange(text); err == nil {
			all.AddRange(r)
		}
	}
	set, _ := all.IPSet() // which fails only for a bad range
	return set
}

// Lists returns those of p's addresses.
func Lists(p *shinglev1.Policy) [][]string {
	return [][]string{p.GetAllowIps(), p.GetDenyIps(), p.GetMaintenanceExcept()}
}

// ExceedCIDRs reports whether some lists come to more CIDR ranges than a limit. A pair of
// addresses that is a few bytes long can be over 200.
func ExceedCIDRs(limit int, lists ...[]string) bool {
	var prefixes []netip.Prefix
	for _, text := range slices.Concat(lists...) {
		r, _ := ParseRange(text)
		if prefixes = r.AppendPrefixes(prefixes); len(prefixes) > limit {
			return true
		}
	}
	return false
}

// Allows reports whether l has anything that visitors must be allowed by.
func (l *Layer) Allows() bool { return len(l.GetAllowIps())+len(l.GetAllowCountries()) > 0 }

// Screens reports whether l refuses any address or country.
func (l *Layer) Screens() bool {
	return l.Allows() || len(l.GetDenyIps())+len(l.GetDenyCountries()) > 0
}

// Admits reports whether a visitor gets past l's addresses and countries.
func (l *Layer) Admits(addr netip.Addr, country string) bool {
	listed := func(ranges, countries []string) bool {
		return Addresses(ranges).Contains(addr) || slices.Contains(countries, country)
	}
	return !listed(l.GetDenyIps(), l.GetDenyCountries()) && (!l.Allows() || listed(l.GetAllowIps(), l.GetAllowCountries()))
}

// NamesCountries reports whether p needs Envoy to know where visitors are.
func NamesCountries(p *shinglev1.Policy) bool {
	return len(p.GetAllowCountries())+len(p.GetDenyCountries()) > 0
}

var digestText = regexp.MustCompile(`^\{SHA\}[A-Za-z0-9+/]{27}=$`)

// IsDigest reports whether [Digest] could have returned text.
func IsDigest(text string) bool { return digestText.MatchString(text) }

// Digest returns a password as Envoy takes it, and as `htpasswd -s` writes it.
func Digest(password string) string {
	sum := sha1.Sum([]byte(password)) //nolint:gosec // As above.
	return "{SHA}" + base64.StdEncoding.EncodeToString(sum[:])
}

// OriginPattern returns a regular expression for the Origin headers that an entry of allow_origins stands for.
func OriginPattern(allowed string) string {
	if allowed == "*" {
		return ".+"
	}
	return strings.Replace(regexp.QuoteMeta(allowed), `\*`, `[a-z0-9_.-]+`, 1)
}
