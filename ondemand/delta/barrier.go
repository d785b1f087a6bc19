package delta

import (
	"cmp"
	"slices"
	"unique"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A Barrier finds out when an Envoy has caught up on a change. It is part of its
// [Stream]'s state, though the stream keeps no hold on it.
type Barrier struct {
	stream  *Stream
	changed model.Key
	since   int             // the number of the last Flush before it
	hosts   []*packedHost   // those that have yet to be seen settled
	names   []hostname.Name // the rest of those, which have not been looked for
}

// Barrier returns a barrier for the entries that the catalog has now for names, which a
// changed record feeds. Those that Envoy does not hold are already through, as it would
// get them on asking. The stream must have been told of any that have changed.
func (s *Stream) Barrier(changed model.Key, names ...hostname.Name) *Barrier {
	b := &Barrier{stream: s, changed: changed, since: s.flushes, names: names}
	b.refill()
	return b
}

// refill finds a batch of hosts if none is left, and reports whether there are any. To find
// all those of a crowded site at once would keep visitors waiting.
func (b *Barrier) refill() bool {
	for len(b.hosts) == 0 && len(b.names) > 0 {
		batch := b.names[:min(len(b.names), backgroundBatch)]
		for _, name := range batch {
			if t := b.stream.hosts[unique.Make(name)]; t != nil {
				b.hosts = append(b.hosts, t)
			}
		}
		b.names = b.names[len(batch):]
	}
	return len(b.hosts) > 0
}

// settled stands for any host that is packed.
var settled = new(host)

// Passed reports whether Envoy has answered for all of the names. If it rejected the
// change, or the listener that they all need, it also says why, though not who it is.
func (b *Barrier) Passed() (passed bool, rejected *model.RejectedError) {
	if reason := b.stream.listening[render.HTTPSListener].reason; reason != "" { // as when its port is taken
		return true, &model.RejectedError{Reason: reason}
	}
	for ; b.refill(); b.hosts = b.hosts[1:] {
		t := b.hosts[0]
		h := cmp.Or(t.unpacked, settled)
		// One that has been looked at since is not held up by being due for a later change.
		if (h.urgent || t.background) && t.synced <= b.since || t.blocked || h.inFlight > 0 {
			return false, nil
		}
		for _, p := range h.problems {
			if p.concerns(b.changed) {
				return true, &model.RejectedError{Reason: p.reason, Culprit: p.culprit}
			}
		}
	}
	return true, nil
}

// Holds reports whether Envoy has been sent routes for a name, and not their removal. That
// is no use of the name, which is evicted as soon as it would have been.
func (s *Stream) Holds(name hostname.Name) bool {
	h := s.find(name)
	return h != nil && slices.ContainsFunc(h.vhosts, func(v *vhost) bool { return v.sent != 0 })
}
