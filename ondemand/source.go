// Package ondemand serves Envoy's delta xDS, sending a name's certificate, host and
// clusters when Envoy first asks for that name, and keeping them current.
//
// [Stream] is the protocol, as a state machine without I/O. [Server] runs one for
// each Envoy over gRPC.
package ondemand

import (
	"context"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/render"
)

// An Entry is what is known of a hostname. The zero Entry means "cannot tell", on
// which nothing that Envoy holds is changed.
type Entry struct {
	Known bool
	// Site and Secret are both set if the name is served, and both nil if it is not.
	Site   *render.Site
	Secret *render.Resource
	// Position is that of the newest record that the entry was made from.
	Position model.Position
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
}

// A Watcher is a [Catalog] that says when its entries change. One goroutine uses it.
type Watcher interface {
	Catalog
	// Wake receives when Changed may have names.
	Wake() <-chan struct{}
	// Changed returns the watched names whose entries changed since the last call.
	Changed() []hostname.Name
}

// A Source is where a [Server] learns of hostnames. It is safe for concurrent use.
type Source interface {
	// NewWatcher returns a watcher of no names.
	NewWatcher() Watcher
	// Sync returns once no known entry is older than p, or fails as ctx ends.
	Sync(ctx context.Context, p model.Position) error
	// FedBy returns the watched names whose entries depend on a record.
	FedBy(model.Key) []hostname.Name
}
