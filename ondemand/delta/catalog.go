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
	// These are set if the name has a stub, and are zero if it has none. Table names its route table.
	Table   string
	Schemes render.Schemes
	Label   *render.Label
	// Secret is set if it is served by HTTPS.
	Secret *render.Resource
	// Domain answers for the name, and Lender has the certificate. That is Domain, or the wildcard above it.
	Domain, Lender model.Version
	// Shared says that Secret is that of a shared wildcard.
	Shared bool
	// Exceptions are the labels beneath a wildcard that have certificates of their own. A wildcard's
	// entry has no Table, and has a Secret only if that may be shown for every other label.
	Exceptions []string
	// Position is that of the newest record that the entry was made from.
	Position model.Position
}

// Routes are one version of a site. The zero Routes means "cannot tell".
type Routes struct {
	Site *render.Site
	// From is zero if the routes are Shingle's own.
	From model.Version
	// Untried says that Site has raw fields, and that no Envoy has judged it yet.
	Untried bool
	// Generation rises with each change to the site's record or the deployment's. Those come from
	// different partitions: one is known as of Oldest, and the other as of Position.
	Generation       int64
	Oldest, Position model.Position
	// Located is higher the later that the addresses of Site's origins were gathered. Where
	// sites give one cluster different addresses, the highest wins.
	Located uint64
}

// A Catalog is a [Stream]'s view of the hostnames and their sites. None of its methods waits.
type Catalog interface {
	// Watch begins to follow a name that is not being watched. When its entry
	// changes, the stream's owner must call [Stream.Invalidate].
	Watch(hostname.Name)
	// Unwatch undoes Watch.
	Unwatch(hostname.Name)
	// Lookup returns the present entry of a watched name.
	Lookup(hostname.Name) Entry
	// Prospect says whether a watched name could be had again, were it let go of now.
	Prospect(hostname.Name) Prospect
	// Reads reports whether a watched name's entry is made from a record in any of the partitions.
	Reads(hostname.Name, model.PartitionSet) bool

	// WatchTable begins to follow a site's route table, which can be told only while some watched
	// name has it. When its routes change, the stream's owner must call [Stream.InvalidateTables].
	WatchTable(table string)
	// UnwatchTable undoes WatchTable.
	UnwatchTable(table string)
	// Routes returns what a watched table is to hold.
	Routes(table string) Routes
	// Fallback is Routes for an Envoy that has rejected what that gave. The site is the
	// last good version, or else [render.Unavailable]. It may not be able to tell at first.
	Fallback(table string) Routes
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
