package delta

import (
	"cmp"
	"maps"
	"slices"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
)

// tables are the route tables of sites. Envoy has each once, however many stubs name it.
type tables struct {
	s          *Stream
	byName     map[string]*table
	due        []*table // to be synced, oldest first
	unheld     []*table // perhaps to be dropped
	unresolved int
	turns      turns
}

// A table is one site's route table, and its scope.
type table struct {
	slot
	scoped bool
	holds  int // by hosts
	// clusters are those of the version that Envoy has accepted, unless that is unresolved: sent by
	// another stream, and not yet recognised or replaced.
	clusters   *clusterSet
	unresolved bool
	// position and generation are those of the site that it was last sent for, by any stream.
	position   model.Position
	generation int64

	due     bool
	waiters waiters // for it to serve

	// What the last sync found.
	synced   int  // the number of its Flush
	current  bool // Envoy has been sent the best version that there is
	raw      bool // which has Envoy fields
	blocked  bool // there is more to do, once something else has happened
	problems []problem
}

// serves reports whether a stub that names t may be sent. It follows at once, as Envoy takes responses
// in order, unless it replaces one that works or Envoy may well reject t.
func (t *table) serves(replacing bool) bool {
	return t.current && (!replacing && !t.raw || t.inFlight == 0 && !t.blocked)
}

func (ts *tables) named(name string) *table {
	t := ts.byName[name]
	if t == nil {
		t = &table{slot: slot{name: name}}
		ts.byName[name], ts.unheld = t, append(ts.unheld, t)
		ts.s.Catalog.WatchTable(name)
	}
	return t
}

// hold returns a table, which is kept until it is released.
func (ts *tables) hold(name string) *table {
	t := ts.named(name)
	t.holds++
	return t
}

// release undoes hold. With no table it does nothing.
func (ts *tables) release(t *table) {
	if t == nil {
		return
	}
	t.holds--
	if t.holds == 0 {
		ts.unheld = append(ts.unheld, t)
	}
}

// inherit takes in a table that Envoy has from an earlier stream.
func (ts *tables) inherit(name, version string) {
	t := ts.named(name)
	v := ts.s.inherit(nil, &t.slot, version)
	t.position, t.generation = v.position, v.mark
	ts.s.charge(nil, &t.slot, render.MinTableCost) // until it is known which version it is
	if !t.unresolved {
		t.unresolved, t.blocked = true, true
		ts.unresolved++
	}
}

// enqueue notes that something has happened that t, or a host that waits for it, may have been waiting for.
func (ts *tables) enqueue(t *table) {
	if !t.due {
		t.due, ts.due = true, append(ts.due, t)
	}
	ts.s.wake(&t.waiters)
}

// unblock enqueues the tables that have more to do.
func (ts *tables) unblock() {
	for _, name := range slices.Sorted(maps.Keys(ts.byName)) {
		if t := ts.byName[name]; t.blocked {
			ts.enqueue(t)
		}
	}
}

// syncNext syncs the table that has been due longest.
func (ts *tables) syncNext() {
	if t := shift(&ts.due); t.due && ts.byName[t.name] == t {
		ts.sync(t)
	}
}

// sync sends whatever brings t and its clusters up to date.
func (ts *tables) sync(t *table) {
	s := ts.s
	t.due, t.synced, t.current, t.blocked = false, s.flushes, false, true
	routes, hopeless := ts.choose(t)
	switch {
	case hopeless:
		t.current, t.blocked = true, false
		return
	case routes.Site == nil:
		return
	case routes.Generation < t.generation && routes.Oldest.Before(t.position): // as a restore lowers only the first
		t.current = true // what Envoy has is newer, and is on its way to the catalog
		return
	}

	want := routes.Site.Table
	if want.Hash != t.sent && ts.isLarge(routes.Site) {
		if !ts.turns.ask(t) {
			return
		}
		defer ts.takeTurn(len(s.outbox.pending))
	}
	progress := s.clusters.offer(t, routes)
	switch {
	case want.Hash == t.sent && t.unresolved && t.inFlight == 0:
		ts.adopt(t, s.clusters.hold(routes.Site))
		s.charge(nil, &t.slot, want.Cost)
	case want.Hash == t.sent:
	case progress == clustersAccepted, progress == clustersSent && t.sent == 0:
		ts.send(t, routes)
	default:
		return
	}
	t.current, t.raw, t.blocked = true, routes.Site.Raw, s.clusters.awaitedBy(routes.Site)
	if routes.Untried && progress == clustersAccepted && t.acked == want.Hash {
		s.rejections.report(routes.From, "")
	}
}

// choose returns the first that Envoy has not rejected of t's routes, the last good version of its site,
// and routes that answer 503. It blames the others. If Envoy has rejected all, it keeps whatever it has.
func (ts *tables) choose(t *table) (routes Routes, hopeless bool) {
	s := ts.s
	t.problems = nil
	routes = s.Catalog.Routes(t.name)
	for routes.Site != nil {
		reason := cmp.Or(s.rejections.reason(content{hash: routes.Site.Table.Hash}), s.clusters.rejection(routes.Site))
		if reason == "" {
			break
		}
		t.problems = append(t.problems, s.rejections.blame(problem{reason: reason, culprit: routes.From}))
		switch {
		case routes.Site == render.Unavailable:
			return Routes{}, true
		case len(t.problems) == 1:
			routes = s.Catalog.Fallback(t.name)
		default:
			routes.Site, routes.From, routes.Untried = render.Unavailable, model.Version{}, false
		}
	}
	for i := range t.problems {
		t.problems[i].covered = routes.Site != render.Unavailable
	}
	return routes, false
}

// send has the table go alone, as Envoy may drop the good ones of a response that it rejects.
func (ts *tables) send(t *table, routes Routes) {
	s := ts.s
	if !t.scoped {
		t.scoped = true
		s.outbox.add(delivery{step: sendScopes, name: t.name, body: render.Scope(t.name)})
	}
	clusters := s.clusters.hold(routes.Site)
	t.position, t.generation = routes.Position, routes.Generation
	d := delivery{step: sendTables, body: routes.Site.Table, position: t.position, mark: t.generation, alone: true}
	s.send(nil, &t.slot, d, func(accepted bool) {
		if accepted {
			ts.adopt(t, clusters)
		} else {
			s.clusters.release(clusters)
		}
		t.blocked = true
		ts.enqueue(t)
		ts.unheld = append(ts.unheld, t)
	})
}

// adopt makes clusters, which the caller holds, those of the version of t that Envoy has.
func (ts *tables) adopt(t *table, clusters *clusterSet) {
	ts.s.clusters.release(t.clusters)
	t.clusters = clusters
	if t.unresolved {
		t.unresolved = false
		ts.unresolved--
	}
}

// dropUnheld removes the tables that no stub names. A request keeps the route that it has, so they need no grace.
func (ts *tables) dropUnheld() {
	if !ts.s.frame.open || !ts.s.listing.admitted {
		return // it is not known yet which tables Envoy's stubs name
	}
	for _, t := range ts.unheld {
		if t.holds > 0 || t.inFlight > 0 || ts.byName[t.name] != t {
			continue
		}
		if t.scoped {
			ts.s.outbox.add(delivery{step: removeScopes, name: t.name})
		}
		ts.adopt(t, nil)
		ts.s.charge(nil, &t.slot, 0)
		delete(ts.byName, t.name)
		ts.s.Catalog.UnwatchTable(t.name)
		t.due, t.blocked = false, false
	}
	ts.unheld = nil
}
