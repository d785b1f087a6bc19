package delta

import (
	"cmp"
	"container/list"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const (
	// clusterGrace is how long a cluster waits for the first route table that names it.
	clusterGrace = 30 * time.Second
	// clusterBatch is the cost of the new clusters that Envoy is given at once for one site. A larger
	// cluster goes alone. Envoy spends about 2 ms on each TLS context that has the system's roots, and
	// meanwhile loads no name, so a site with 32 of them would hold up other tenants' first visitors.
	clusterBatch = 512 << 10
)

// clusters are those of the origins, and the annexes, which are route tables that are kept in the same way.
type clusters struct {
	s       *Stream
	byName  map[string]*cluster
	origins origins
	// The idle ones are those that no route table names.
	idle     timerHeap[*cluster] // by when they go
	idlers   list.List           // oldest first, but for the meters
	meters   list.List           // the idle annexes of rate limits, whose buckets would start full again
	idleCost int64
	// inherited holds every cluster that Envoy listed, until it is known which of them its tables use.
	inherited *clusterSet
}

// A cluster is shared by all the sites whose origins are equal.
type cluster struct {
	slot
	scoped  bool           // it is an annex whose scope Envoy has
	blank   bool           // it has no addresses, as DNS has never given any
	latest  render.Cluster // the form with the newest addresses
	located uint64         // when those were gathered: see [Routes.Located]
	waiters []*table       // for Envoy's next answer about it

	holds  int       // by cluster sets
	needed time.Time // until when requests may use it that had routes which have gone
	rested time.Time
	timer  // in clusters.idle, while there are no holds
}

// A clusterSet has the clusters of one version of a route table.
type clusterSet struct {
	members []*cluster
	// linger is how long they outlast the table. Envoy acknowledges a new table before its workers
	// use it, and a request that has the old one gets 503 if it starts, or tries again, once
	// its cluster is gone.
	linger time.Duration
}

// hasAddresses reports whether DNS has answered for all of the set.
func (set *clusterSet) hasAddresses() bool {
	return set != nil && !slices.ContainsFunc(set.members, func(c *cluster) bool { return c.blank })
}

func (cs *clusters) named(name string) *cluster {
	c := cs.byName[name]
	if c == nil {
		c = &cluster{slot: slot{name: name}}
		cs.byName[name] = c
	}
	return c
}

// inherit takes in a cluster that Envoy has from an earlier stream.
func (cs *clusters) inherit(name, version string) {
	c := cs.listed(name)
	cs.s.inherit(nil, &c.slot, version)
	cs.s.charge(nil, &c.slot, render.MinClusterCost) // until a site tells which it is
}

// listed returns a cluster that Envoy has listed, or whose scope it has.
func (cs *clusters) listed(name string) *cluster {
	if cs.inherited == nil {
		cs.inherited = &clusterSet{linger: render.MaxLinger}
	}
	c := cs.named(name)
	cs.add(cs.inherited, c)
	return c
}

// hold returns a site's clusters, which are kept until the set is released.
func (cs *clusters) hold(site *render.Site) *clusterSet {
	set := &clusterSet{linger: site.Linger}
	for _, c := range site.Clusters {
		cs.add(set, cs.named(c.Name))
	}
	return set
}

func (cs *clusters) add(set *clusterSet, c *cluster) {
	set.members = append(set.members, c)
	c.holds++
	cs.rouse(c)
}

// release undoes hold. With no set it does nothing.
func (cs *clusters) release(set *clusterSet) {
	if set == nil {
		return
	}
	for _, c := range set.members {
		c.needed = timeutil.Later(c.needed, cs.s.now.Add(max(set.linger, c.latest.Linger)))
		c.holds--
		if c.holds == 0 {
			cs.rest(c, c.needed)
		}
	}
}

// A clusterProgress says how far Envoy has got with all of a site's clusters.
type clusterProgress int

const (
	clustersUnsent clusterProgress = iota // some wait for a later batch
	clustersSent
	clustersAccepted // in some form
)

// offer sends a batch of those of a site's clusters that Envoy lacks, and any that it has with
// other addresses. The table is enqueued when Envoy answers.
func (cs *clusters) offer(t *table, routes Routes) clusterProgress {
	progress, batch := clustersAccepted, int64(0)
	for _, want := range routes.Site.Clusters {
		if c := cs.byName[want.Name]; c == nil || c.acked == 0 {
			if batch > 0 && batch+want.Cost > clusterBatch && (c == nil || c.inFlight == 0) {
				return clustersUnsent
			}
			progress, batch = clustersSent, batch+want.Cost
		}
		c := cs.named(want.Name)
		cs.rouse(c)
		if c.latest.Resource == nil {
			cs.origins.add(c, want.Names)
		}
		if routes.Located >= c.located {
			c.latest, c.located = want.In(cs.s.Settings.Region), routes.Located
		}
		if reason := cs.send(c, nil); reason != "" {
			t.problems = append(t.problems, problem{reason: reason}) // only its addresses are, and it keeps the old
		}
		if c.inFlight > 0 && !slices.Contains(c.waiters, t) {
			c.waiters = append(c.waiters, t)
		}
		if c.holds == 0 {
			cs.rest(c, timeutil.Later(c.needed, cs.s.now.Add(clusterGrace)))
		}
	}
	return progress
}

// awaitedBy reports whether Envoy has yet to answer for any of a site's clusters, which have all been offered.
func (cs *clusters) awaitedBy(site *render.Site) bool {
	return slices.ContainsFunc(site.Clusters, func(c render.Cluster) bool { return cs.byName[c.Name].inFlight > 0 })
}

// rejection returns why Envoy will not take one of a site's clusters in any form, or "".
func (cs *clusters) rejection(site *render.Site) string {
	for _, want := range site.Clusters {
		c := cs.byName[want.Name]
		if c != nil && c.acked != 0 {
			continue
		}
		if c != nil && c.latest.Resource != nil {
			want = c.latest // which is what was sent
		}
		if reason := cs.s.rejections.reason(content{hash: want.Hash}); reason != "" {
			return reason
		}
	}
	return ""
}

// send sends c with its newest addresses, unless Envoy has that, or has rejected it for the
// reason that is returned. If it is sent, after is called with the answer, if set.
func (cs *clusters) send(c *cluster, after func(accepted bool)) (reason string) {
	s := cs.s
	if len(c.latest.Names) > 0 {
		c.latest, c.located = s.Catalog.Locate(c.latest, c.located)
	}
	want := c.latest
	if want.Hash != c.sent && (c.sent == 0 || !want.Unresolved) {
		reason = s.rejections.reason(content{hash: want.Hash})
		if reason == "" {
			s.send(nil, &c.slot, cs.delivery(c), func(accepted bool) {
				for _, t := range c.waiters {
					s.tables.enqueue(t)
				}
				c.waiters = nil
				if after != nil {
					after(accepted)
				}
			})
		}
	}
	s.charge(nil, &c.slot, want.Cost)
	c.blank = want.Unresolved && c.sent == want.Hash
	return reason
}

// delivery returns that of c's latest form. For an annex, it first sends the scope.
func (cs *clusters) delivery(c *cluster) delivery {
	if !render.IsAnnex(c.name) {
		return delivery{step: sendClusters, body: c.latest.Resource}
	}
	if !c.scoped {
		c.scoped = true
		cs.s.outbox.add(delivery{step: sendScopes, name: c.name, body: render.Scope(c.name)})
	}
	return delivery{step: sendTables, body: c.latest.Resource, alone: true}
}

// rest makes c an idle cluster, which is to go at the given time.
func (cs *clusters) rest(c *cluster, until time.Time) {
	cs.rouse(c)
	cs.idle.set(c, until)
	cs.idleCost += c.cost
	queue := &cs.idlers
	if c.latest.Linger > 0 {
		queue = &cs.meters
	}
	c.rested, c.place = cs.s.now, queue.PushBack(c)
}

// spare returns the idle cluster that is first to make way. There must be one.
func (cs *clusters) spare() *cluster {
	return cmp.Or(cs.idlers.Front(), cs.meters.Front()).Value.(*cluster)
}

func (cs *clusters) rouse(c *cluster) {
	if cs.idle.remove(c) {
		cs.idleCost -= c.cost
		cs.idlers.Remove(c.place)
		cs.meters.Remove(c.place) // a list leaves another's element alone
	}
}

// due returns when the next idle cluster is to go, or zero.
func (cs *clusters) due() time.Time {
	_, due := cs.idle.first()
	return due
}

func (cs *clusters) dropIdle() {
	s := cs.s
	if s.frame.open && s.tables.unresolved == 0 && !s.bridge.pending() {
		cs.release(cs.inherited)
		cs.inherited = nil
	}
	for c, due := cs.idle.first(); c != nil && !s.now.Before(due); c, due = cs.idle.first() {
		if c.inFlight > 0 {
			cs.rest(c, s.now.Add(clusterGrace))
		} else {
			cs.drop(c)
		}
	}
}

func (cs *clusters) drop(c *cluster) {
	cs.rouse(c)
	cs.s.charge(nil, &c.slot, 0)
	delete(cs.byName, c.name)
	cs.origins.remove(c)
	removal := delivery{step: removeClusters, name: c.name} // even of one that Envoy rejected: it keeps the good clusters of such a response
	if render.IsAnnex(c.name) {
		removal.step = removeScopes
	}
	cs.s.outbox.add(removal)
}
