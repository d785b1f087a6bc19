// Package challenge defines the answers to a CA's HTTP-01 and DNS-01 challenges (RFC 8555, section 8), and
// the probes that show whether a name's traffic reaches this deployment. It does no I/O.
//
// Package present stores an [Answer], so that it outlives the process, and package respond serves it. An
// answer lasts only while its order is validated, so every router can keep all of them in memory.
package challenge

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// An Answer is what a CA expects to find. Equal answers are the same answer.
type Answer struct {
	// Question is an [HTTPQuestion], or the first label of a [DelegationTarget].
	Question string
	// Value is the body of the HTTP response, or the text of the TXT record.
	Value string
}

// HTTP01 returns the answer to an HTTP-01 challenge. It is given only for name.
func HTTP01(name hostname.Name, token, keyAuthorization string) Answer {
	return Answer{HTTPQuestion(name, token), keyAuthorization}
}

// HTTPQuestion returns what the answer to an HTTP-01 challenge is stored under.
func HTTPQuestion(name hostname.Name, token string) string { return name.String() + "/" + token }

// DNS01 returns the answer to a DNS-01 challenge, a TXT record at the tenant's
// [DelegationTarget] for name. Several may stand there at once.
func DNS01(tenantUID uint64, name hostname.Name, keyAuthorization string) Answer {
	digest := sha256.Sum256([]byte(keyAuthorization))
	return Answer{label(tenantUID, name), base64.RawURLEncoding.EncodeToString(digest[:])}
}

// DelegationName returns the name at which a CA looks for the DNS-01 answer for name,
// with no final dot. A wildcard has the same one as its parent.
func DelegationName(name hostname.Name) string { return "_acme-challenge." + base(name) }

// DelegationTarget returns what the [DelegationName] of name must be a CNAME to, with no final dot. The
// target depends on the tenant, so a delegation left behind is of no use to the name's next tenant.
// Customers have these targets in their DNS, so the formula can never change.
func DelegationTarget(zone hostname.Name, tenantUID uint64, name hostname.Name) string {
	return label(tenantUID, name) + "." + zone.String()
}

const (
	// labelBytes is long enough that nobody can find a name whose label collides with another tenant's.
	labelBytes = 20
	// MaxZone is the length of the longest zone that has room for a label.
	MaxZone = 253 - labelBytes*8/5 - len(".")
)

var labelEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

func label(tenantUID uint64, name hostname.Name) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "acme-challenge %016x %s", tenantUID, base(name)))
	return labelEncoding.EncodeToString(digest[:labelBytes])
}

// IsLabel reports whether s, in lower case, could be the first label of a [DelegationTarget].
func IsLabel(s string) bool {
	digest, err := labelEncoding.DecodeString(s)
	return err == nil && len(digest) == labelBytes
}

func base(name hostname.Name) string { return strings.TrimPrefix(name.String(), "*.") }
