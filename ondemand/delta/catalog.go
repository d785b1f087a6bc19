package delta

import (
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// An Entry is what is known of a hostname. The zero Entry means "cannot tell", on
// which nothing that Envoy holds is changed.
type Entry struct {
	Known bool
	// These are all set if the name is served, and all nil if it is not.
	Site   *render.Site
	Label  *render.Label
	Secret *render.Resource
	From   Provenance
	// Position is that of the newest record that the entry was made from.
	Position model.Position
	// Located is higher the later that the addresses of Site's origins were gathered. Where
	// entries give one cluster different addresses, the highest wins.
	Located uint64
}

// A Provenance says which records an entry was made from, so that a rejection can be put
// down to one.
type Provenance struct {
	// Site is zero if the routes are Shingle's own, as those of a redirect are.
	Site model.Version
	// Untried says that Site has raw fields, and that no Envoy has judged it yet.
	Untried bool
	// Lender has the certificate. It is Domain, or the wildcard above that.
	Domain, Lender model.Version
}

// unavailable returns e with routes that answer 503.
func (e Entry) unavailable() Entry {
	e.Site, e.From.Site, e.From.Untried = render.Unavailable, model.Version{}, false
	return e
}

// A Catalog is a [Stream]'s view of the hostnames. None of its methods waits.
type Catalog interface {
	// Watch begins to follow a name that is not being watched. When its entry
	// changes, the stream's owner must call [Stream.Invalidate].
	Watch(hostname.Name)
	// Unwatch undoes Watch.
	Unwatch(hostname.Name)
	// Lookup returns the present entry of a watched name.
	Lookup(hostname.Name) Entry
	// Fallback is Lookup for an Envoy that has rejected what that gave. The site is the
	// last good version, or else [render.Unavailable]. It may not be able to tell at first.
	Fallback(hostname.Name) Entry
	// Prospect says whether a watched name could be had again, were it let go of now.
	Prospect(hostname.Name) Prospect
	// Locate returns a cluster with the present addresses of its DNS names, and when those
	// were gathered. If they are no newer than since, it returns its arguments.
	Locate(c render.Cluster, since uint64) (render.Cluster, uint64)
}

// A Prospect says what may be evicted.
type Prospect int

const (
	// Fetchable says that all that a name needs could be fetched again.
	Fetchable Prospect = iota
	// OriginsInDoubt says that DNS is failing for an origin of its site, whose last
	// addresses are known only while some name has that site.
	OriginsInDoubt
	// Unreachable says that no shard answers for one of its records.
	Unreachable
)
