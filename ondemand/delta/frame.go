package delta

import (
	"maps"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// The listeners and tables are the frame that hosts are loaded into. They follow from
// Envoy's settings alone, so they are sent when asked for, and change only to make a table forget.

// A table is one route table of the HTTPS listener.
type table struct {
	exists    bool // Envoy has it, or has been sent it
	open      bool // it has been sent its first VHDS response, and can take hosts
	confirmed bool // Envoy has accepted that
}

// receiveListeners leaves an Envoy that has them all unanswered: it has started already.
func (s *Stream) receiveListeners(_ *Request, first bool, held holdings) {
	if !first {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(s.Listeners)) {
		if held[name] != "" {
			s.listening[name] = ack{accepted: true} // it keeps this one if it rejects the next
		}
		if held.has(name, s.Listeners[name]) {
			continue
		}
		// Alone, so that a rejection is of one. HTTPS goes first, because Envoy starts
		// its workers once the listeners of its first response are warm.
		d := delivery{step: sendListeners, name: name, body: s.Listeners[name], alone: true}
		if name != render.HTTPSListener {
			d.group = 1
		}
		d.done = func(v ack) {
			if held[name] == "" {
				s.listening[name] = v
			}
		}
		s.outbox.add(d)
	}
	for _, name := range held.names() {
		if s.Listeners[name] == nil {
			s.outbox.add(delivery{step: sendListeners, name: name})
		}
	}
}

func (s *Stream) receiveTables(req *Request, _ bool, held holdings) {
	for _, name := range req.GetResourceNamesSubscribe() {
		if name == render.HealthTable {
			s.receiveHealth(held)
			continue
		}
		i, ok := s.Settings.ParseTable(name)
		if !ok {
			s.outbox.add(delivery{step: sendTables, name: name})
			continue
		}
		t := &s.tables[i]
		t.exists, t.open, t.confirmed = true, false, false
		if mark := parseVersion(held[name]).mark; mark > s.generation(i) {
			s.missCache(i).generation = mark
		}
		if d := s.tableDelivery(i, sendTables); !held.has(name, d.body) {
			s.outbox.add(d)
		}
	}
	s.openTables()
}

// openTables gives each new table its first VHDS response, without which its listener
// never starts. Envoy asks once for all tables, and hands a response only to those
// that it names, so an empty one will not do: each is told to remove a host that
// cannot exist. Every stream does this, as the last may have ended too early to.
func (s *Stream) openTables() {
	if !s.began[render.HostType] {
		return
	}
	for i := range s.tables {
		if t := &s.tables[i]; t.exists && !t.open {
			t.open = true
			s.outbox.add(delivery{step: removeVHosts, name: render.TableName(i) + "/-", done: func(v ack) { t.confirmed = v.accepted }})
		}
	}
	s.Invalidate(s.Settings.Required...) // Envoy asks for these before there is a table to push them to
}
