// Package plan says which faults overlap in a trial, and when. A plan is drawn from a seed,
// or is one of the scripts.
package plan

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/chaos/network"
)

// The parts of a trial's deployment. The direct Envoy lists every shard, and begins on the
// first. The relayed Envoy lists only the router.
const (
	Etcd    = "etcd-1"
	Shard1  = "shard-1"
	Shard2  = "shard-2"
	Shard3  = "shard-3"
	Router  = "router"
	Direct  = "envoy-direct"
	Relayed = "envoy-relayed"
)

// Shards returns the parts that are shards.
func Shards() []string { return []string{Shard1, Shard2, Shard3} }

// A Kind is a kind of fault. Its value describes it, given the part.
type Kind string

// The kinds. From Blank to ZeroPages, a shard is killed, and starts at the fault's end on what
// is left of its disk. A rewind puts back a backup of etcd, and ends with `shingle store adopt`.
const (
	Impair    Kind = "impair routes"
	Kill      Kind = "kill %s"
	Stop      Kind = "stop %s"
	Freeze    Kind = "freeze %s"
	FillDisk  Kind = "fill the disk of %s"
	Blank     Kind = "give %s an empty disk"
	FlipBits  Kind = "flip bits in the file of %s"
	Truncate  Kind = "cut short the file of %s"
	ZeroPages Kind = "zero pages in the file of %s"
	Rewind    Kind = "rewind %s"
	Overtake  Kind = "rewind %s, and write it past its old revision"
)

// A Fault lasts from one time to another, which count from the start of the traffic.
type Fault struct {
	Begin, End time.Duration
	Kind       Kind
	// Impair has Routes and a Condition, and the other kinds have a Part.
	Part      string
	Routes    []network.Route
	Condition network.Condition
}

func (f Fault) String() string {
	if f.Kind != Impair {
		return fmt.Sprintf(string(f.Kind), f.Part)
	}
	var routes []string
	for _, r := range f.Routes {
		routes = append(routes, r.From+" > "+r.To)
	}
	return f.Condition.String() + " " + strings.Join(routes, ", ")
}

// A Plan is the faults of one trial. No two of them have the same Part.
type Plan struct {
	Name   string
	Faults []Fault
}

func (p Plan) String() string {
	var text strings.Builder
	text.WriteString(p.Name + ":")
	for _, f := range p.Faults {
		fmt.Fprintf(&text, "\n  %4.1f to %4.1f s  %s", f.Begin.Seconds(), f.End.Seconds(), f)
	}
	return text.String()
}

// routes returns every route from one of some parts to one of others.
func routes(from []string, to ...string) (all []network.Route) {
	for _, f := range from {
		for _, t := range to {
			all = append(all, network.Route{From: f, To: t})
		}
	}
	return all
}

func from(part string, to ...string) []network.Route { return routes([]string{part}, to...) }

func peersOf(shard string) []string {
	return slices.DeleteFunc(Shards(), func(s string) bool { return s == shard })
}

// peerRoutes returns the routes between a shard and the other shards and the router.
func peerRoutes(shard string) []network.Route {
	return slices.Concat(from(shard, peersOf(shard)...), routes(append(peersOf(shard), Router), shard))
}

// backRoutes returns every route of a shard but that from Envoy.
func backRoutes(shard string) []network.Route {
	return slices.Concat(from(shard, Etcd), peerRoutes(shard))
}
