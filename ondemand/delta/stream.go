package delta

import (
	"fmt"
	"time"
	"unique"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

type (
	// A Request is Envoy's half of the protocol.
	Request = discoveryv3.DeltaDiscoveryRequest
	// A Response is ours.
	Response = discoveryv3.DeltaDiscoveryResponse
)

// Limits bound what one Envoy can make a [Stream] remember.
type Limits struct {
	// Names is how many hostnames are followed. Further ones are refused.
	Names int
	// Missing is how many answered misses Envoy may remember. Each name that was not found is
	// followed meanwhile, in case it appears.
	Missing int
	// Waiting is about how many handshakes, and how many requests, may be unanswered.
	Waiting int
	// Unacknowledged is how many responses Envoy may owe an answer to.
	Unacknowledged int
}

// DefaultLimits are those of a [ondemand.Server].
var DefaultLimits = Limits{Names: 500_000, Missing: 512, Waiting: 10_000, Unacknowledged: 100_000}

// Config is what a [Stream] needs.
type Config struct {
	Catalog  Catalog
	Settings render.Settings
	Limits   Limits
	// Instance is given to an Envoy that has none. See [Stream.Instance].
	Instance int64
	// Preload has the names that an Envoy which is starting loads before it is ready, hottest first.
	Preload []string
}

// A Stream is the state of one delta ADS stream. Requests and changes go in, and
// [Stream.Flush] says what to send. It does no I/O and reads no clock, and is not
// safe for concurrent use.
type Stream struct {
	Config
	now        time.Time       // of the call under way
	flushes    int             // how many there have been
	began      map[string]bool // the types that Envoy has asked for
	introduced bool            // it has answered a response

	outbox     outbox
	tally      Tally
	rejections rejections

	// What Envoy holds whatever names it has.
	frame     frame
	instance  int64 // once Envoy is known to have it
	readiness readiness
	bridge    bridge

	// The names, and what they need.
	hosts    map[unique.Handle[hostname.Name]]*packedHost
	touched  []*host // see [Stream.pack]
	buckets  buckets
	tables   tables
	clusters clusters
	chains   chains

	// The work to do.
	queue      queue
	again      waiters     // for the Flush under way to end
	handshakes []handshake // those that may be waiting for an answer, oldest first
	misses     misses
	unknown    []*host
	preload    preload

	budget  budget
	evictor evictor

	// After a reconnect, Envoy holds what another stream sent.
	listing listing
	lag     lag
}

// NewStream returns a stream that has not received anything.
func NewStream(c Config) *Stream {
	s := &Stream{
		Config:     c,
		began:      make(map[string]bool),
		hosts:      make(map[unique.Handle[hostname.Name]]*packedHost),
		rejections: newRejections(),
	}
	s.frame = frame{s: s, listeners: make(map[string]*listener)}
	s.bridge = bridge{s: s, tables: make(map[string][]string)}
	s.buckets = buckets{s: s, all: make([]bucket, c.Settings.Tables)}
	s.tables = tables{s: s, byName: make(map[string]*table)}
	s.clusters = clusters{s: s, byName: make(map[string]*cluster)}
	s.chains = chains{s: s, byName: make(map[hostname.Name]*chain), tickets: slot{name: render.TicketsSecret}}
	s.readiness.s, s.misses.s, s.preload.s, s.evictor.s, s.listing.s = s, s, s, s, s
	return s
}

// Close stops watching every name and route table.
func (s *Stream) Close() {
	for id := range s.hosts {
		s.Catalog.Unwatch(id.Value())
	}
	for name := range s.tables.byName {
		s.Catalog.UnwatchTable(name)
	}
	s.hosts, s.tables.byName = nil, nil
}

// Receive takes in a request, which may subscribe, unsubscribe, and accept or reject
// a response, all at once. After an error the stream must be ended.
func (s *Stream) Receive(req *Request, now time.Time) error {
	s.now = now
	if s.outbox.backlog > 0 {
		s.queue.busy = now
	}
	s.outbox.settle(req)
	if !s.introduced && req.GetResponseNonce() != "" {
		s.introduced = true
		s.unblock()
	}
	if n := len(s.outbox.inFlight); n > s.Limits.Unacknowledged {
		return fmt.Errorf("%d responses have not been acknowledged", n)
	}

	var receive func(req *Request, first bool, held holdings)
	switch req.GetTypeUrl() {
	case render.ListenerType:
		receive = s.frame.receiveListeners
	case render.ScopeType:
		receive = s.receiveScopes
	case render.TableType:
		receive = s.receiveTables
	case render.ClusterType:
		receive = s.receiveClusters
	case render.HostType:
		receive = s.receiveHosts
	case render.SecretType:
		receive = s.receiveSecrets
	default:
		return nil // the protocol asks that types we do not serve be ignored
	}
	first := !s.began[req.GetTypeUrl()]
	s.began[req.GetTypeUrl()] = true
	var held holdings
	if first {
		held = req.GetInitialResourceVersions()
	}
	receive(req, first, held)
	return nil
}

// Invalidate notes that the entries of names may have changed. It sends nothing.
func (s *Stream) Invalidate(names ...hostname.Name) {
	for _, name := range names {
		if t := s.hosts[unique.Make(name)]; t != nil {
			s.enqueue(t)
		}
	}
}

// InvalidateTables notes that the routes of route tables may have changed. It sends nothing.
func (s *Stream) InvalidateTables(names ...string) {
	for _, name := range names {
		if t := s.tables.byName[name]; t != nil {
			s.tables.enqueue(t)
		}
	}
}

// Flush returns what to send, in the order in which it must be sent: the answers that
// visitors are waiting for, and as much background work as Envoy has room for.
func (s *Stream) Flush(now time.Time) []*Response {
	s.now = now
	s.flushes++
	s.frame.sync()
	for _, h := range s.queue.takeUrgent() {
		s.sync(h, true)
	}
	s.clusters.relocate()
	s.syncBackground()
	s.refuseUnknown()
	s.shedHandshakes()
	s.misses.shed()
	s.outbox.as(eviction, s.evictor.step)
	s.misses.forget()
	s.chains.flush()
	s.bridge.sync()
	if s.frame.open {
		s.rejections.sendMarkers(&s.outbox)
	}
	s.wake(&s.again)
	s.tables.dropUnheld()
	s.clusters.dropIdle()
	s.preload.check()
	s.readiness.check()
	s.pack()
	return s.outbox.flush(now)
}

// Deadline returns when Flush is next due if nothing comes in, which may be in the past, and
// false for never.
func (s *Stream) Deadline() (time.Time, bool) {
	if len(s.queue.urgent) > 0 || s.hasUnknownDue() {
		return s.now, true
	}
	var first time.Time
	for _, due := range [...]time.Time{
		s.backgroundDue(), s.handshakeDue(), s.evictor.due(), s.misses.due(), s.chains.due(), s.clusters.due(), s.preload.deadline,
	} {
		if !due.IsZero() && (first.IsZero() || due.Before(first)) {
			first = due
		}
	}
	return first, !first.IsZero()
}

// Names returns how many hostnames Envoy holds or has asked for.
func (s *Stream) Names() int { return len(s.hosts) }

// Full reports whether new names are being refused for want of room.
func (s *Stream) Full() bool { return len(s.hosts) >= s.Limits.Names }
