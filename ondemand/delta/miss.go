package delta

import (
	"slices"
	"strings"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// missLife is how long Envoy remembers an answered miss, unless it has [Limits.Missing] of them.
// Until then a Host that is asked for again and again costs nothing.
const missLife = 5 * time.Second

// misses are the requests that wait for a stub. See [render.MissTable].
//
// Envoy asks for a name once. From then on it answers by itself, and lists the name at every
// reconnect. Only a new round of the table makes it forget.
type misses struct {
	s        *Stream
	round    int64
	waiting  []*ask // includes those that have not been answered, oldest first
	answered []answered
	since    time.Time // when the first of those was
}

// An ask is Envoy's subscription to a [render.MissName].
type ask struct {
	name     string
	host     *host
	answered bool
}

func (a *ask) waiting() bool { return !a.answered }

// answered is a name that Envoy remembers. If it was not found, its host is followed meanwhile,
// so that the stub is sent if it appears.
type answered struct {
	name   string
	denied *host
}

// A verdict is the answer to a miss.
type verdict int

const (
	found verdict = iota
	notFound
	givenUp
)

// foundPrefix starts the version of the answer to a miss whose stub has been sent.
const foundPrefix = "found-"

// Found reports whether a resource answers a miss whose stub has been sent.
func Found(r *discoveryv3.Resource) bool { return strings.HasPrefix(r.GetVersion(), foundPrefix) }

// receiveTable takes a subscription to the table, and the version of it that Envoy holds, if any.
func (m *misses) receiveTable(held string) {
	v := parseVersion(held)
	m.round = max(m.round, v.mark)
	if d := m.table(sendTables); d.body.Hash != v.hash {
		m.s.outbox.add(d)
	}
}

func (m *misses) table(step step) delivery {
	return delivery{step: step, name: render.MissTable, body: render.Misses(m.round), mark: m.round}
}

// receive takes a subscription. One that an earlier stream has answered is answered again, since a
// request can be parked just as its answer arrives, and only another response wakes it.
func (m *misses) receive(resource string, wasAnswered bool) {
	s := m.s
	name, ok := render.ParseMiss(resource)
	if !ok {
		m.reply(resource, notFound, nil)
		return
	}
	h := s.host(name)
	switch {
	case h == nil:
		m.reply(resource, givenUp, nil)
		return
	case !wasAnswered:
		s.evictor.demand(h, false)
	}
	if !slices.ContainsFunc(h.asks, func(a *ask) bool { return a.name == resource }) {
		a := &ask{name: resource, host: h}
		h.asks, m.waiting = append(h.asks, a), append(m.waiting, a)
	}
	s.enqueue(h.packedHost)
}

// answer wakes the requests that wait for h.
func (m *misses) answer(h *host, v verdict) {
	for _, a := range h.asks {
		a.answered = true
		m.reply(a.name, v, h)
	}
	h.asks = nil
}

func (m *misses) reply(name string, v verdict, h *host) {
	s := m.s
	switch v {
	case found:
		s.tally[LoadedHosts]++
		s.outbox.add(delivery{step: answerMisses, name: name})
		m.remember(name, nil)
	case notFound:
		s.tally[UnknownHosts]++
		s.outbox.add(delivery{step: denyMisses, name: name})
		m.remember(name, h)
	case givenUp:
		s.tally[ShedRequests]++
		s.outbox.add(delivery{step: denyMisses, name: name, body: render.GiveUp})
		m.remember(name, nil)
	}
}

func (m *misses) remember(name string, denied *host) {
	if len(m.answered) == 0 {
		m.since = m.s.now
	}
	if denied != nil {
		denied.denials++
	}
	m.answered = append(m.answered, answered{name, denied})
}

// shed gives up on the oldest misses if there are too many. Otherwise a miss has no deadline: its
// request has one, and Envoy frees what it keeps for the request only on an answer.
func (m *misses) shed() {
	for over := excess(&m.waiting, m.s.Limits.Waiting); len(m.waiting) > 0; over-- {
		if oldest := m.waiting[0]; oldest.waiting() {
			if over <= 0 {
				break
			}
			m.answer(oldest.host, givenUp)
			m.s.prune(oldest.host)
		}
		shift(&m.waiting)
	}
}

// due returns when Envoy is next to forget, or zero.
func (m *misses) due() time.Time {
	switch {
	case len(m.answered) == 0 || !m.s.frame.open:
		return time.Time{}
	case len(m.answered) >= m.s.Limits.Missing:
		return m.since
	}
	return m.since.Add(missLife)
}

// forget starts a new round if one is due. A request that is still waiting asks again by itself
// if the stream breaks, though Envoy no longer lists its name.
func (m *misses) forget() {
	s := m.s
	if due := m.due(); due.IsZero() || s.now.Before(due) {
		return
	}
	forgotten := m.answered
	m.answered = nil
	m.round++
	d := m.table(renewMisses)
	d.done = func(ack) {
		for _, a := range forgotten {
			if a.denied != nil {
				a.denied.denials--
				s.prune(a.denied)
			}
		}
	}
	s.outbox.add(d)
	for _, a := range forgotten {
		s.outbox.add(delivery{step: removeMisses, name: a.name})
	}
}
