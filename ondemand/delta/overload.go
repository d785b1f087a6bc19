package delta

import (
	"slices"
	"time"
)

const (
	// StallLimit is how long a handshake waits on "cannot tell" before it is refused.
	// Envoy would end the handshake by itself, but keep the name until it is answered.
	StallLimit = 5 * time.Second
	// unknownBatch bounds the unknown names that are refused together.
	unknownBatch = 512
)

// postpone reports whether h, which is not served, is only to be refused, and if so leaves
// that to refuseUnknown. Envoy takes responses in order, and names that exist go first.
func (s *Stream) postpone(h *host) bool {
	if h.stage != offStage || h.required || h.chainSecret != nil || !h.waitedFor() || h.stub.sent != 0 ||
		slices.ContainsFunc(h.secrets, func(sec *secret) bool { return sec.sent != 0 }) {
		return false
	}
	if !h.unknown {
		s.unknown = append(s.unknown, h)
	}
	h.unknown, h.blocked = true, true
	return true
}

func (s *Stream) hasUnknownDue() bool {
	return len(s.unknown) > 0 && s.outbox.unanswered[unknown] == 0 || len(s.unknown) > s.Limits.Waiting
}

// refuseUnknown answers a batch of unknown names, if Envoy has taken the last. Each is looked
// up again, as it may have come to exist.
func (s *Stream) refuseUnknown() {
	if !s.hasUnknownDue() {
		return
	}
	for range min(len(s.unknown), unknownBatch) {
		h := shift(&s.unknown)
		h.unknown = false
		if s.follows(h.packedHost) {
			s.outbox.as(unknown, func() { s.sync(h, false) })
		}
	}
}

// A handshake is one that has been paused for a secret.
type handshake struct {
	host     *host
	secret   *secret
	deadline time.Time
}

func (w handshake) waiting() bool {
	return w.secret.owed && w.secret.sent == 0 && slices.Contains(w.host.secrets, w.secret)
}

// handshakeDue returns when the oldest handshake is to be refused, or zero.
func (s *Stream) handshakeDue() time.Time {
	if len(s.handshakes) == 0 {
		return time.Time{}
	}
	return s.handshakes[0].deadline
}

// shedHandshakes refuses those that have waited too long, and the oldest if there are too many.
// Envoy holds nothing for them, so this takes nothing away from it.
func (s *Stream) shedHandshakes() {
	for over := excess(&s.handshakes, s.Limits.Waiting); len(s.handshakes) > 0; over-- {
		if oldest := s.handshakes[0]; oldest.waiting() {
			if over <= 0 && s.now.Before(oldest.deadline) {
				break
			}
			s.tally[ShedHandshakes]++
			s.removeSecret(oldest.host, oldest.secret, refuseSecrets)
		}
		shift(&s.handshakes)
	}
}

// excess returns how many more than limit are waiting in a queue. It finds out only when the
// queue is a quarter over, by dropping those that have been answered.
func excess[T interface{ waiting() bool }](queue *[]T, limit int) int {
	if len(*queue) <= limit+limit/4 {
		return 0
	}
	*queue = slices.DeleteFunc(*queue, func(w T) bool { return !w.waiting() })
	return len(*queue) - limit
}

// shift takes the first element off a queue, and keeps no hold on it, or on an empty array.
func shift[T any](queue *[]T) T {
	first := (*queue)[0]
	clear((*queue)[:1])
	*queue = (*queue)[1:]
	if len(*queue) == 0 {
		*queue = nil
	}
	return first
}
