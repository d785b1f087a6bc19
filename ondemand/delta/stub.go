package delta

import "github.com/shingle-proxy/shingle/internal/envoy/render"

// wantsStub reports whether Envoy should have h's stub. The request that follows a handshake then
// finds it there, and saves a round trip.
func (h *host) wantsStub() bool {
	return h.stub.sent != 0 || h.stub.suspect || len(h.secrets) > 0 || len(h.asks) > 0 || h.denials > 0 || h.preloading
}

// refusesTLS reports whether Envoy still has the stub from before h had a certificate. The request that
// followed a handshake would get 404.
func (h *host) refusesTLS(entry Entry) bool {
	return h.table != nil && entry.Label != nil && h.stub.sent == render.Stub(h.table.name, render.OnlyHTTP, entry.Label).Hash
}

// syncStub brings h's stub up to date, and answers the misses that need wait no longer.
func (s *Stream) syncStub(h *host, entry Entry) {
	rejected := false
	switch {
	case entry.Table == "":
		h.stub.suspect = false
		if h.stub.sent != 0 && s.mayChange(h, &h.stub) {
			s.removeStub(h)
		}
	case h.wantsStub():
		rejected = s.offerStub(h, entry)
	}
	switch {
	case h.stub.sent != 0:
		s.misses.answer(h, found)
	case entry.Table == "":
		s.misses.answer(h, notFound)
	case rejected:
		s.misses.answer(h, givenUp)
	}
}

// offerStub sends an entry's stub as soon as its route table is there. It reports whether Envoy has rejected the stub.
func (s *Stream) offerStub(h *host, entry Entry) (rejected bool) {
	want := render.Stub(entry.Table, entry.Schemes, entry.Label)
	if reason := s.rejections.reason(content{h.name, want.Hash}); reason != "" {
		h.stub.suspect = false
		h.problems = append(h.problems, s.rejections.blame(problem{reason: reason, culprit: entry.Domain}))
		return true
	}
	if want.Hash == h.stub.sent {
		h.stub.suspect = false
		s.charge(h, &h.stub, want.Cost) // it may be inherited
		return false
	}
	if !s.mayChange(h, &h.stub) {
		return false
	}

	// The table may lag behind its site, and a domain is never served by a version from before it.
	t := s.tables.hold(entry.Table)
	s.tables.sync(t)
	if !t.serves(h.stub.sent != 0) {
		h.awaited = t
		t.waiters.add(h.packedHost)
		return false
	}
	d := delivery{step: sendStubs, group: s.buckets.open(h.name), body: want, position: entry.Position, note: t.name}
	s.deliver(h, &h.stub, d, func(accepted bool) {
		if accepted {
			s.bind(h, t)
		} else {
			s.tables.release(t)
		}
	})
	return false
}

// removeStub leaves h its route table until h is pruned, in case the name is soon asked for again.
func (s *Stream) removeStub(h *host) {
	s.deliver(h, &h.stub, delivery{step: removeStubs, group: s.buckets.raise(s.Settings.BucketOf(h.name))}, nil)
}

// bind makes t, which the caller holds, the route table of the stub that Envoy has accepted for h.
func (s *Stream) bind(h *host, t *table) {
	s.tables.release(h.table)
	h.table = t
}
