// Package holders is a router's link to the shards. It keeps one stream to each, and
// subscribes to each record at the best of those that hold it.
//
// Each shard says for itself what it has loaded, and passes on the roster, so this needs
// no etcd and never asks a shard that cannot answer.
package holders

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/credentials"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/link"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/recent"
	"github.com/shingle-proxy/shingle/internal/telemetry"
)

// Config is what [Holders] needs.
type Config struct {
	// ID is the router's name, and its shard's if it is inside one.
	ID string
	// Local links to the shard in this process. It is nil for a relay.
	Local func(context.Context) link.End[link.Up, link.Down]
	// Seeds are addresses at which to learn the roster, when no shard is linked.
	Seeds       []string
	Credentials credentials.TransportCredentials
	// Vitals, if set, completes each report, and returns what goes with it.
	Vitals func(*shinglev1.Router) *model.Vitals
	// Tracer is nil if nothing is traced.
	Tracer trace.Tracer
	Log    *slog.Logger
}

// Envoys are those that the router serves.
type Envoys interface {
	// Wait returns once they have a change, or fails as a [link.BarrierResult] can say.
	// It reports whether one has just left, perhaps for another router.
	Wait(context.Context, model.Change) (left bool, err error)
	// Holding returns those that hold a name, and loads it into none.
	Holding(context.Context, hostname.Name) model.Holding
	List() []*shinglev1.Envoy
}

// Holders implements the router's Link. It is safe for concurrent use.
type Holders struct {
	Config
	wake     chan struct{}
	review   chan struct{} // tells Run that the roster or the peers have changed
	linked   chan struct{}
	complete chan struct{}

	// mu guards these, and all that is in the peers. It is never held across I/O.
	mu       sync.Mutex
	roster   *model.Roster
	peers    map[*peer]struct{}
	routes   [model.Partitions]*peer // nil where no peer has the partition
	rerouted chan struct{}           // closed and replaced when a route changes
	keys     [model.Partitions]map[model.Key]struct{}
	answers  map[model.Key]model.Answer
	stale    bool
	verdicts recent.Map[finding, *model.Verdict]
	lookups  recent.Map[model.Key, *lookup]
}

// New returns a link to no shards, until [Holders.Run] is called.
func New(c Config) *Holders {
	return &Holders{
		Config:   c,
		wake:     make(chan struct{}, 1),
		review:   make(chan struct{}, 1),
		linked:   make(chan struct{}),
		complete: make(chan struct{}),
		peers:    make(map[*peer]struct{}),
		rerouted: make(chan struct{}),
		answers:  make(map[model.Key]model.Answer),
		stale:    true,
		verdicts: recent.Map[finding, *model.Verdict]{Limit: keptVerdicts},
		lookups:  recent.Map[model.Key, *lookup]{Limit: telemetry.KeptLookups},
	}
}

// Linked is closed the first time that any partition has a holder.
func (h *Holders) Linked() <-chan struct{} { return h.linked }

// Complete is closed the first time that every partition has a holder.
func (h *Holders) Complete() <-chan struct{} { return h.complete }

// Subscribe asks for a record's answer, now and whenever it changes.
func (h *Holders) Subscribe(key model.Key) {
	p := key.Partition()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.keys[p] == nil {
		h.keys[p] = make(map[model.Key]struct{})
	}
	h.keys[p][key] = struct{}{}
	h.routes[p].want(key, true)
	h.noteSubscribe(key, h.routes[p])
}

// Unsubscribe undoes Subscribe.
func (h *Holders) Unsubscribe(key model.Key) {
	p := key.Partition()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.keys[p], key)
	delete(h.answers, key)
	h.routes[p].want(key, false)
}

// Wake receives when Drain may have answers.
func (h *Holders) Wake() <-chan struct{} { return h.wake }

// Drain returns the answers that have come: the latest for each key.
func (h *Holders) Drain() []model.Answer {
	h.mu.Lock()
	defer h.mu.Unlock()
	answers := slices.Collect(maps.Values(h.answers))
	h.answers = make(map[model.Key]model.Answer)
	return answers
}

// Reachable reports whether some holder of p is answering.
func (h *Holders) Reachable(p model.Partition) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.routes[p] != nil && h.routes[p].fitness&responsive != 0
}

// Reaches reports whether the shard with the given id is answering.
func (h *Holders) Reaches(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for p := range h.peers {
		if p.status.GetId() == id && p.fitness&responsive != 0 {
			return true
		}
	}
	return false
}

// Stale reports whether some partition has no holder that answers and follows etcd.
func (h *Holders) Stale() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stale
}

// syncTimeout is how long a shard is asked to keep one sync. A longer wait asks again.
const syncTimeout = 30 * time.Second

// Await returns once Drain has, or has had, the answers for every write up to p. It
// cannot while any partition has no holder.
func (h *Holders) Await(ctx context.Context, p model.Position) error {
	for ctx.Err() == nil {
		if h.trySync(ctx, p) {
			return nil
		}
	}
	return ctx.Err()
}

// trySync asks the peers that are in use, and gives up if that changes meanwhile.
func (h *Holders) trySync(ctx context.Context, p model.Position) bool {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	request := &link.Sync{Position: link.NewPosition(p), TimeoutMillis: time.Until(deadline).Milliseconds() + 1, Traceparent: telemetry.Traceparent(ctx)}

	h.mu.Lock()
	rerouted := h.rerouted
	synced := make(map[*peer]<-chan struct{}) // for no peer, a channel that never receives
	for _, route := range h.routes {
		if _, ok := synced[route]; !ok {
			var forget func()
			synced[route], forget = route.sync(request)
			defer func() {
				h.mu.Lock()
				defer h.mu.Unlock()
				forget()
			}()
		}
	}
	h.mu.Unlock()

	for _, done := range synced {
		select {
		case <-done:
		case <-rerouted:
			return false
		case <-ctx.Done():
			return false
		}
	}
	select {
	case <-rerouted:
		return false
	default:
		return true
	}
}
