package delta

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const (
	// maxWildcards is how many shared wildcards get a chain. Names beneath others are served by the lazy one.
	maxWildcards = 32
	// Envoy reads every filter chain again to change one, and meanwhile loads no name. So a change that
	// a wait depends on follows the last by urgentPause, and any other by chainPause for each chain and ten more.
	urgentPause = 250 * time.Millisecond
	chainPause  = 100 * time.Millisecond
)

// chains are the filter chains of shared wildcards and promoted names. See [render.Chain].
type chains struct {
	s      *Stream
	byName map[hostname.Name]*chain

	keys    *render.Resource // for session tickets, or nil while they are not known
	tickets slot             // the secret that has them

	changed, urgent bool      // the listeners are out of date, and a wait may depend on that
	sent            time.Time // when they last were
	abandoned       bool      // Envoy has rejected a listener for their sake

	// The listeners are numbered from 1 as they are sent. The first of a stream, and those that it inherits, are 0.
	sends      int
	lastUrgent int // the last that a wait may depend on
	stuckUntil int // those before this one wait for a secret that will not come
	unstarted  int // the first that Envoy is not known to have started on
}

type chain struct {
	render.Chain
	host   *host
	listed bool // in the listeners
	sentIn int  // the number of the first listeners that had it, once it is listed
	// until is zero unless it is retired. It then gets no new TCP connections, and goes once the old have ended.
	until     time.Time
	gap       time.Duration // of a promoted name: see [chains.promote]
	inherited bool
}

// SetTickets gives the stream the fleet's [render.Tickets]. It sends nothing.
func (s *Stream) SetTickets(keys *render.Resource) {
	s.chains.keys = keys
	s.Invalidate(s.chains.names()...)
}

func (cs *chains) names() []hostname.Name {
	return slices.SortedFunc(maps.Keys(cs.byName), hostname.Compare)
}

// plan returns the chains that are in the listeners.
func (cs *chains) plan() (listed []render.Chain) {
	for _, name := range cs.names() {
		if c := cs.byName[name]; c.listed {
			listed = append(listed, c.Chain)
		}
	}
	return listed
}

// add returns a name's chain, which is listed once the name has been synced. It is nil if there is no room.
func (cs *chains) add(name hostname.Name) *chain {
	if c := cs.byName[name]; c != nil || cs.abandoned {
		return c
	}
	h := cs.s.host(name)
	if h == nil {
		return nil
	}
	h.chain = &chain{Chain: render.Chain{Name: name.String()}, host: h}
	cs.byName[name] = h.chain
	cs.s.enqueue(h.packedHost)
	return h.chain
}

func (cs *chains) remove(c *chain) {
	delete(cs.byName, c.host.name)
	c.host.chain = nil
	cs.changed = cs.changed || c.listed
}

// discard removes a chain with which Envoy will start no listener.
func (cs *chains) discard(c *chain) {
	if c.listed {
		cs.urgent, cs.stuckUntil = true, cs.sends+1
	}
	cs.remove(c)
}

// inherit takes in the chains that Envoy has from an earlier stream.
func (cs *chains) inherit(listed []render.Chain) {
	for _, was := range listed[:min(len(listed), maxWildcards+2*render.MaxPromoted)] {
		name, ok := parseChain(was.Name)
		if !ok {
			continue
		}
		if c := cs.add(name); c != nil {
			c.Chain, c.listed, c.inherited, c.gap = was, true, true, cs.s.Settings.IdleTimeout
			if !was.TCP {
				cs.retire(c)
			}
		}
	}
}

// share gives a shared wildcard a chain, if there is room.
func (cs *chains) share(wildcard hostname.Name) {
	if cs.byName[wildcard] == nil && cs.count(func(c *chain) bool { return c.host.name.IsWildcard() }) < maxWildcards {
		cs.add(wildcard)
	}
}

func (cs *chains) count(match func(*chain) bool) (n int) {
	for _, c := range cs.byName {
		if match(c) {
			n++
		}
	}
	return n
}

// serve reports whether new connections for h are likely to get a chain, and so ask for no secret.
func (cs *chains) serve(h *host) bool {
	wildcard, _ := h.name.Wildcard()
	return h.chain != nil && h.chain.TCP || cs.byName[wildcard] != nil && cs.byName[wildcard].TCP
}

// retire keeps c for as long as a connection that it has now could last. To remove it would drain those.
func (cs *chains) retire(c *chain) {
	if c.until.IsZero() {
		c.until = cs.s.now.Add(render.ChainLinger(cs.s.Settings))
	}
}

// abandon does without chains, as Envoy has rejected a listener that had some.
func (cs *chains) abandon() {
	cs.abandoned = true
	for _, name := range cs.names() {
		c := cs.byName[name]
		cs.discard(c)
		cs.s.prune(c.host)
	}
}

// sync brings h's chain and its secret up to date with an entry, whose secret Envoy may have rejected.
func (cs *chains) sync(h *host, entry Entry, rejected bool) {
	s := cs.s
	usable := entry.Secret != nil && !rejected
	if wildcard, ok := h.name.Wildcard(); ok && entry.Shared {
		cs.share(wildcard)
	} else if h.required && h.chain == nil && usable {
		cs.promote(h, 0)
	}
	if sec := h.chainSecret; sec != nil && usable && (sec.owed || entry.Secret.Hash != sec.sent && s.mayChange(h, sec)) {
		s.sendSecret(h, sec, entry)
	}

	c := h.chain
	switch {
	case c == nil:
	case c.inherited && (!s.Introduced() || !s.caughtUpOn(h.name)):
		h.blocked = true
	case !usable && h.chainSecret != nil && h.chainSecret.sent == 0:
		cs.discard(c) // a listener would wait for the secret without end
	case rejected && c.listed: // Envoy goes on with the certificate that it has
	case !usable || entry.Shared && !h.name.IsWildcard():
		cs.withdraw(c)
	case c.listed || cs.keys != nil:
		cs.offer(c, entry)
	}
}

