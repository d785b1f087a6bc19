package delta

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// The frame is what names are loaded into: the listeners, the miss table and the entry table.
type frame struct {
	s         *Stream
	listeners map[string]*listener
	prefetch  []string // see [render.Plan]
	inFlight  int      // of the listeners

	hasMissTable          bool // Envoy has it, or has been sent it
	missOpening, missOpen bool // it has been sent its first VHDS response, and has accepted that
	entryScoped           bool
	entryRouted           bool
	// open says that the frame is complete, or has been sent, and that Envoy has listed its stubs.
	open bool
}

type listener struct {
	sent version
	// active says that Envoy has accepted some version, which it keeps if it rejects the next.
	active    bool
	rejection string // why it has none
}

// receiveListeners leaves an Envoy that has them all unanswered: it has started already.
func (f *frame) receiveListeners(_ *Request, first bool, held holdings) {
	if !first {
		return
	}
	for _, name := range held.names() {
		if name == render.BridgeListener {
			f.s.bridge.held = true
		} else {
			f.listeners[name] = &listener{sent: parseVersion(held[name]), active: true}
		}
	}
	if https := f.listeners[render.HTTPSListener]; https == nil {
		f.prefetch = f.s.preload.plan()
	} else if plan := new(render.Plan); json.Unmarshal([]byte(https.sent.note), plan) == nil {
		f.prefetch = plan.Prefetch
		f.s.chains.inherit(plan.Chains)
	}
	f.sendListeners()
}

// sendListeners sends those that differ from what Envoy has. The plan goes in the version of the
// HTTPS listener, so that the next server renders the same filter chains, and drains none.
func (f *frame) sendListeners() {
	plan := render.Plan{Prefetch: f.prefetch, Chains: f.s.chains.plan()}
	wanted := render.Listeners(f.s.Settings, plan)
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		// Alone, so that a rejection is of one. HTTPS goes first, because Envoy starts
		// its workers once the listeners of its first response are warm.
		d := delivery{step: sendListeners, group: 1, name: name, body: wanted[name], alone: true}
		if name == render.HTTPSListener {
			note, _ := json.Marshal(plan) // which has only strings and booleans
			d.group, d.note = 0, string(note)
		}
		f.send(d)
	}
	for _, name := range slices.Sorted(maps.Keys(f.listeners)) {
		if wanted[name] == nil {
			delete(f.listeners, name)
			f.s.outbox.add(delivery{step: removeListeners, name: name})
		}
	}
}

func (f *frame) send(d delivery) {
	l := cmp.Or(f.listeners[d.name], new(listener))
	f.listeners[d.name] = l
	if l.sent == d.version() {
		return
	}
	l.sent = d.version()
	f.inFlight++
	d.done = func(v ack) {
		f.inFlight--
		switch {
		case v.accepted:
			l.active, l.rejection = true, ""
		case !l.active:
			l.rejection = v.reason
		case d.name == render.HTTPSListener:
			f.s.chains.abandon()
		}
	}
	f.s.outbox.add(d)
}

// rejection returns why Envoy has no HTTPS listener, as when its port is taken, or "".
func (f *frame) rejection() string {
	if l := f.listeners[render.HTTPSListener]; l != nil {
		return l.rejection
	}
	return ""
}

// sync opens the miss table, and then sends the entry table. The HTTPS listener starts on that, so
// no request can miss before there is a listener for it to call.
func (f *frame) sync() {
	s := f.s
	if f.open || !s.began[render.HostType] {
		return
	}
	if f.hasMissTable && !f.missOpening {
		f.missOpening = true
		d := opening(render.MissTable)
		d.done = func(ack) { f.missOpen = true }
		s.outbox.add(d)
	}
	if !s.began[render.ScopeType] || !f.missOpen && !f.entryScoped {
		return
	}
	if !f.entryScoped {
		s.outbox.add(delivery{step: sendScopes, name: render.EntryTable, body: render.Scope(render.EntryTable)})
	}
	if !f.entryRouted {
		s.outbox.add(delivery{step: sendTables, name: render.EntryTable, body: render.Entry})
	}
	f.open = true
	s.buckets.reopen()
	s.preload.start()
	s.unblock()
}
