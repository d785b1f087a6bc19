package ondemand

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/render"
)

// Envoy asks for a host once. If that is not found, or is removed, it answers 404 by itself
// from then on, and lists the name at every reconnect. Only a change to the table makes it
// forget: it then unsubscribes from all the table's names, and keeps the hosts that it has.

const (
	// A table forgets its litter after litterLife, or sooner if it has tableLitter names
	// or all together have [Limits.Missing]. Until then a Host that is asked for again and
	// again costs nothing.
	litterLife  = 5 * time.Second
	tableLitter = 64
)

// litter notes that Envoy remembers a name in table i for which it has no host.
func (s *Stream) litter(i int, name string) {
	t := &s.tables[i]
	if len(t.litter) == 0 {
		s.littered.set(t, s.now.Add(litterLife))
	}
	t.litter = append(t.litter, name)
	if s.missing++; len(t.litter) == tableLitter {
		s.littered.set(t, s.now)
	}
}

// sweep makes the tables forget whose litter is due.
func (s *Stream) sweep() {
	for range s.littered.Len() {
		t, _ := s.littered.first()
		if s.now.Before(t.due) && s.missing <= s.Limits.Missing {
			return
		}
		if !s.forget(t.index, len(t.litter) >= 2*tableLitter || s.missing > 2*s.Limits.Missing) {
			s.littered.set(t, s.now.Add(evictionPause))
		}
	}
}

// expect notes that a request is waiting for v.
func (t *table) expect(v *vhost) {
	if len(t.waiting) == cap(t.waiting) {
		t.waitedOn() // for its tidying
	}
	t.waiting = append(t.waiting, v)
}

func (t *table) waitedOn() bool {
	t.waiting = slices.DeleteFunc(t.waiting, func(v *vhost) bool { return !v.owed })
	return len(t.waiting) > 0
}

// forget makes Envoy ask again for any host of table i that it lacks, once this Flush has
// been sent. It reports false if it had better not: should the stream then break, a request
// that is waiting would not be listed on the next, and would time out. A flood leaves no
// moment without one, and has to be forced.
func (s *Stream) forget(i int, force bool) bool {
	t := &s.tables[i]
	switch {
	case t.forgot == s.flushes:
		return true
	case !t.open, !force && t.waitedOn():
		return false
	}
	t.forgot = s.flushes
	t.generation++
	s.outbox.add(t.delivery(renewTables))

	for _, name := range t.litter {
		switch h, v := s.findVHost(name); {
		case v == nil:
			s.outbox.add(delivery{step: evictVHosts, name: name})
		case v.missing && v.sent == 0 && !v.owed:
			s.withdraw(h, v)
		default:
			v.missing = false
		}
	}
	s.missing -= len(t.litter)
	t.litter = nil
	s.littered.remove(t)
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

func (t *table) delivery(step step) delivery {
	return delivery{step: step, name: render.TableName(t.index), body: render.Table(t.generation), mark: t.generation}
}
