// Package replicas is a router's link to the shards. It keeps one stream to each, and
// subscribes to each record at the best of those that hold it.
//
// Each shard says for itself what it has loaded, and passes on the roster, so this needs
// no etcd and never asks a shard that cannot answer.
package replicas

import (
	"context"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/credentials"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/recent"
)

// Config is what [Client] needs.
type Config struct {
	// ID is the router's name, and its shard's if it is inside one.
	ID string
	// Local links to the shard in this process. It is nil for a lone router.
	Local func(context.Context) link.End[link.Up, link.Down]
	// Seeds are addresses at which to learn the roster, when no shard is linked.
	Seeds       []string
	Credentials credentials.TransportCredentials
	// Health, if set, completes each report, and returns what goes with it.
	Health func(*shinglev1.Router) *model.Health
	// Tracer is nil if nothing is traced.
	Tracer trace.Tracer
	Log    *slog.Logger
}

// Envoys are those that the router serves.
type Envoys interface {
	// Wait returns once they have a change, or fails as a [link.BarrierResult] can say.
	// It returns the instances of those that it has heard from.
	Wait(context.Context, model.Change) (instances []string, err error)
	// Holding returns those that hold a name, and loads it into none.
	Holding(context.Context, hostname.Name) model.Holding
	// Hottest returns up to n of the names that they use most.
	Hottest(ctx context.Context, n int) model.Heat
	// Unsurveyed returns the shared wildcards that they use whose surveys are not over.
	Unsurveyed() []string
	// SetTickets gives them the keys of session tickets, unless they have later ones.
	SetTickets(keys [][]byte, rotated time.Time)
	List() []*shinglev1.Envoy
}

// Client implements the router's Link. It is safe for concurrent use.
type Client struct {
	Config
	instance string        // tells this run of the router from others
	wake     chan struct{} // there are answers to drain
	review   chan struct{} // tells Run that the roster or the peers have changed
	linked   chan struct{}

	// mu guards these, and all that is in the peers. It is never held across I/O.
	mu        sync.Mutex
	roster    *model.Roster
	peers     map[*peer]struct{}
	routes    [model.Partitions]*peer          // nil where no peer serves the partition
	rerouted  chan struct{}                    // closed and replaced when a route changes
	confirmed [model.Partitions]model.Position // of the latest change that a wait has found in effect
	keys      [model.Partitions]map[model.Key]struct{}
	answers   map[model.Key]model.Answer
	followed  map[model.Key]func(model.Answer) // see Follow
	unheld    bool                             // some partition has no replica that answers
	stale     bool
	reach     reach
	leaving   bool
	verdicts  recent.Map[finding, *model.Verdict]
	departed  recent.Map[string, *shinglev1.Envoy] // by instance
	lookups   recent.Map[model.Key, *lookup]
}

// New returns a link to no shards, until [Client.Run] is called.
func New(c Config) *Client {
	return &Client{
		Config:   c,
		instance: strconv.FormatUint(rand.Uint64(), 36),
		wake:     make(chan struct{}, 1),
		review:   make(chan struct{}, 1),
		linked:   make(chan struct{}),
		peers:    make(map[*peer]struct{}),
		rerouted: make(chan struct{}),
		followed: make(map[model.Key]func(model.Answer)),
		answers:  make(map[model.Key]model.Answer),
		unheld:   true,
		stale:    true,
		reach:    reach{isolation: model.IsolatedPartial, partial: time.Now(), complete: make(chan struct{})},
		verdicts: recent.Map[finding, *model.Verdict]{Limit: keptVerdicts},
		departed: recent.Map[string, *shinglev1.Envoy]{Limit: keptDepartures},
		lookups:  recent.Map[model.Key, *lookup]{Limit: telemetry.KeptLookups},
	}
}

// Linked is closed the first time that any partition has a replica.
func (h *Client) Linked() <-chan struct{} { return h.linked }

// Complete is closed the first time that every partition has a replica, and any shard that
// may have a newer copy has had time to link.
func (h *Client) Complete() <-chan struct{} { return h.reach.complete }

// Subscribe asks for a record's answer, now and whenever it changes.
func (h *Client) Subscribe(key model.Key) {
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

// Follow subscribes to keys for good, and has their answers given to receive in place of
// [Client.Drain]. They may repeat, or be out of order. receive must not block, or call h.
func (h *Client) Follow(keys []model.Key, receive func(model.Answer)) {
	for _, key := range keys {
		h.mu.Lock()
		h.followed[key] = receive
		h.mu.Unlock()
		h.Subscribe(key)
	}
}

// Unsubscribe undoes Subscribe.
func (h *Client) Unsubscribe(key model.Key) {
	p := key.Partition()
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.keys[p], key)
	delete(h.answers, key)
	h.routes[p].want(key, false)
}

// Wake receives when Drain may have answers.
func (h *Client) Wake() <-chan struct{} { return h.wake }

// Drain returns the answers that have come: the latest for each key.
func (h *Client) Drain() []model.Answer {
	h.mu.Lock()
	defer h.mu.Unlock()
	answers := slices.Collect(maps.Values(h.answers))
	h.answers = make(map[model.Key]model.Answer)
	return answers
}

// Reachable reports whether some replica of p is answering.
func (h *Client) Reachable(p model.Partition) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.routes[p] != nil && h.routes[p].responsive
}

// Reaches reports whether the shard with the given id is answering.
func (h *Client) Reaches(id string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for p := range h.peers {
		if p.status.GetId() == id && p.responsive {
			return true
		}
	}
	return false
}

// Stale reports whether some partition has no replica that answers and follows etcd.
func (h *Client) Stale() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.stale
}
