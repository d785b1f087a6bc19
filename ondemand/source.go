// Package ondemand serves Envoy's delta xDS, sending a name's certificate, stub, route
// table and clusters when Envoy first asks for that name, and keeping them current.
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
	// Wake receives when Changes may have some.
	Wake() <-chan struct{}
	// Changes returns those since the last call.
	Changes() Changes
}

// Changes are what a [Watcher] has to tell.
type Changes struct {
	// Names and Tables are those that are watched, and whose entries or routes have changed.
	Names  []hostname.Name
	Tables []string
	// Moved has the origins' DNS names whose addresses have changed.
	Moved []string
}

// Tell passes the changes on to a stream.
func (c Changes) Tell(s *delta.Stream) {
	s.Invalidate(c.Names...)
	s.InvalidateTables(c.Tables...)
	s.Relocate(c.Moved...)
}

// Fed is what depends on one record.
type Fed struct {
	// Tables are the route tables of a site. Few of its edits change the entry of any name.
	Tables []string
	// Names are by who watches them.
	Names map[Watcher][]hostname.Name
}

// A Source is where a [Server] learns of hostnames. It is safe for concurrent use.
type Source interface {
	// NewWatcher returns a watcher of no names.
	NewWatcher() Watcher
	// Sync returns once no known entry is older than p, or fails as ctx ends.
	Sync(ctx context.Context, p model.Position) error
	// CatchUp is Sync, but leaves out the partitions whose replicas take longer than patience, and returns them.
	CatchUp(ctx context.Context, p model.Position, patience time.Duration) (behind model.PartitionSet)
	// Fetched returns once the names that are watched now have been fetched, or ctx ends. It
	// does not wait if some of the shards cannot be reached.
	Fetched(ctx context.Context)
	// FedBy returns what depends on a record.
	FedBy(model.Key) Fed
}
