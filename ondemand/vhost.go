package ondemand

import (
	"strings"

	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/render"
)

// A vhost is a host's routes in one table, named "<table>/<host>".
type vhost struct {
	slot
	table int
	// asked says that Envoy has subscribed, as opposed to being sent it ahead of a
	// secret. Envoy asks only once: if the host is missing it answers 404 by itself
	// from then on, so the slot has to stay for the day that the host appears.
	asked   bool
	missing bool // it is asked for and not found, and counts towards that limit
	// routes are those that Envoy has accepted, unless these are unresolved: sent by
	// another stream, and not yet recognised or replaced.
	routes     *routes
	unresolved bool
}

func (s *Stream) receiveVHosts(req *Request, first bool, held holdings) {
	for _, name := range held.names() {
		h, v := s.admitVHost(name)
		if v == nil {
			s.outbox.add(delivery{step: removeVHosts, name: name})
			continue
		}
		s.inherit(&v.slot, held[name])
		v.unresolved = true
		s.unresolved++
		s.queue.add(h)
	}
	for _, name := range req.GetResourceNamesUnsubscribe() {
		// Envoy keeps the host and still takes updates for it. A request that is
		// waiting for it also still needs its answer.
		if table, host, ok := s.parseVHost(name); ok && s.hosts[host] != nil {
			h := s.hosts[host]
			if v := h.vhost(table); v != nil {
				v.asked = false
				s.markMissing(v, false)
				s.prune(h)
			}
		}
	}
	for _, name := range req.GetResourceNamesSubscribe() {
		if name == "*" {
			continue // the wildcard that lets us push hosts, and asks for none
		}
		h, v := s.admitVHost(name)
		if v == nil {
			s.outbox.add(delivery{step: denyVHosts, name: name})
			continue
		}
		// Even after a reconnect, and even if Envoy has the host: a request can be
		// parked just as the host arrives, and only another response wakes it.
		v.asked, v.owed = true, true
		s.queue.add(h)
	}
	if first {
		s.openTables()
		s.releaseInherited()
	}
}

// parseVHost accepts only a hostname's plain spelling, which is how Envoy asks. Two
// spellings in one table would be two hosts with one domain, which Envoy rejects.
func (s *Stream) parseVHost(name string) (table int, host hostname.Name, ok bool) {
	prefix, text, _ := strings.Cut(name, "/")
	table, tableOK := s.Settings.ParseTable(prefix)
	host, hostOK := hostname.FromWire(text)
	return table, host, tableOK && hostOK && host.String() == text
}

// admitVHost returns the slot for a resource name, or nil if that is to be refused.
func (s *Stream) admitVHost(name string) (*host, *vhost) {
	table, hostName, ok := s.parseVHost(name)
	if !ok {
		return nil, nil
	}
	h := s.host(hostName)
	if h == nil {
		return nil, nil
	}
	return h, h.ensureVHost(table)
}

func (h *host) vhost(table int) *vhost {
	for _, v := range h.vhosts {
		if v.table == table {
			return v
		}
	}
	return nil
}

func (h *host) ensureVHost(table int) *vhost {
	v := h.vhost(table)
	if v == nil {
		v = &vhost{slot: slot{name: render.TableName(table) + "/" + h.name.String()}, table: table}
		h.vhosts = append(h.vhosts, v)
	}
	return v
}

// pushAhead puts h in the table of each of its secrets. The request that follows a
// handshake then finds its host there, and saves a round trip.
func (s *Stream) pushAhead(h *host) {
	for _, sec := range h.secrets {
		if s.tables[sec.table].open {
			h.ensureVHost(sec.table)
		}
	}
}

// syncVHosts brings h's vhosts up to date, with the best of entry and its fallbacks that
// Envoy has not rejected. It reports whether a rejection has yet to be traced.
func (s *Stream) syncVHosts(h *host, entry Entry) (tracing bool) {
	var body *render.Resource
	usable := true
	if entry.Site != nil && len(h.vhosts) > 0 {
		c := s.choose(h, entry)
		entry, body, usable, tracing = c.entry, c.body, !c.hopeless, c.tracing
		h.blocked = h.blocked || tracing || !entry.Known
	}
	for _, v := range h.vhosts {
		switch {
		case !entry.Known:
		case !usable:
			v.suspect = false
			s.deny(v) // wakes the request, which gets the old routes if there are any
		case (body == nil && v.sent != 0 || body != nil && body.Hash != v.sent) && !s.mayChange(h, &v.slot):
		case body == nil:
			v.suspect = false
			if v.sent != 0 {
				s.sendVHost(h, v, delivery{step: removeVHosts}, nil)
			}
			s.deny(v)
		default:
			s.offerVHost(h, v, entry, body)
		}
		s.markMissing(v, v.asked && v.sent == 0 && !v.owed)
	}
	return tracing
}

// offerVHost brings v and its clusters up to date with an entry, whose host is body.
func (s *Stream) offerVHost(h *host, v *vhost, entry Entry, body *render.Resource) {
	usable := s.syncClusters(h, entry)
	current := body.Hash == v.sent
	if current && v.unresolved && v.inFlight == 0 {
		s.adopt(v, s.hold(entry.Site))
	}
	if entry.From.Untried && usable && s.proven(entry.Site) {
		s.report(entry.From.Site, "")
	}
	// Routes that work are replaced only once Envoy has accepted the new clusters.
	// Anything else follows its clusters at once, as Envoy takes responses in order.
	if !v.owed && (current || !usable && v.sent != 0) {
		return
	}
	d := delivery{step: sendVHosts, group: v.table, body: body, position: entry.Position}
	if s.inDoubt(v, entry) {
		if d.alone = true; !s.volunteer(h, entry.Site) {
			return
		}
	}
	s.sendVHost(h, v, d, s.hold(entry.Site))
}

// sendVHost sends routes that the caller holds, or with none, a removal.
func (s *Stream) sendVHost(h *host, v *vhost, d delivery, r *routes) {
	trial := h.trial
	s.deliver(h, &v.slot, d, func(accepted bool) {
		if trial != nil {
			trial.inFlight = false
		}
		if accepted {
			s.adopt(v, r)
		} else {
			s.release(r)
		}
	})
}

// adopt makes r, which the caller holds, the routes that Envoy has accepted for v.
func (s *Stream) adopt(v *vhost, r *routes) {
	s.release(v.routes)
	if v.routes = r; r != nil {
		r.proven = true
	}
	if v.unresolved {
		v.unresolved = false
		s.unresolved--
		s.releaseInherited()
	}
}

// deny answers a request that is waiting for v with "not found". A removal would not
// wake it.
func (s *Stream) deny(v *vhost) {
	if v.owed {
		v.owed = false
		s.outbox.add(delivery{step: denyVHosts, name: v.name})
	}
}

// markMissing keeps count of the slots that are only there in case their host
// appears. Past the limit, it gives v up.
func (s *Stream) markMissing(v *vhost, missing bool) {
	switch {
	case missing == v.missing:
	case !missing:
		v.missing = false
		s.missing--
	case s.missing < s.Limits.Missing:
		v.missing = true
		s.missing++
	default:
		v.asked = false
	}
}
