package delta

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// lag tells whether the catalog may be older than what Envoy has from an earlier stream.
type lag struct {
	inherited model.Position // the newest that Envoy has listed
	reached   model.Position // the catalog is known to have everything up to here
	// All but the partitions that are behind have got further, as far as partly.
	partly model.Position
	behind model.PartitionSet
}

// Inherited returns the newest position among the resources that Envoy brought from
// an earlier stream. None of those is replaced or removed until [Stream.CaughtUp]
// says that the catalog is no older than that.
func (s *Stream) Inherited() model.Position { return s.lag.inherited }

// CaughtUp notes that no record of the catalog is older than p, but for those in the partitions
// that are behind. So a partition without a replica keeps no other name from changing.
func (s *Stream) CaughtUp(p model.Position, behind model.PartitionSet) {
	switch l := &s.lag; {
	case behind.Len() == 0:
		l.reached = l.reached.Max(p)
	case !p.Before(l.partly):
		l.partly, l.behind = p, behind
	}
	s.unblock()
}

// caughtUpOn reports whether a name's entry is no older than all that Envoy brought.
func (s *Stream) caughtUpOn(name hostname.Name) bool {
	l := &s.lag
	return !l.reached.Before(l.inherited) || !l.partly.Before(l.inherited) && !s.Catalog.Reads(name, l.behind)
}

// mayChange reports whether the catalog is new enough to overrule what a slot of h holds.
func (s *Stream) mayChange(h *host, sl *slot) bool {
	behind := sl.inherited && !s.caughtUpOn(h.name)
	h.blocked = h.blocked || behind
	return !behind
}

// unblock enqueues the hosts and route tables whose last sync left more to do.
func (s *Stream) unblock() {
	var blocked []*packedHost
	for _, t := range s.hosts {
		if t.blocked {
			blocked = append(blocked, t)
		}
	}
	for _, t := range byName(slices.Values(blocked)) {
		s.enqueue(t)
	}
	s.tables.unblock()
}