// withdraw gives c no more connections. A wildcard stays followed, as it may come to be usable.
func (cs *chains) withdraw(c *chain) {
	if !c.listed && !c.host.name.IsWildcard() {
		cs.remove(c)
		return
	}
	if c.TCP || c.QUIC {
		cs.changed, cs.urgent = true, true
	}
	c.Chain = render.Chain{Name: c.Name}
	cs.retire(c)
}

// offer gives c new connections. Browsers remember that a name had HTTP/3, so a demoted one keeps that.
func (cs *chains) offer(c *chain, entry Entry) {
	if c.host.name.IsWildcard() {
		c.until = time.Time{}
	}
	if !c.listed {
		c.sentIn = cs.sends + 1
	}
	was := c.Chain
	c.TCP, c.QUIC, c.Exceptions, c.listed = c.until.IsZero(), true, entry.Exceptions, true
	excepted := !slices.Equal(c.Exceptions, was.Exceptions)
	cs.changed = cs.changed || excepted || c.TCP != was.TCP || !was.QUIC
	cs.urgent = cs.urgent || excepted && was.QUIC
}

// subscribe takes a subscription to a secret that chains use, and reports false for any other.
// The version is that which Envoy holds, if any.
func (cs *chains) subscribe(resource, version string) bool {
	var h *host
	sl := &cs.tickets
	if name, ok := chainOf(resource); ok {
		if h = cs.s.host(name); h == nil {
			return true
		}
		h.chainSecret = cmp.Or(h.chainSecret, &slot{name: resource})
		sl = h.chainSecret
	} else if resource != render.TicketsSecret {
		return false
	}
	if sl.owed = version == ""; !sl.owed {
		cs.s.inherit(h, sl, version)
	}
	if h != nil {
		cs.s.enqueue(h.packedHost)
	}
	return true
}

func (cs *chains) unsubscribe(resource string) {
	if resource == render.TicketsSecret {
		cs.tickets.sent, cs.tickets.acked, cs.tickets.owed = 0, 0, false
	}
	name, _ := chainOf(resource)
	if h := cs.s.find(name); h != nil && h.chainSecret != nil {
		cs.s.charge(h, h.chainSecret, 0)
		h.chainSecret = nil
		cs.s.prune(h)
	}
}

// chainOf returns the name of the chain that a secret is for.
func chainOf(resource string) (hostname.Name, bool) {
	if text, ok := strings.CutPrefix(resource, render.ChainSecretPrefix); ok {
		return parseChain(text)
	}
	return hostname.Name{}, false
}

// parseChain reads a chain's name, which is a hostname or a wildcard in its plain spelling.
func parseChain(text string) (hostname.Name, bool) {
	name, ok := hostname.FromWire(strings.Replace(text, "*", "x", 1))
	if strings.HasPrefix(text, "*") {
		name, ok = name.Wildcard()
	}
	return name, ok && name.String() == text
}

// flush sends the ticket keys and the listeners if they are due.
func (cs *chains) flush() {
	s := cs.s
	if t := &cs.tickets; cs.keys != nil && (t.owed || t.sent != 0 && t.sent != cs.keys.Hash) && s.rejections.reason(content{hash: cs.keys.Hash}) == "" {
		s.send(nil, t, delivery{step: sendSecrets, body: cs.keys, alone: true}, func(bool) {})
	}
	if due := cs.due(); due.IsZero() || s.now.Before(due) {
		return
	}
	for _, name := range cs.names() {
		if c := cs.byName[name]; !c.until.IsZero() && !s.now.Before(c.until) {
			cs.remove(c)
			s.prune(c.host)
		}
	}
	if due := cs.listenersDue(); !due.IsZero() && !s.now.Before(due) {
		cs.lastUrgent = cs.needed()
		cs.sends++
		cs.changed, cs.urgent, cs.sent = false, false, s.now
		s.frame.sendListeners()
	}
}

// listenersDue returns when the listeners are to be sent, or zero.
func (cs *chains) listenersDue() time.Time {
	pause := time.Duration(10+len(cs.byName)) * chainPause
	switch {
	case !cs.changed || cs.s.frame.inFlight > 0:
		return time.Time{}
	case cs.urgent:
		pause = urgentPause
	}
	return timeutil.Later(cs.s.now, cs.sent.Add(pause))
}

// due returns when flush next has something to do, or zero.
func (cs *chains) due() time.Time {
	due := cs.listenersDue()
	for _, c := range cs.byName {
		if !c.until.IsZero() && (due.IsZero() || c.until.Before(due)) {
			due = c.until
		}
	}
	return due
}

// needed returns the number of the listeners that have every change so far that a wait may depend on.
func (cs *chains) needed() int {
	if cs.urgent {
		return cs.sends + 1
	}
	return cs.lastUrgent
}

// started reports whether Envoy serves the listeners of a number, or later ones. It starts on
// them only when it has their secrets, well after it has acknowledged them.
func (cs *chains) started(number int) bool {
	answered := cs.sends - min(cs.s.frame.inFlight, 1) // none is sent while another is in flight
	lacks := func(c *chain) bool {
		sec := c.host.chainSecret
		return c.listed && c.sentIn <= answered && (sec == nil || sec.acked == 0)
	}
	if answered >= max(cs.unstarted, cs.stuckUntil) && cs.count(lacks) == 0 {
		cs.unstarted = answered + 1
	}
	return number < cs.unstarted
}
