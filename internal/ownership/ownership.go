// Package ownership verifies claims by what is in DNS, and keeps each domain's diagnosis.
//
// A pending claim is checked at once, and then with a backoff. The times follow from when
// that began, so a check that finds nothing new writes nothing, and a shard remembers only
// when each partition next has one due. A domain that is well has nothing stored here: a
// slow recheck of the shard's copy notices if its DNS changes.
package ownership

import (
	"log/slog"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
)

// A Verifier checks domains. It is safe for concurrent use, and any number of processes
// may check the same domain: at worst the work is done twice.
type Verifier struct {
	Store    *store.Store
	DNS      *dnscheck.Checker
	Reserved Reserved
	Schedule Schedule
	// CAs is set if certificates come by ACME. CAA records must allow one of those that it returns.
	CAs func() []dnscheck.CA
	Log *slog.Logger
}

// Reserved has the names that only vouching can give to a tenant, with all beneath them.
type Reserved []hostname.Name

// Has reports whether name is reserved, or is a wildcard that would serve one that is.
func (r Reserved) Has(name hostname.Name) bool {
	return slices.ContainsFunc(r, func(reserved hostname.Name) bool {
		above, _ := reserved.Wildcard()
		return name == above || strings.HasSuffix("."+name.String(), "."+reserved.String())
	})
}
