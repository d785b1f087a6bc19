package delta

import (
	"strings"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// A vhost is a host's routes in one table, named "<table>/<host>".
//
// It lasts while Envoy holds the virtual host, waits for it, or has cached its absence. Envoy
// has done the last if it has subscribed or been told "not found", and nothing has been sent or is
// due to be. Such a vhost is always marked missing, until it is sent or its table's VHDS
// subscriptions are reset.
type vhost struct {
	slot
	table int
	// asked says that Envoy has subscribed, as opposed to being sent it ahead of a
	// secret, and so would not ask again. See [Stream.forget].
	asked bool
	// denied says that "not found" is the last that Envoy accepted for it.
	denied bool
	// missing says that it is in its table's missCache. It is followed until that is cleared,
	// and pushed if it appears.
	missing   bool
	withdrawn bool // it has been evicted, and not wanted since
	// routes are those that Envoy has accepted, unless these are unresolved: sent by
	// another stream, and not yet recognised or replaced.
	routes     *routes
	unresolved bool
}

func (s *Stream) receiveVHosts(req *Request, first bool, held holdings) {
	for _, name := range held.names() {
		if s.rejected.recall(name, held[name]) {
			continue
		}
		h, table := s.admitVHost(name)
		if h == nil {
			s.outbox.add(delivery{step: removeVHosts, name: name})
			continue
		}
		v := h.ensureVHost(table)
		s.inherit(h, &v.slot, held[name])
		v.unresolved = true
		s.unresolved++
		s.enqueue(h.packedHost)
	}
	for _, name := range req.GetResourceNamesUnsubscribe() {
		// Envoy keeps the host and still takes updates for it. A request that is
		// waiting for it also still needs its answer.
		if h, v := s.findVHost(name); v != nil {
			v.asked = false
			s.prune(h)
		}
	}
	for _, name := range req.GetResourceNamesSubscribe() {
		if name != "*" { // the wildcard that lets us push hosts, and asks for none
			s.subscribeVHost(name, held[name] != "")
		}
	}
	if first {
		s.openTables()
		s.releaseInherited()
		s.unblock()
	}
}

func (s *Stream) subscribeVHost(name string, held bool) {
	h, table := s.admitVHost(name)
	if h == nil {
		s.tally[UnknownHosts]++
		s.outbox.add(delivery{step: denyVHosts, name: name})
		if table >= 0 {
			s.misses(table, name)
		}
		return
	}
	if !held {
		s.demand(h)
	}
	// Even after a reconnect, and even if Envoy has the host: a request can be
	// parked just as the host arrives, and only another response wakes it.
	v := h.ensureVHost(table)
	if !v.owed {
		v.owed = true
		s.missCache(table).expect(v)
		if !held {
			s.requests = append(s.requests, request{h, v})
		}
	}
	v.asked = true
	s.enqueue(h.packedHost)
}

// parseVHost accepts only a hostname's plain spelling, which is how Envoy asks. Two
// spellings in one table would be two hosts with one domain, which Envoy rejects.
// The table is -1 if Envoy has no such one.
func (s *Stream) parseVHost(name string) (table int, host hostname.Name, ok bool) {
	prefix, text, _ := strings.Cut(name, "/")
	table, ok = s.Settings.ParseTable(prefix)
	if !ok {
		return -1, host, false
	}
	host, ok = hostname.FromWire(text)
	return table, host, ok && host.String() == text
}

// admitVHost returns the host of a resource name, or nil if that is to be refused.
func (s *Stream) admitVHost(name string) (*host, int) {
	table, hostName, ok := s.parseVHost(name)
	if !ok {
		return nil, table
	}
	return s.host(hostName), table
}

// findVHost returns the slot for a resource name, or nil if there is none.
func (s *Stream) findVHost(name string) (*host, *vhost) {
	table, hostName, ok := s.parseVHost(name)
	if h := s.find(hostName); ok && h != nil {
		return h, h.vhost(table)
	}
	return nil, nil
}

func (h *host) nameIn(table int) string { return render.TableName(table) + "/" + h.name.String() }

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
		v = &vhost{slot: slot{name: h.nameIn(table), extra: table != h.home}, table: table}
		h.vhosts = append(h.vhosts, v)
	}
	v.withdrawn = false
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
		v.withdrawn = v.withdrawn && !v.owed
		switch {
		case v.withdrawn:
			v.suspect = false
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
			if v.owed {
				s.tally[UnknownHosts]++
			}
			s.deny(v)
		default:
			s.offerVHost(h, v, entry, body)
		}
	}
	return tracing
}

// offerVHost brings v and its clusters up to date with an entry, whose host is body.
func (s *Stream) offerVHost(h *host, v *vhost, entry Entry, body *render.Resource) {
	if s.syncClusterBatch(h, entry) {
		return
	}
	usable := s.syncClusters(h, entry)
	current := body.Hash == v.sent
	v.suspect = v.suspect && !current
	if current && v.unresolved && v.inFlight == 0 {
		s.adopt(v, s.hold(entry.Site))
		s.charge(h, &v.slot, body.Cost)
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
		d.alone = true
		if !s.volunteer(h, entry.Site) {
			return
		}
	}
	if v.owed {
		s.tally[LoadedHosts]++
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
			s.noteMissing(v)
		}
	})
}

// adopt makes r, which the caller holds, the routes that Envoy has accepted for v.
func (s *Stream) adopt(v *vhost, r *routes) {
	s.release(v.routes)
	v.routes = r
	if r != nil {
		r.proven, v.denied = true, false
	}
	if v.unresolved {
		v.unresolved = false
		s.unresolved--
		s.releaseInherited()
	}
}

// deny leaves v as it is, and answers a request that is waiting for it with "not found".
// A removal would not wake that.
func (s *Stream) deny(v *vhost) {
	if v.owed {
		v.owed, v.denied = false, true
		s.outbox.add(delivery{step: denyVHosts, name: v.name})
	}
	s.noteMissing(v)
}

// noteMissing adds v to the cached misses if Envoy remembers it and does not have it.
func (s *Stream) noteMissing(v *vhost) {
	if (v.asked || v.denied) && v.sent == 0 && !v.owed && !v.missing {
		v.missing = true
		s.misses(v.table, v.name)
	}
}
