package delta

import (
	"maps"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// A bridge takes over an Envoy that the last release has configured. See [render.BridgeListener].
type bridge struct {
	s *Stream
	// tables are the former route tables that Envoy still uses, each with the virtual hosts that it listed.
	tables map[string][]string
	asks   []string // the virtual hosts that requests are waiting for there

	held       bool // Envoy has the listener and the cluster, or has been sent them
	offered    bool // this stream has sent them
	listening  bool
	switching  bool // the tables have been sent their [render.BridgeHost]
	unanswered int  // how many of them Envoy has yet to answer for
}

// inherit takes in a virtual host that Envoy has listed, and that is no part of the directory.
func (b *bridge) inherit(table, name string) {
	if _, ok := b.tables[table]; ok {
		b.tables[table] = append(b.tables[table], name)
	} else {
		b.s.outbox.add(delivery{step: removeMisses, name: name})
	}
}

func (b *bridge) ask(name string) {
	if len(b.asks) < b.s.Limits.Names {
		b.asks = append(b.asks, name)
	}
}

// drained notes that Envoy no longer uses a route table.
func (b *bridge) drained(table string) {
	if _, ok := b.tables[table]; ok {
		delete(b.tables, table)
		b.s.outbox.add(delivery{step: removeMisses, name: table + "/*"})
	}
}

// pending reports whether some connections may still be served by the former tables' copies of sites.
func (b *bridge) pending() bool { return len(b.tables) > 0 && (!b.switching || b.unanswered > 0) }

// sync takes the next step: the listener, then the tables, and in the end the listener's removal.
func (b *bridge) sync() {
	s := b.s
	switch {
	case !s.frame.open:
		return
	case len(b.tables) == 0 && b.held:
		b.held = false
		s.outbox.add(delivery{step: removeListeners, name: render.BridgeListener})
		s.outbox.add(delivery{step: removeClusters, name: render.BridgeCluster})
	case len(b.tables) > 0 && !b.offered:
		b.held, b.offered = true, true
		listener, cluster := render.Bridge(s.Settings)
		s.outbox.add(delivery{step: sendClusters, name: render.BridgeCluster, body: cluster})
		s.outbox.add(delivery{step: sendListeners, name: render.BridgeListener, body: listener, alone: true, done: func(v ack) { b.listening = v.accepted }})
	case b.listening && !b.switching:
		b.switchTables()
	}
	if !b.pending() { // "not found" wakes a request, which then finds the table's one virtual host
		for _, name := range b.asks {
			s.outbox.add(delivery{step: answerMisses, name: name})
			s.misses.remember(name, nil)
		}
		b.asks = nil
	}
}

func (b *bridge) switchTables() {
	b.switching = true
	for i, table := range slices.Sorted(maps.Keys(b.tables)) {
		b.unanswered++
		b.s.outbox.add(delivery{step: switchTables, group: i, name: table + "/*", body: render.BridgeHost, done: func(ack) { b.unanswered-- }})
		for _, name := range b.tables[table] {
			b.s.outbox.add(delivery{step: switchTables, group: i, name: name})
		}
		b.tables[table] = nil
	}
}
