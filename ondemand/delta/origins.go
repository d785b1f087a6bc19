package delta

import (
	"slices"
	"strings"
)

// maxRelocating is how many clusters may be on their way with new addresses. One DNS name can
// be in thousands, and a visitor's name should not wait behind them all.
const maxRelocating = 16

// origins finds a stream's clusters by the DNS names that they have, so that new addresses
// cost no work for any host.
type origins struct {
	clusters map[string]map[*cluster]struct{}
	due      []*cluster // their addresses may have changed
	isDue    map[*cluster]bool
	inFlight int
}

func (o *origins) add(c *cluster, names []string) {
	for _, name := range names {
		if o.clusters == nil {
			o.clusters, o.isDue = make(map[string]map[*cluster]struct{}), make(map[*cluster]bool)
		}
		if o.clusters[name] == nil {
			o.clusters[name] = make(map[*cluster]struct{})
		}
		o.clusters[name][c] = struct{}{}
	}
}

func (o *origins) remove(c *cluster) {
	delete(o.isDue, c)
	for _, name := range c.latest.Names {
		delete(o.clusters[name], c)
		if len(o.clusters[name]) == 0 {
			delete(o.clusters, name)
		}
	}
}

func (o *origins) mark(c *cluster) {
	if !o.isDue[c] {
		o.isDue[c], o.due = true, append(o.due, c)
	}
}

// Relocate notes that the addresses of origins' DNS names may have changed. It sends nothing.
func (s *Stream) Relocate(names ...string) {
	before := len(s.clusters.origins.due)
	for _, name := range names {
		for c := range s.clusters.origins.clusters[name] {
			s.clusters.origins.mark(c)
		}
	}
	// In order, so that a stream's output depends on its input alone.
	slices.SortFunc(s.clusters.origins.due[before:], func(a, b *cluster) int { return strings.Compare(a.name, b.name) })
}

// relocate sends the clusters whose addresses have changed, as far as Envoy has room.
func (cs *clusters) relocate() {
	o := &cs.origins
	for len(o.due) > 0 && o.inFlight < maxRelocating {
		c := o.due[0]
		o.due[0], o.due = nil, o.due[1:]
		if !o.isDue[c] {
			continue
		}
		delete(o.isDue, c)
		if c.holds == 0 { // it is brought up to date if a route table names it again
			continue
		}
		before := c.inFlight
		cs.send(c, func(accepted bool) {
			o.inFlight--
			if !accepted { // to be tried alone
				o.mark(c)
			}
		})
		o.inFlight += c.inFlight - before
	}
}
