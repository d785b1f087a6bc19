// Package ondemand serves Envoy's delta xDS, sending a name's certificate, host and
// clusters when Envoy first asks for that name, and keeping them current.
//
// The protocol is in package delta, as a state machine without I/O. A [Server] runs one for
// each Envoy over gRPC.
package ondemand

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// A Watcher is a [delta.Catalog] that says when its entries change. One goroutine uses it.
type Watcher interface {
	delta.Catalog
	// Wake receives when Changed or Moved may have names.
	Wake() <-chan struct{}
	// Changed returns the watched names whose entries changed since the last call.
	Changed() []hostname.Name
	// Moved returns the origins' DNS names whose addresses changed since the last call.
	Moved() []string
}

// A Source is where a [Server] learns of hostnames. It is safe for concurrent use.
type Source interface {
	// NewWatcher returns a watcher of no names.
	NewWatcher() Watcher
	// Sync returns once no known entry is older than p, or fails as ctx ends.
	Sync(ctx context.Context, p model.Position) error
	// CatchUp is Sync, but leaves out the records whose replicas take longer than patience. It
	// reports whether none was left out, and current says whether a watched name does without them.
	CatchUp(ctx context.Context, p model.Position, patience time.Duration) (current func(hostname.Name) bool, all bool)
	// Fetched returns once the names that are watched now have been fetched, or ctx ends. It
	// does not wait if some of the shards cannot be reached.
	Fetched(ctx context.Context)
	// FedBy returns the names whose entries depend on a record, by who watches them.
	FedBy(model.Key) map[Watcher][]hostname.Name
}
