package delta

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// clusterGrace is how long a cluster waits for the first routes that name it.
const clusterGrace = 30 * time.Second

// A cluster is shared by all the routes whose origins are equal.
type cluster struct {
	slot
	blank   bool           // it has no addresses, as DNS has never given any
	latest  render.Cluster // the form with the newest addresses
	located uint64         // when those were gathered: see [Entry.Located]
	waiters waiters        // for Envoy's next answer about it

	holds  int       // by routes
	needed time.Time // until when requests may use it that had routes which have gone
	rested time.Time
	timer  // in Stream.idle, while there are no holds
}

// routes are one version of a site, shared by all the vhosts that have it.
type routes struct {
	hash     render.Hash
	clusters []*cluster
	// linger is how long the clusters outlast the routes. Envoy acknowledges new routes
	// before its workers use them, and a request that has the old ones gets 503 if it
	// starts, or tries again, once their cluster is gone.
	linger  time.Duration
	holds   int  // by vhosts, acked or in flight
	leaving int  // of those, the ones that are being evicted
	proven  bool // Envoy has accepted them, for some host
}

// lastOfItsAddresses reports whether one vhost is all that keeps r's clusters, and their
// addresses with them.
func (r *routes) lastOfItsAddresses() bool {
	return r != nil && r.holds-r.leaving == 1 && !slices.ContainsFunc(r.clusters, func(c *cluster) bool { return c.blank })
}

func (s *Stream) receiveClusters(_ *Request, first bool, held holdings) {
	if !first {
		return
	}
	s.receiveInstance(held[render.InstanceCluster])
	s.outbox.add(delivery{step: sendClusters}) // Envoy starts on a response, even an empty one
	s.legacy = &routes{linger: render.MaxLinger, holds: 1}
	for _, name := range held.names() {
		if name == render.InstanceCluster {
			continue
		}
		c := s.holdCluster(name)
		s.inherit(nil, &c.slot, held[name])
		s.charge(nil, &c.slot, render.MinClusterCost) // until a host tells which it is
		s.legacy.clusters = append(s.legacy.clusters, c)
	}
	s.releaseInherited()
}

// releaseInherited lets go of the clusters that Envoy brought from an earlier stream,
// once it is known which of them its hosts use.
func (s *Stream) releaseInherited() {
	if s.began[render.HostType] && s.unresolved == 0 {
		s.release(s.legacy)
		s.legacy = nil
	}
}

func (s *Stream) cluster(name string) *cluster {
	c := s.clusters[name]
	if c == nil {
		c = &cluster{slot: slot{name: name}}
		s.clusters[name] = c
	}
	return c
}

func (s *Stream) holdCluster(name string) *cluster {
	c := s.cluster(name)
	c.holds++
	s.rouse(c)
	return c
}

// syncClusters sends those of an entry's clusters that Envoy lacks or has with other
// addresses, and reports whether it has accepted all of them in some form.
func (s *Stream) syncClusters(h *host, entry Entry) (usable bool) {
	usable = true
	for _, want := range entry.Site.Clusters {
		c := s.cluster(want.Name)
		s.rouse(c)
		if c.latest.Resource == nil {
			s.origins.add(c, want.Names)
		}
		if entry.Located >= c.located {
			c.latest, c.located = want, entry.Located
		}
		if reason := s.offerCluster(c, nil); reason != "" {
			h.problems = append(h.problems, problem{reason: reason}) // only its addresses are, and it keeps the old
		}
		if c.inFlight > 0 {
			c.waiters.add(h.packedHost)
		}
		usable = usable && c.acked != 0
		if c.holds == 0 {
			s.rest(c, timeutil.Later(c.needed, s.now.Add(clusterGrace)))
		}
	}
	return usable
}

// offerCluster sends c with its newest addresses, unless Envoy has that, or has rejected it
// for the reason that is returned. If it is sent, after is called with the answer, if set.
func (s *Stream) offerCluster(c *cluster, after func(accepted bool)) (reason string) {
	if len(c.latest.Names) > 0 {
		c.latest, c.located = s.Catalog.Locate(c.latest, c.located)
	}
	want := c.latest
	if want.Hash != c.sent && (c.sent == 0 || !want.Unresolved) {
		reason = s.rejected.reason(content{hash: want.Hash})
		if reason == "" {
			s.send(nil, &c.slot, delivery{step: sendClusters, body: want.Resource}, func(accepted bool) {
				s.wake(&c.waiters)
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

// hold returns a site's routes, which keep its clusters until they are released.
func (s *Stream) hold(site *render.Site) *routes {
	r := s.routes[site.Host.Hash]
	if r == nil {
		r = &routes{hash: site.Host.Hash, linger: site.Linger}
		for _, c := range site.Clusters {
			r.clusters = append(r.clusters, s.holdCluster(c.Name))
		}
		s.routes[r.hash] = r
	}
	r.holds++
	return r
}

// release undoes hold. With no routes it does nothing.
func (s *Stream) release(r *routes) {
	if r == nil {
		return
	}
	r.holds--
	if r.holds > 0 {
		return
	}
	delete(s.routes, r.hash)
	for _, c := range r.clusters {
		c.needed = timeutil.Later(c.needed, s.now.Add(r.linger))
		c.holds--
		if c.holds == 0 {
			s.rest(c, c.needed)
		}
	}
}

// rest makes c an idle cluster, which is to go at the given time.
func (s *Stream) rest(c *cluster, until time.Time) {
	s.rouse(c)
	s.idle.set(c, until)
	s.budget.lingering += c.cost
	c.rested, c.place = s.now, s.budget.lingerers.PushBack(c)
}

func (s *Stream) rouse(c *cluster) {
	if s.idle.remove(c) {
		s.budget.lingering -= c.cost
		s.budget.lingerers.Remove(c.place)
	}
}

func (s *Stream) dropIdleClusters() {
	for c, due := s.idle.first(); c != nil && !s.now.Before(due); c, due = s.idle.first() {
		if c.inFlight > 0 {
			s.rest(c, s.now.Add(clusterGrace))
		} else {
			s.dropCluster(c)
		}
	}
}

func (s *Stream) dropCluster(c *cluster) {
	s.rouse(c)
	s.charge(nil, &c.slot, 0)
	delete(s.clusters, c.name)
	s.origins.remove(c)
	// Even one that Envoy rejected: it keeps the good clusters of such a response.
	s.outbox.add(delivery{step: removeClusters, name: c.name})
}
