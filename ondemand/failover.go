package ondemand

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/recent"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// Envoy stays with a server for as long as its stream lasts, and a server that is cut off
// cannot ask whether another is sound. So it ends its Envoys' streams and refuses them for a
// moment, in which they try the others. A sound server takes them at once. If there is none,
// the server with the shortest refusal gets them: one that has every partition before one that
// lacks some, and among equals, the one that they came from.

const (
	// refusalStep is the shortest refusal, and the difference between one and the next.
	// Envoy tries about five servers in that time.
	refusalStep = time.Second
	// Envoys that have come back are sent to look again after half as long as the isolation has
	// lasted, within these bounds.
	minLookInterval = 10 * time.Second
	maxLookInterval = 2 * time.Minute
	// failoverCheck is how often a server asks whether it is cut off.
	failoverCheck = 250 * time.Millisecond
	// maxRefused is how many Envoys' refusals are sure to be remembered.
	maxRefused = 10_000
)

var errIsolated = status.Error(codes.Unavailable, "this server is cut off from other shards, so try another")

// A failover decides when an isolated server sends an Envoy away, and when it takes one in.
// It does no I/O and reads no clock.
type failover struct {
	isolation model.Isolation
	since     time.Time // when the server stopped being in touch
	refused   recent.Map[string, refusalPeriod]
}

// A refusalPeriod is that of the Envoys with one node id.
type refusalPeriod struct {
	until time.Time
	// After this, an Envoy that comes has been with another server, and is refused anew.
	expires time.Time
}

func (f *failover) observe(isolation model.Isolation, now time.Time) {
	if f.isolation == model.InTouch {
		f.since, f.refused = now, recent.Map[string, refusalPeriod]{Limit: maxRefused}
	}
	f.isolation = isolation
}

func (f *failover) lookInterval(now time.Time) time.Duration {
	return min(max(now.Sub(f.since)/2, minLookInterval), maxLookInterval)
}

// ownRefusal is how long an Envoy is refused by the server that has sent it away.
func (f *failover) ownRefusal() time.Duration {
	if f.isolation == model.IsolatedPartial {
		return 3 * refusalStep
	}
	return refusalStep
}

// sendsAway reports whether a stream that began at some time is to be ended now.
func (f *failover) sendsAway(id string, began, now time.Time) bool {
	if f.isolation == model.InTouch || began.After(f.since) && now.Sub(began) < f.lookInterval(now) {
		return false
	}
	// Each server that does not answer costs Envoy a timeout, so it may be long in coming back.
	f.refused.Put(id, refusalPeriod{until: now.Add(f.ownRefusal()), expires: now.Add(3 * f.lookInterval(now))})
	return true
}

// admits reports whether an Envoy may have a stream.
func (f *failover) admits(id string, now time.Time) bool {
	if f.isolation == model.InTouch {
		return true
	}
	r := f.refused.Get(id)
	if now.After(r.expires) {
		r.until = now.Add(f.ownRefusal() + refusalStep)
	}
	if !now.Before(r.until) {
		return true
	}
	// It expires before any server that takes the Envoy in sends it to look again.
	r.expires = now.Add(f.lookInterval(now) * 3 / 4)
	f.refused.Put(id, r)
	return false
}

// failOver sends Envoys to look for a sound server while this one is cut off, until ctx ends.
func (s *Server) failOver(ctx context.Context) {
	for wake.Sleep(ctx, failoverCheck) {
		if n := s.sendAway(s.Isolation(), time.Now()); n > 0 {
			s.Log.Warn("cut off from other shards; sending Envoys to try their other servers", "envoys", n)
		}
	}
}

func (s *Server) sendAway(isolation model.Isolation, now time.Time) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failover.observe(isolation, now)
	for c := range s.conns {
		if c.movable && s.failover.sendsAway(c.id, c.began, now) {
			c.end(errIsolated)
			n++
		}
	}
	return n
}
