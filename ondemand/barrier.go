package ondemand

import "github.com/shingle-proxy/shingle/internal/hostname"

// A Barrier finds out when an Envoy has caught up on some names. It is part of its
// [Stream]'s state, though the stream keeps no hold on it.
type Barrier struct {
	stream *Stream
	hosts  []*host // those that have yet to be seen settled
}

// Barrier returns a barrier for the entries that the catalog has for names now.
// Names that Envoy does not hold are already through, as it would get them on asking.
func (s *Stream) Barrier(names ...hostname.Name) *Barrier {
	b := &Barrier{stream: s}
	for _, name := range names {
		if h := s.hosts[name]; h != nil {
			s.queue.add(h)
			b.hosts = append(b.hosts, h)
		}
	}
	return b
}

// Passed reports whether Envoy has answered for all of the names. If it rejected one,
// or the listener that they all need, that ends the wait, and the reason is not empty.
func (b *Barrier) Passed() (passed bool, reason string) {
	if b.stream.deaf != "" {
		return true, b.stream.deaf
	}
	for ; len(b.hosts) > 0; b.hosts = b.hosts[1:] {
		h := b.hosts[0]
		if h.urgent || h.background || h.blocked || h.inFlight > 0 {
			return false, ""
		}
		if h.problem != "" {
			return true, h.problem
		}
	}
	return true, ""
}
