package delta

import (
	"slices"
	"unique"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Nearly every name that an Envoy holds has a stub and at most one secret, both accepted, and
// nothing under way. Between Flushes such a name is kept as a [packedHost], and its [host],
// which is many times the size, is let go. So a stream's memory is mostly packed hosts.

// A packedHost lasts as long as a stream follows a name. It fills an allocation of 80 bytes.
type packedHost struct {
	id       unique.Handle[hostname.Name] // so that all streams share the text
	unpacked *host                        // or nil

	synced int    // the number of the last Flush to look at it
	timer         // in its stage
	table  *table // held for the stub that Envoy last accepted

	// These are its slots while it is packed. A hash is zero if there is no such slot.
	secretHash, stubHash           render.Hash
	secretCost, stubCost           int32
	secretInherited, stubInherited bool

	background bool // it is in that queue
	blocked    bool // the last sync left more to do, once something else has happened
	frequency  uint8
	stage      stage
}

// find returns the host of a name, or nil if that is not followed.
func (s *Stream) find(name hostname.Name) *host {
	if t := s.hosts[unique.Make(name)]; t != nil {
		return s.unpack(t)
	}
	return nil
}

func (s *Stream) follows(t *packedHost) bool { return s.hosts[t.id] == t }

// unpack returns t's host, which stays so until the end of a Flush at least.
func (s *Stream) unpack(t *packedHost) *host {
	if t.unpacked == nil {
		name := t.id.Value()
		h := &host{packedHost: t, name: name, stub: settledSlot(s.Settings.StubName(name), t.stubHash, t.stubCost, t.stubInherited)}
		if t.secretHash != 0 {
			h.secrets = []*secret{new(settledSlot(name.String(), t.secretHash, t.secretCost, t.secretInherited))}
		}
		t.unpacked, t.secretHash = h, 0
	}
	s.touch(t.unpacked)
	return t.unpacked
}

func settledSlot(name string, hash render.Hash, cost int32, inherited bool) slot {
	return slot{name: name, sent: hash, acked: hash, cost: int64(cost), inherited: inherited}
}

// touch notes that h may have become fit to pack.
func (s *Stream) touch(h *host) {
	if !h.touched {
		h.touched, s.touched = true, append(s.touched, h)
	}
}

// pack packs those of the hosts that have been touched that lose nothing by it.
func (s *Stream) pack() {
	for _, h := range s.touched {
		h.touched = false
		if h.unpacked != h || !h.plain() {
			continue
		}
		t := h.packedHost
		for _, sec := range h.secrets {
			t.secretHash, t.secretCost, t.secretInherited = sec.acked, int32(sec.cost), sec.inherited
		}
		t.stubHash, t.stubCost, t.stubInherited = h.stub.acked, int32(h.stub.cost), h.stub.inherited
		t.unpacked = nil
	}
	s.touched = nil
}

// plain reports whether a packed host can say all that there is to say of h. If so, whatever still
// points to h or its slots has no more to do with them.
func (h *host) plain() bool {
	busy := h.urgent || h.unknown || h.inFlight > 0 || len(h.asks) > 0 || h.denials > 0 || h.awaited != nil || h.preloading
	special := h.required || len(h.problems) > 0 || h.chain != nil || h.chainSecret != nil
	// Only one secret of a host is no extra.
	return !busy && !special && h.stub.settled() &&
		!slices.ContainsFunc(h.secrets, func(sec *secret) bool { return sec.extra || sec.acked == 0 || !sec.settled() })
}

func (sl *slot) settled() bool {
	return sl.sent == sl.acked && sl.inFlight == 0 && !sl.owed && !sl.suspect
}
