package delta

import (
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// buckets are the route tables that hold the stubs. Each is made when it gets its first, so an
// Envoy starts as quickly with many as with few.
type buckets struct {
	s   *Stream
	all []bucket
}

type bucket struct {
	scoped, routed bool  // Envoy has its scope, and its route table
	generation     int64 // see [render.Generation]
	raised         int   // the number of the last Flush to raise that
}

// open sees to it that Envoy has the bucket of a name, and returns its number.
func (bs *buckets) open(name hostname.Name) int {
	i := bs.s.Settings.BucketOf(name)
	bs.complete(i)
	return i
}

func (bs *buckets) complete(i int) {
	b, name := &bs.all[i], render.BucketName(i)
	if !b.scoped {
		bs.s.outbox.add(delivery{step: sendScopes, name: name, body: render.Scope(name)})
	}
	if !b.routed {
		bs.s.outbox.add(delivery{step: sendTables, name: name, body: render.Bucket})
	}
	b.scoped, b.routed = true, true
}

// reopen completes the buckets that an earlier stream may have left half made.
func (bs *buckets) reopen() {
	for i, b := range bs.all {
		if b.scoped {
			bs.complete(i)
			bs.s.outbox.add(opening(render.BucketName(i)))
		}
	}
}

// opening returns a first VHDS response for a route table, without which a listener that is starting
// waits. Envoy hands a response only to the tables that it names, so an empty one will not do: the
// table is told to remove a virtual host that cannot exist.
func opening(table string) delivery { return delivery{step: openTables, name: table + "/-"} }

// raise gives bucket i a new generation in the response that removes this Flush's stubs from it. It returns i.
func (bs *buckets) raise(i int) int {
	if b := &bs.all[i]; b.raised != bs.s.flushes {
		b.raised = bs.s.flushes
		b.generation++
		bs.s.outbox.add(delivery{step: removeStubs, group: i, name: render.GenerationName(i), body: render.Generation(b.generation), mark: b.generation})
	}
	return i
}
