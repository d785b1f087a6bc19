package delta

import (
	"fmt"
	"maps"
	"slices"
	"time"
	"unique"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/recent"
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
	// Missing is how many Hosts that were not found Envoy may remember. Each is followed
	// meanwhile, in case it appears.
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
	Catalog   Catalog
	Settings  render.Settings
	Listeners map[string]*render.Resource // those of Settings
	Limits    Limits
	// Instance is given to an Envoy that has none. See [Stream.Instance].
	Instance int64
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

	listening map[string]ack // by listener, once Envoy has it or has rejected it
	instance  int64          // once Envoy is known to have it
	readiness readiness

	tables     []table
	missCaches map[int]*missCache    // by table
	expiring   timerHeap[*missCache] // by when they are to forget
	missing    int                   // how many names they have in all

	hosts   map[unique.Handle[hostname.Name]]*packedHost
	touched []*host // see [Stream.pack]
	queue   queue
	again   waiters // for the Flush under way to end
	outbox  outbox
	tally   Tally

	// Those that may be waiting for an answer, oldest first.
	handshakes []handshake
	requests   []request
	unknown    []*host

	budget budget
	stages stages

	routes   map[render.Hash]*routes
	clusters map[string]*cluster
	origins  origins
	idle     timerHeap[*cluster] // those that no routes name, by when they go

	rejected rejections
	trials   map[render.Hash]*trial // by site
	reported recent.Map[Outcome, bool]
	outcomes []Outcome

	// After a reconnect, Envoy holds what another stream sent.
	inherited  model.Position // the newest that it listed
	caughtUp   model.Position // the catalog is known to have everything up to here
	partly     progress       // and some of its entries up to here
	unresolved int            // its vhosts whose clusters are not known yet
	legacy     *routes        // stands for those, and holds every cluster that it listed
}

// NewStream returns a stream that has not received anything.
func NewStream(c Config) *Stream {
	return &Stream{
		Config:     c,
		began:      make(map[string]bool),
		listening:  make(map[string]ack),
		tables:     make([]table, c.Settings.Tables),
		missCaches: make(map[int]*missCache),
		hosts:      make(map[unique.Handle[hostname.Name]]*packedHost),
		routes:     make(map[render.Hash]*routes),
		clusters:   make(map[string]*cluster),
		trials:     make(map[render.Hash]*trial),
		rejected:   rejections{reasons: recent.Map[uint64, string]{Limit: maxRejections}},
		reported:   recent.Map[Outcome, bool]{Limit: maxRejections},
	}
}

// Close stops watching every name.
func (s *Stream) Close() {
	for id := range s.hosts {
		s.Catalog.Unwatch(id.Value())
	}
	s.hosts = nil
}

// Receive takes in a request, which may subscribe, unsubscribe, and accept or reject
// a response, all at once. After an error the stream must be ended.
func (s *Stream) Receive(req *Request, now time.Time) error {
	s.now = now
	if s.outbox.backlog > 0 {
		s.queue.busy = now
	}
	s.outbox.settle(req)
	s.introduced = s.introduced || req.GetResponseNonce() != ""
	if n := len(s.outbox.inFlight); n > s.Limits.Unacknowledged {
		return fmt.Errorf("%d responses have not been acknowledged", n)
	}

	var receive func(req *Request, first bool, held holdings)
	switch req.GetTypeUrl() {
	case render.ListenerType:
		receive = s.receiveListeners
	case render.TableType:
		receive = s.receiveTables
	case render.ClusterType:
		receive = s.receiveClusters
	case render.HostType:
		receive = s.receiveVHosts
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

// holdings are the versions, by name, of the resources of one type that Envoy has
// from an earlier stream.
type holdings map[string]string

// names is in order, so that a stream's output depends on its input alone.
func (h holdings) names() []string { return slices.Sorted(maps.Keys(h)) }

func (h holdings) has(name string, r *render.Resource) bool {
	return parseVersion(h[name]).hash == r.Hash
}

// Invalidate notes that the entries of names may have changed. It sends nothing.
func (s *Stream) Invalidate(names ...hostname.Name) {
	for _, name := range names {
		if t := s.hosts[unique.Make(name)]; t != nil {
			s.enqueue(t)
		}
	}
}

// Flush returns what to send, in the order in which it must be sent: the answers that
// visitors are waiting for, and as much background work as Envoy has room for.
func (s *Stream) Flush(now time.Time) []*Response {
	s.now = now
	s.flushes++
	for _, h := range s.queue.takeUrgent() {
		s.sync(h, true)
	}
	s.syncOrigins()
	s.syncBackground()
	s.refuseUnknown()
	s.shed()
	s.sendMarkers()
	s.outbox.as(eviction, s.evict)
	s.sweep()
	s.wake(&s.again)
	s.dropIdleClusters()
	s.checkReadiness()
	s.pack()
	return s.outbox.flush(now)
}

// Deadline returns when Flush is next due if nothing comes in, which may be in the past, and
// false for never.
func (s *Stream) Deadline() (time.Time, bool) {
	if len(s.queue.urgent) > 0 || s.hasUnknownDue() {
		return s.now, true
	}
	times := make([]time.Time, 0, 5)
	if s.hasBackgroundWork() {
		times = append(times, s.backgroundDue())
	}
	if len(s.handshakes) > 0 {
		times = append(times, s.handshakes[0].deadline)
	}
	if due, ok := s.evictionDue(); ok {
		times = append(times, due)
	}
	if m, due := s.expiring.first(); m != nil {
		times = append(times, due)
	}
	if c, due := s.idle.first(); c != nil {
		times = append(times, due)
	}
	if len(times) == 0 {
		return time.Time{}, false
	}
	return slices.MinFunc(times, time.Time.Compare), true
}

// Introduced reports whether Envoy has listed all that it brought from an earlier
// stream. It does that for every type before it answers any response.
func (s *Stream) Introduced() bool { return s.introduced }

// Names returns how many hostnames Envoy holds or has asked for.
func (s *Stream) Names() int { return len(s.hosts) }

// Full reports whether new names are being refused for want of room.
func (s *Stream) Full() bool { return len(s.hosts) >= s.Limits.Names }

// Inherited returns the newest position among the resources that Envoy brought from
// an earlier stream. None of those is replaced or removed until [Stream.CaughtUp]
// says that the catalog is no older than that.
func (s *Stream) Inherited() model.Position { return s.inherited }

// CaughtUp notes that no entry of the catalog is older than p.
func (s *Stream) CaughtUp(p model.Position) {
	s.caughtUp = s.caughtUp.Max(p)
	s.unblock()
}

// A progress says which entries of the catalog are no older than a position.
type progress struct {
	position model.Position
	current  func(hostname.Name) bool // nil if all are
}

// PartlyCaughtUp is [Stream.CaughtUp] for the names for which current holds. So a partition
// without a replica keeps no other name from changing.
func (s *Stream) PartlyCaughtUp(p model.Position, current func(hostname.Name) bool) {
	if !p.Before(s.partly.position) {
		s.partly = progress{p, current}
		s.unblock()
	}
}

// caughtUpOn reports whether a name's entry is no older than all that Envoy brought.
func (s *Stream) caughtUpOn(name hostname.Name) bool {
	return !s.caughtUp.Before(s.inherited) || !s.partly.position.Before(s.inherited) && s.partly.current(name)
}

func (s *Stream) unblock() {
	for _, t := range s.hosts {
		if t.blocked {
			s.enqueue(t)
		}
	}
}
