// Package hostname normalises DNS names once, at the edge of the system, so
// that everything behind it can compare them with ==.
//
// [Parse] reads what people type, and [FromWire] what clients send.
package hostname

import (
	"strings"

	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

const (
	maxLabel = 63  // RFC 1035, section 2.3.4
	maxName  = 253 // 255 on the wire, less a length byte and the root label

	wildcardPrefix = "*."
	acePrefix      = "xn--" // marks a label as punycode
	localhost      = "localhost"
)

// A Name is a hostname, or a wildcard "*.parent" that stands for any one label
// under parent. It is in lower case, has no final dot, and spells international
// labels in punycode. The zero Name is no name.
type Name struct{ s string }

// String returns the name as DNS, SNI and certificates spell it.
func (n Name) String() string { return n.s }

// Unicode returns the name with its punycode decoded. It is for display beside
// String, not in place of it: different names can look alike.
func (n Name) Unicode() string {
	u, err := idna.Punycode.ToUnicode(n.s)
	if err != nil {
		return n.s
	}
	return u
}

// IsZero reports whether n is the zero Name.
func (n Name) IsZero() bool { return n.s == "" }

// IsWildcard reports whether n has the form "*.parent".
func (n Name) IsWildcard() bool { return strings.HasPrefix(n.s, wildcardPrefix) }

// Wildcard returns the one wildcard that covers n: "*.example.com" for
// "shop.example.com". It reports false if n is itself a wildcard or has fewer
// than three labels.
func (n Name) Wildcard() (Name, bool) {
	_, parent, _ := strings.Cut(n.s, ".")
	if n.IsWildcard() || !strings.Contains(parent, ".") {
		return Name{}, false
	}
	return Name{wildcardPrefix + parent}, true
}

// IsPublicSuffix reports whether n, or the parent of a wildcard n, is a suffix
// such as "co.uk" under which the public registers domains. Only the ICANN
// section of the Public Suffix List counts, since platforms list their own
// domains in the private one.
func (n Name) IsPublicSuffix() bool {
	base := strings.TrimPrefix(n.s, wildcardPrefix)
	suffix, icann := publicsuffix.PublicSuffix(base)
	return icann && suffix == base
}

// Compare orders names as their text does.
func Compare(a, b Name) int { return strings.Compare(a.String(), b.String()) }
