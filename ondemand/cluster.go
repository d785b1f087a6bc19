package ondemand

import (
	"container/list"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/render"
)

// clusterLinger is how long a cluster stays once no routes name it. Envoy acknowledges
// new routes before its workers use them, and a request that has already been given
// the old ones gets 503 if their cluster is gone.
const clusterLinger = 30 * time.Second

// A cluster is shared by all the vhosts whose origins are equal.
type cluster struct {
	slot
	rejected rejection
	waiters  map[*host]struct{} // to sync when Envoy next answers for it

	holds  int           // by vhosts, acked or in flight
	idle   *list.Element // its place in Stream.idle, while there are no holds
	expiry time.Time
}

func (s *Stream) receiveClusters(_ *Request, first bool, held holdings) {
	if !first {
		return
	}
	s.outbox.add(delivery{step: sendClusters}) // Envoy starts on a response, even an empty one
	for _, name := range held.names() {
		c := s.cluster(name)
		s.inherit(&c.slot, held[name])
		if c.holds == 0 {
			s.rest(c)
		}
	}
}

// resolve notes that the clusters of an inherited vhost are known. With the last, the
// idle ones start their time afresh, as the routes just replaced may have used them.
func (s *Stream) resolve(v *vhost) {
	v.unresolved = false
	if s.unresolved--; s.unresolved == 0 {
		for e := s.idle.Front(); e != nil; e = e.Next() {
			e.Value.(*cluster).expiry = s.now.Add(clusterLinger)
		}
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

// syncClusters sends those of a site's clusters that Envoy lacks or has with other
// addresses, and reports whether it has accepted all of them in some form.
func (s *Stream) syncClusters(h *host, wanted []render.Cluster) (clusters []*cluster, usable bool) {
	clusters, usable = make([]*cluster, len(wanted)), true
	for i, want := range wanted {
		c := s.cluster(want.Name)
		clusters[i] = c
		switch {
		case want.Hash == c.sent, want.Unresolved && c.sent != 0:
		case want.Hash == c.rejected.hash:
			h.problem = c.rejected.reason
		default:
			s.outbox.add(c.track(delivery{step: sendClusters, body: want.Resource}, &c.rejected, func(bool) { s.wakeWaiters(c) }))
		}
		if c.inFlight > 0 {
			if c.waiters == nil {
				c.waiters = make(map[*host]struct{})
			}
			c.waiters[h] = struct{}{}
			h.blocked = true
		}
		usable = usable && c.acked != 0
		if c.holds == 0 {
			s.rest(c)
		}
	}
	return clusters, usable
}

func (s *Stream) wakeWaiters(c *cluster) {
	var hosts []*host
	for h := range c.waiters {
		if s.hosts[h.name] == h {
			hosts = append(hosts, h)
		}
	}
	c.waiters = nil
	slices.SortFunc(hosts, func(a, b *host) int { return strings.Compare(a.name.String(), b.name.String()) })
	for _, h := range hosts {
		s.queue.add(h)
	}
}

func (s *Stream) hold(clusters []*cluster) {
	for _, c := range clusters {
		c.holds++
		s.rouse(c)
	}
}

func (s *Stream) release(clusters []*cluster) {
	for _, c := range clusters {
		if c.holds--; c.holds == 0 {
			s.rest(c)
		}
	}
}

// rest starts c's time as an idle cluster, afresh if it was one already.
func (s *Stream) rest(c *cluster) {
	s.rouse(c)
	c.idle, c.expiry = s.idle.PushBack(c), s.now.Add(clusterLinger)
}

func (s *Stream) rouse(c *cluster) {
	if c.idle != nil {
		s.idle.Remove(c.idle)
		c.idle = nil
	}
}

// oldestIdle returns the cluster that is next to go. After a reconnect there is none
// until it is known which clusters the hosts that Envoy brought with it use.
func (s *Stream) oldestIdle() *cluster {
	if front := s.idle.Front(); front != nil && s.began[render.HostType] && s.unresolved == 0 {
		return front.Value.(*cluster)
	}
	return nil
}

func (s *Stream) dropIdleClusters() {
	for c := s.oldestIdle(); c != nil && !s.now.Before(c.expiry); c = s.oldestIdle() {
		if c.inFlight > 0 {
			s.rest(c)
			continue
		}
		s.rouse(c)
		delete(s.clusters, c.name)
		// Even one that Envoy rejected: it keeps the good clusters of such a response.
		s.outbox.add(delivery{step: removeClusters, name: c.name})
	}
}
