package delta

import (
	"slices"
	"unique"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A host is a hostname that Envoy holds something of, or has asked for, in full. See [packedHost].
type host struct {
	*packedHost
	name                 hostname.Name
	required, preloading bool

	stub    slot
	secrets []*secret // one for each spelling of the SNI
	chain   *chain    // if it has one of its own
	// chainSecret lasts while Envoy subscribes to it, which a chain that is draining prolongs.
	chainSecret *slot

	asks    []*ask // the misses that have not been answered
	denials int    // how many "not found" Envoy remembers for it
	awaited *table // held until its stub can be sent

	urgent, unknown, touched bool // which queues it is in
	inFlight                 int  // its deliveries that Envoy has not answered

	// What the last sync found.
	untold   bool      // the catalog cannot tell yet
	problems []problem // Envoy has rejected what the name should have
}

// host returns the state for a name, which it begins to follow if there is room.
func (s *Stream) host(name hostname.Name) *host {
	id := unique.Make(name)
	if t := s.hosts[id]; t != nil {
		return s.unpack(t)
	}
	_, required := slices.BinarySearchFunc(s.Settings.Required, name, hostname.Compare)
	if !required && s.Full() {
		return nil
	}
	s.hosts[id] = &packedHost{id: id}
	h := s.unpack(s.hosts[id])
	h.required = required
	s.Catalog.Watch(h.name)
	s.listing.adopt(h)
	return h
}

// deliver sends d to one of h's slots.
func (s *Stream) deliver(h *host, sl *slot, d delivery, after func(accepted bool)) {
	h.inFlight++
	s.send(h, sl, d, func(accepted bool) {
		h.inFlight--
		if after != nil {
			after(accepted)
		}
		h.blocked = h.blocked || !accepted
		if h.blocked {
			s.enqueue(h.packedHost)
		}
		s.prune(h)
	})
}

// waitedFor reports whether a visitor is waiting for h, or a listener for its chain's secret.
func (h *host) waitedFor() bool {
	return len(h.asks) > 0 || h.chainSecret != nil && h.chainSecret.owed ||
		slices.ContainsFunc(h.secrets, func(sec *secret) bool { return sec.owed })
}

// holdings returns how many resources Envoy has of h, or is being sent, that could be evicted.
func (h *host) holdings() int {
	n := int(min(h.stub.cost, 1))
	for _, sec := range h.secrets {
		n += int(min(sec.cost, 1))
	}
	return n
}

// sync sends whatever brings Envoy's idea of h into line with the catalog's. It does so
// once in a Flush at most, since a Flush sends by kind, and not in the order of its looks.
func (s *Stream) sync(h *host, mayPostpone bool) {
	switch {
	case !s.frame.open:
		h.blocked = true
		return
	case h.synced == s.flushes:
		s.again.add(h.packedHost)
		return
	}
	entry := s.Catalog.Lookup(h.name)
	h.untold = !entry.Known
	if mayPostpone && entry.Known && entry.Secret == nil && s.postpone(h) {
		return
	}
	awaited := h.awaited
	h.synced, h.blocked, h.problems, h.awaited = s.flushes, !entry.Known, nil, nil
	if entry.Known {
		s.syncStub(h, entry)
		s.chains.sync(h, entry, s.syncSecrets(h, entry))
	}
	s.tables.release(awaited)
	promoted := h.chain != nil && h.chain.until.IsZero() && !h.name.IsWildcard()
	switch held := promoted || h.holdings() > 0; {
	case held && h.stage == offStage:
		s.evictor.enrol(h)
	case !held && entry.Known && entry.Table == "":
		s.evictor.leave(h)
	}
	s.prune(h)
}

// prune forgets h if Envoy neither holds nor wants any of it.
func (s *Stream) prune(h *host) {
	wanted := h.wantsStub() || h.stage != offStage || h.chain != nil || h.chainSecret != nil || h.awaited != nil
	busy := h.inFlight > 0 || h.urgent || h.background
	if !wanted && !busy && s.follows(h.packedHost) {
		delete(s.hosts, h.id)
		s.Catalog.Unwatch(h.name)
		s.bind(h, nil)
		h.blocked = false
	}
	s.touch(h)
}
