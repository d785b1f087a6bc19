package delta

import (
	"maps"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

const (
	// Envoy takes responses in order, so a visitor's answer waits behind all that was sent
	// before it. No more background work is begun while this much is unanswered. It is counted
	// by the cost of what Envoy has to build, which its time follows as its memory does, and
	// comes to about a millisecond.
	backgroundWindow = 256 << 10
	// leastWork is what a removal counts as.
	leastWork = 8 << 10
	// backgroundBatch bounds the hosts that one Flush looks at in the background.
	backgroundBatch = 256
	// courtesy is the longest that Envoy is left idle between two lots of background work, for
	// the sake of a visitor whose answer is being fetched.
	courtesy = 5 * time.Millisecond
)

// A queue holds the hosts that are due a sync. It remembers that a host is due and
// not why, so a hundred edits leave one entry.
type queue struct {
	urgent []*host // those that a visitor is waiting for
	// The rest are taken a table at a time, since Envoy rebuilds a whole table for
	// each response that touches it, however many of its hosts that carries.
	byTable map[int][]*packedHost
	order   []int     // the tables that have any, in turn
	busy    time.Time // when Envoy was last known to be working on some
}

func (s *Stream) enqueue(t *packedHost) {
	switch q, h := &s.queue, t.unpacked; {
	case h != nil && h.urgent:
	case h != nil && h.waitedFor():
		h.urgent = true
		q.urgent = append(q.urgent, h)
	case !t.background:
		t.background = true
		q.addBackground(s.Settings.TableOf(t.id.Value().String()), t)
	}
}

func (q *queue) addBackground(table int, t *packedHost) {
	if q.byTable == nil {
		q.byTable = make(map[int][]*packedHost)
	}
	if len(q.byTable[table]) == 0 {
		q.order = append(q.order, table)
	}
	q.byTable[table] = append(q.byTable[table], t)
}

func (q *queue) takeUrgent() []*host {
	hosts := q.urgent
	q.urgent = nil
	for _, h := range hosts {
		h.urgent = false
	}
	return hosts
}

// takeBackground takes up to limit hosts of the table whose turn it is.
func (q *queue) takeBackground(limit int) []*packedHost {
	table := shift(&q.order)
	packedHosts := q.byTable[table]
	delete(q.byTable, table)
	if len(packedHosts) > limit {
		q.byTable[table], q.order = packedHosts[limit:], append(q.order, table)
		packedHosts = packedHosts[:limit]
	}
	if len(q.order) == 0 {
		q.byTable = nil // a map never shrinks
	}
	for _, t := range packedHosts {
		t.background = false
	}
	return packedHosts
}

func (s *Stream) hasBackgroundWork() bool {
	return len(s.queue.order) > 0 && s.outbox.backlog < backgroundWindow
}

// backgroundDue returns when background work may go on.
func (s *Stream) backgroundDue() time.Time {
	// The latest visitors stand for all: one who came earlier and still waits is slow anyway.
	h, r := len(s.handshakes)-1, len(s.requests)-1
	fetching := h >= 0 && s.handshakes[h].host.untold || r >= 0 && s.requests[r].host.untold
	// What a Flush has for visitors would be sorted in among the background work.
	if fetching || len(s.outbox.pending) > 0 {
		return s.queue.busy.Add(courtesy)
	}
	return s.now
}

// syncBackground does as much background work as Envoy has room for.
func (s *Stream) syncBackground() {
	if s.backgroundDue().After(s.now) {
		return
	}
	for done := 0; done < backgroundBatch && s.hasBackgroundWork(); {
		batch, from := s.queue.takeBackground(backgroundBatch), len(s.outbox.pending)
		for _, t := range batch {
			s.sync(s.unpack(t), true)
		}
		s.outbox.weigh(from, len(s.hosts)/len(s.tables))
		done += len(batch)
	}
}

// waiters are hosts to sync again once something has happened.
type waiters map[*packedHost]struct{}

func (w *waiters) add(t *packedHost) {
	if *w == nil {
		*w = make(waiters)
	}
	(*w)[t], t.blocked = struct{}{}, true
}

func (s *Stream) wake(w *waiters) {
	if len(*w) == 0 {
		return
	}
	byName := func(a, b *packedHost) int { return hostname.Compare(a.id.Value(), b.id.Value()) }
	for _, t := range slices.SortedFunc(maps.Keys(*w), byName) {
		if s.follows(t) {
			s.enqueue(t)
		}
	}
	*w = nil
}
