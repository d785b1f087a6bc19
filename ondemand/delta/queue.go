package delta

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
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
	// The rest are taken a bucket at a time, since Envoy rebuilds a whole bucket for
	// each response that touches it, however many of its stubs that carries.
	byBucket map[int][]*packedHost
	order    []int     // the buckets that have any, in turn
	busy     time.Time // when Envoy was last known to be working on some
}

func (s *Stream) enqueue(t *packedHost) {
	switch q, h := &s.queue, t.unpacked; {
	case h != nil && h.urgent:
	case h != nil && h.waitedFor():
		h.urgent = true
		q.urgent = append(q.urgent, h)
	case !t.background:
		t.background = true
		q.addBackground(s.Settings.BucketOf(t.id.Value()), t)
	}
}

func (q *queue) addBackground(bucket int, t *packedHost) {
	if q.byBucket == nil {
		q.byBucket = make(map[int][]*packedHost)
	}
	if len(q.byBucket[bucket]) == 0 {
		q.order = append(q.order, bucket)
	}
	q.byBucket[bucket] = append(q.byBucket[bucket], t)
}

func (q *queue) takeUrgent() []*host {
	hosts := q.urgent
	q.urgent = nil
	for _, h := range hosts {
		h.urgent = false
	}
	return hosts
}

// takeBackground takes up to limit hosts of the bucket whose turn it is.
func (q *queue) takeBackground(limit int) []*packedHost {
	bucket := shift(&q.order)
	packedHosts := q.byBucket[bucket]
	delete(q.byBucket, bucket)
	if len(packedHosts) > limit {
		q.byBucket[bucket], q.order = packedHosts[limit:], append(q.order, bucket)
		packedHosts = packedHosts[:limit]
	}
	if len(q.order) == 0 {
		q.byBucket = nil // a map never shrinks
	}
	for _, t := range packedHosts {
		t.background = false
	}
	return packedHosts
}

func (s *Stream) hasBackgroundWork() bool {
	return s.frame.open && len(s.queue.order)+len(s.tables.due) > 0 && s.outbox.backlog < backgroundWindow
}

// backgroundDue returns when background work may go on, or zero if there is none that Envoy has room for.
func (s *Stream) backgroundDue() time.Time {
	if !s.hasBackgroundWork() {
		return time.Time{}
	}
	// The latest visitors stand for all: one who came earlier and still waits is slow anyway.
	h, m := len(s.handshakes)-1, len(s.misses.waiting)-1
	fetching := h >= 0 && s.handshakes[h].host.untold || m >= 0 && s.misses.waiting[m].host.untold
	// What a Flush has for visitors would be sorted in among the background work.
	if fetching || len(s.outbox.pending) > 0 {
		return timeutil.Later(s.now, s.queue.busy.Add(courtesy))
	}
	return s.now
}

// syncBackground does as much background work as Envoy has room for. Route tables and buckets take turns.
func (s *Stream) syncBackground() {
	if s.backgroundDue().After(s.now) {
		return
	}
	for done := 0; done < backgroundBatch && s.hasBackgroundWork(); done++ {
		from := len(s.outbox.pending)
		if len(s.tables.due) > 0 {
			s.tables.syncNext()
		}
		if len(s.queue.order) > 0 {
			for _, t := range s.queue.takeBackground(backgroundBatch) {
				s.sync(s.unpack(t), true)
				done++
			}
		}
		s.outbox.weigh(from, len(s.hosts)/s.Settings.Tables)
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
	for _, t := range byName(maps.Keys(*w)) {
		if s.follows(t) {
			s.enqueue(t)
		}
	}
	*w = nil
}

// byName returns hosts in order, so that a stream's output depends on its input alone.
func byName(hosts iter.Seq[*packedHost]) []*packedHost {
	return slices.SortedFunc(hosts, func(a, b *packedHost) int { return hostname.Compare(a.id.Value(), b.id.Value()) })
}
