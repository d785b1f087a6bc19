package delta

import (
	"container/list"
	"slices"
	"unique"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A host is a hostname that Envoy holds something of, or has asked for, in full. See [packedHost].
type host struct {
	*packedHost
	name     hostname.Name
	home     int // the table of its plain spelling
	required bool
	secrets  []*secret // one for each spelling of the SNI
	vhosts   []*vhost  // one for each table that it is wanted in

	urgent, unknown, touched bool // which queues it is in
	inFlight                 int  // its deliveries that Envoy has not answered

	// What the last sync found.
	untold   bool      // the catalog cannot tell yet
	problems []problem // Envoy has rejected what the name should have
	trial    *trial    // the one for which it is the canary
}

// A slot is one resource of one Envoy.
type slot struct {
	name string
	// sent is what Envoy has if it accepts all that is in flight, and acked what it
	// has if it accepts none of it. Zero is nothing.
	sent, acked render.Hash
	inFlight    int
	// owed says that Envoy has subscribed and a visitor is waiting. It must be
	// answered, even with what we believe it has.
	owed bool
	// suspect says that it was in a response that Envoy rejected as a whole, and is
	// to be sent alone to find out whether it was at fault.
	suspect bool
	// inherited says that it held something when the stream began. See [Stream.Inherited].
	inherited bool

	cost  int64
	extra bool          // see [budget.extras]
	place *list.Element // among those, or for a cluster, the lingerers
}

// inherit notes what Envoy says that it has from an earlier stream, of h or of no host.
func (s *Stream) inherit(h *host, sl *slot, text string) {
	v := parseVersion(text)
	sl.sent, sl.acked, sl.inherited = v.hash, v.hash, v.position != (model.Position{})
	s.inherited = s.inherited.Max(v.position)
	if h != nil {
		s.warm(h, uint8(min(v.mark, maxFrequency)))
	}
}

// send gives d to a slot of h, or of no host. When Envoy answers, the slot is
// put right, a rejection of d alone is remembered, and then after is called.
func (s *Stream) send(h *host, sl *slot, d delivery, after func(accepted bool)) {
	var sent content
	var cost int64
	if h != nil {
		sent.name, d.mark = h.name, int64(h.frequency)
	}
	if d.body != nil {
		sent.hash, cost = d.body.Hash, d.body.Cost
	}
	s.charge(h, sl, cost)
	owed := sl.owed && d.body != nil
	d.name, d.alone = sl.name, d.alone || sl.suspect
	sl.sent, sl.owed, sl.suspect = sent.hash, sl.owed && !owed, false
	sl.inFlight++

	d.done = func(v ack) {
		// A removal cannot be at fault, and there is nothing else to try.
		accepted := v.accepted || sent.hash == 0
		switch {
		case accepted:
			sl.acked = sent.hash
		case v.alone:
			s.rejected.add(sent, v.reason)
		default:
			sl.suspect = true
		}
		sl.owed = sl.owed || owed && !accepted
		sl.inFlight--
		if sl.inFlight == 0 {
			sl.sent = sl.acked
			if sl.sent == 0 && h != nil {
				s.charge(h, sl, 0)
			}
		}
		after(accepted)
	}
	s.outbox.add(d)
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
	return h
}

// waitedFor reports whether a visitor is waiting for h.
func (h *host) waitedFor() bool {
	return slices.ContainsFunc(h.secrets, func(sec *secret) bool { return sec.owed }) ||
		slices.ContainsFunc(h.vhosts, func(v *vhost) bool { return v.owed })
}

// holdings returns how many secrets and vhosts Envoy has of h, or is being sent.
func (h *host) holdings() (n int) {
	for _, sec := range h.secrets {
		n += int(min(sec.cost, 1))
	}
	for _, v := range h.vhosts {
		n += int(min(v.cost, 1))
	}
	return n
}

// sync sends whatever brings Envoy's idea of h into line with the catalog's. It does so
// once in a Flush at most, since a Flush sends by kind: a second look that found the
// name deleted would have its removal overtake what the first had sent.
func (s *Stream) sync(h *host, mayPostpone bool) {
	if h.synced == s.flushes {
		s.again.add(h.packedHost)
		return
	}
	entry := s.Catalog.Lookup(h.name)
	h.untold = !entry.Known
	if mayPostpone && entry.Known && entry.Site == nil && s.postpone(h) {
		return
	}
	h.synced = s.flushes
	h.blocked, h.problems = !entry.Known, nil
	tracing := false
	if entry.Known {
		if entry.Site != nil {
			s.pushAhead(h)
		}
		tracing = s.syncVHosts(h, entry)
		s.syncSecrets(h, entry)
	}
	if h.stage == offStage && h.holdings() > 0 {
		s.enrol(h)
	}
	if h.trial != nil && !h.trial.inFlight && !tracing {
		s.endTrial(h)
	}
	h.blocked = h.blocked || h.trial != nil
	s.prune(h)
}

// mayChange reports whether the catalog is new enough to overrule what a slot holds, and
// Envoy has listed what it has rejected.
func (s *Stream) mayChange(h *host, sl *slot) bool {
	behind := sl.inherited && (!s.caughtUpOn(h.name) || !s.began[render.HostType])
	h.blocked = h.blocked || behind
	return !behind
}

// prune forgets the parts of h that Envoy neither holds nor wants, and h if that is all.
func (s *Stream) prune(h *host) {
	h.vhosts = slices.DeleteFunc(h.vhosts, func(v *vhost) bool {
		return !v.asked && !v.owed && !v.missing && v.sent == 0 && v.inFlight == 0 && !v.suspect
	})
	if len(h.secrets) == 0 && len(h.vhosts) == 0 && h.inFlight == 0 && !h.urgent && !h.background {
		delete(s.hosts, h.id)
		s.Catalog.Unwatch(h.name)
		s.endTrial(h)
		s.stages.leave(h.packedHost)
		h.blocked = false
	}
	s.touch(h)
}
