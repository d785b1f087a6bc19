package delta

import (
	"cmp"
	"slices"
	"unique"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A Barrier finds out when an Envoy has caught up on a change. It is part of its
// [Stream]'s state, though the stream keeps no hold on it.
type Barrier struct {
	stream  *Stream
	changed model.Key
	since   int             // the number of the last Flush before it
	tables  []*table        // those of a site that has changed, until they are seen settled
	hosts   []*packedHost   // those that have yet to be seen settled
	names   []hostname.Name // the rest of those, which have not been looked for
	// listeners is the number of those that it needs, once the hosts have passed. Later changes to chains do not hold it up.
	listeners *int
}

// Barrier returns a barrier for what the catalog has now for route tables and
// names, which a changed record feeds. What Envoy does not hold is already through, as it
// would get that on asking. The stream must have been told of any that have changed.
func (s *Stream) Barrier(changed model.Key, tables []string, names ...hostname.Name) *Barrier {
	b := &Barrier{stream: s, changed: changed, since: s.flushes, names: names}
	for _, name := range tables {
		b.tables = append(b.tables, s.tables.byName[name])
	}
	// A domain's certificate can make it an exception to the chain of the wildcard above it.
	if name, ok := hostname.FromWire(changed.ID); ok && changed.Kind == model.KindDomain {
		wildcard, _ := name.Wildcard()
		b.names = append(slices.Clip(names), wildcard)
	}
	b.refill()
	return b
}

// refill finds a batch of hosts if none is left, and reports whether there are any. To find
// all those of a crowded tenant at once would keep visitors waiting.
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
	s := b.stream
	if reason := s.frame.rejection(); reason != "" {
		return true, &model.RejectedError{Reason: reason}
	}
	for ; len(b.tables) > 0; b.tables = b.tables[1:] {
		if passed, rejected := b.passedTable(b.tables[0]); !passed || rejected != nil {
			return passed, rejected
		}
	}
	for ; b.refill(); b.hosts = b.hosts[1:] {
		if passed, rejected := b.passedHost(b.hosts[0]); !passed || rejected != nil {
			return passed, rejected
		}
	}
	if b.listeners == nil {
		b.listeners = new(s.chains.needed())
	}
	return !s.bridge.pending() && s.chains.started(*b.listeners), nil
}

// passedTable is true of no table. One that has been looked at since the barrier was made is not
// held up by being due for a later change.
func (b *Barrier) passedTable(t *table) (bool, *model.RejectedError) {
	switch {
	case t == nil:
		return true, nil
	case t.due && t.synced <= b.since || t.blocked || t.inFlight > 0:
		return false, nil
	}
	return true, b.rejection(t.problems)
}

func (b *Barrier) passedHost(t *packedHost) (bool, *model.RejectedError) {
	h := cmp.Or(t.unpacked, settled)
	if (h.urgent || t.background) && t.synced <= b.since || t.blocked || h.inFlight > 0 {
		return false, nil
	}
	if rejected := b.rejection(h.problems); rejected != nil || !t.hasStub() {
		return true, rejected
	}
	return b.passedTable(t.table)
}

func (b *Barrier) rejection(problems []problem) *model.RejectedError {
	for _, p := range problems {
		if p.concerns(b.changed) {
			return &model.RejectedError{Reason: p.reason, Culprit: p.culprit}
		}
	}
	return nil
}

func (t *packedHost) hasStub() bool {
	if t.unpacked != nil {
		return t.unpacked.stub.sent != 0
	}
	return t.stubHash != 0
}

// Holds reports whether Envoy has been sent a name's stub, and not its removal. That is
// no use of the name, which is evicted as soon as it would have been.
func (s *Stream) Holds(name hostname.Name) bool {
	t := s.hosts[unique.Make(name)]
	return t != nil && t.hasStub()
}
