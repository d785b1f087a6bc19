package delta

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// Envoy asks for a host once. If that is not found, or is removed, it answers 404 by itself
// from then on, and lists the name at every reconnect. Only a change to the table makes it
// forget: it then unsubscribes from all the table's names, and keeps the hosts that it has.

const (
	// A table forgets its cached misses after missesLife, or sooner if it has tableMisses names
	// or all together have [Limits.Missing]. Until then a Host that is asked for again and
	// again costs nothing.
	missesLife  = 5 * time.Second
	tableMisses = 64
)

// A missCache mirrors the names that Envoy has cached as "not found" in one route table.
// Most tables never need one.
type missCache struct {
	table      int
	generation int64    // see [render.Table]
	forgot     int      // the number of the last Flush to make it
	waiting    []*vhost // includes those that a request is waiting for
	misses     []string // see [Stream.misses]
	timer               // in Stream.expiring
}

func (s *Stream) missCache(i int) *missCache {
	if s.missCaches[i] == nil {
		s.missCaches[i] = &missCache{table: i}
	}
	return s.missCaches[i]
}

func (s *Stream) generation(i int) int64 {
	if m := s.missCaches[i]; m != nil {
		return m.generation
	}
	return 0
}

// misses notes that Envoy remembers a name in table i for which it has no host.
func (s *Stream) misses(i int, name string) {
	m := s.missCache(i)
	if len(m.misses) == 0 {
		s.expiring.set(m, s.now.Add(missesLife))
	}
	m.misses = append(m.misses, name)
	s.missing++
	if len(m.misses) == tableMisses {
		s.expiring.set(m, s.now)
	}
}

// sweep makes the tables forget whose cached misses are due.
func (s *Stream) sweep() {
	for range s.expiring.Len() {
		m, due := s.expiring.first()
		if s.now.Before(due) && s.missing <= s.Limits.Missing {
			return
		}
		if !s.forget(m.table, len(m.misses) >= 2*tableMisses || s.missing > 2*s.Limits.Missing) {
			s.expiring.set(m, s.now.Add(evictionPause))
		}
	}
}

// expect notes that a request is waiting for v.
func (m *missCache) expect(v *vhost) {
	if len(m.waiting) == cap(m.waiting) {
		m.waitedOn() // for its tidying
	}
	m.waiting = append(m.waiting, v)
}

func (m *missCache) waitedOn() bool {
	m.waiting = slices.DeleteFunc(m.waiting, func(v *vhost) bool { return !v.owed })
	return len(m.waiting) > 0
}

// forget makes Envoy ask again for any host of table i that it lacks, once this Flush has
// been sent. It reports false if it had better not: should the stream then break, a request
// that is waiting would not be listed on the next, and would time out. A flood leaves no
// moment without one, and has to be forced.
func (s *Stream) forget(i int, force bool) bool {
	m := s.missCache(i)
	switch {
	case m.forgot == s.flushes:
		return true
	case !s.tables[i].open, !force && m.waitedOn():
		return false
	}
	m.forgot = s.flushes
	m.generation++
	s.outbox.add(s.tableDelivery(i, renewTables))

	for _, name := range m.misses {
		switch h, v := s.findVHost(name); {
		case v == nil:
			s.outbox.add(delivery{step: evictVHosts, name: name})
		case v.missing && v.sent == 0 && !v.owed:
			s.withdraw(h, v)
		default:
			v.missing = false
		}
	}
	s.missing -= len(m.misses)
	m.misses = nil
	s.expiring.remove(m)
	return true
}

// withdraw removes v, which Envoy has not asked for or has been made to forget.
func (s *Stream) withdraw(h *host, v *vhost) {
	v.asked, v.denied, v.missing, v.withdrawn = false, false, false, true
	r := v.routes
	if r != nil {
		r.leaving++
	}
	s.deliver(h, &v.slot, delivery{step: evictVHosts}, func(bool) {
		if r != nil {
			r.leaving--
		}
		s.adopt(v, nil)
	})
}

func (s *Stream) tableDelivery(i int, step step) delivery {
	generation := s.generation(i)
	return delivery{step: step, name: render.TableName(i), body: render.Table(generation), mark: generation}
}
