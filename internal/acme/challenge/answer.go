// Package challenge has the whole deployment answer a CA's challenges, and the probes
// that show whether a name's traffic reaches it.
//
// A [Presenter] stores an [Answer], so that it outlives the process. Every router keeps
// all answers in memory, which they fit since they last only while an order is validated.
// Package respond serves them.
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
type Answer struct{ question, value string }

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

// DelegationTarget returns what the [DelegationName] of name must be a CNAME to, with no
// final dot. Each tenant has another, so one's delegation is of no use to the next.
// Customers have these in their DNS, so they can never change.
func DelegationTarget(zone hostname.Name, tenantUID uint64, name hostname.Name) string {
	return label(tenantUID, name) + "." + zone.String()
}

const (
	// labelBytes is enough that nobody can find a name of theirs with another's label.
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
