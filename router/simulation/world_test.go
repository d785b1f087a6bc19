package simulation

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/ondemand/delta"
	"github.com/shingle-proxy/shingle/ondemand/envoymodel"
	"github.com/shingle-proxy/shingle/router"
)

var (
	settings = render.Settings{
		HTTPS: netip.MustParseAddrPort("127.0.0.1:443"), PublicHTTPSPort: 443, Tables: 2,
		Budget: render.DefaultBudget, IdleTimeout: 1000 * time.Hour,
	}
)

// A world is two Envoys, two routers, and all that is behind them.
type world struct {
	*testing.T
	random  *rand.Rand
	now     time.Time
	store   *store
	cluster *cluster
	relays  []*relay
	envoys  []*envoy
}

func newWorld(t *testing.T, seed uint64) *world {
	t.Helper()
	w := &world{T: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0)}
	w.store = newStore(w.random)
	w.cluster = newCluster(w.random, w.store)
	for range 2 {
		l := newLink(w.cluster)
		w.relays = append(w.relays, &relay{router.New(l, noDNS{}, slog.New(slog.NewTextHandler(t.Output(), nil))), l})
	}
	for _, r := range w.relays {
		e := &envoy{Envoy: envoymodel.New(w, settings), w: w, floors: map[resource]floors{}}
		e.connect(r)
		w.envoys = append(w.envoys, e)
	}
	return w
}

type noDNS struct{}

func (noDNS) Allows(netip.Addr, []netip.Prefix) bool                                  { return true }
func (noDNS) Follow(context.Context, string, []netip.Prefix, func(origin.Resolution)) {}

// A relay is a router and its link.
type relay struct {
	*router.Router
	link *link
}

// learn gives the router up to n answers.
func (r *relay) learn(n int) {
	r.link.arrive(n)
	_ = r.Sync(context.Background(), model.Position{}) // the link is never behind that
}

// An envoy is the model, its stream, and the messages on their way between the two.
type envoy struct {
	*envoymodel.Envoy
	w      *world
	floors map[resource]floors

	relay    *relay
	watcher  ondemand.Watcher
	stream   *delta.Stream
	caughtUp model.Position
	opening  int // how many of up open the stream
	up       []*delta.Request
	down     []*delta.Response
}

// connect starts a stream, in place of any that there was. What was on its way is lost.
func (e *envoy) connect(r *relay) {
	if e.stream != nil {
		e.stream.Close()
	}
	e.w.now = e.w.now.Add(time.Millisecond)
	e.relay, e.watcher, e.caughtUp = r, r.NewWatcher(), model.Position{}
	e.stream = delta.NewStream(delta.Config{Catalog: e.watcher, Settings: settings, Limits: delta.DefaultLimits})
	e.stream.Admit()
	e.up, e.down = e.Connect(), nil
	e.opening = len(e.up)
}

func (e *envoy) handshake(name string) { e.up = append(e.up, e.Need(render.SecretType, name)...) }

func (e *envoy) request(name string) { e.up = append(e.up, e.Request(hostname.MustParse(name))...) }

// nextRequest takes the oldest request of some type. Envoy keeps each type in order,
// but holds back one while it is busy with another.
func (e *envoy) nextRequest() *delta.Request {
	i := 0
	e.opening--
	if e.opening < 0 {
		typeURL := pick(e.w.random, e.up).GetTypeUrl()
		i = slices.IndexFunc(e.up, func(req *delta.Request) bool { return req.GetTypeUrl() == typeURL })
	}
	req := e.up[i]
	e.up = slices.Delete(e.up, i, i+1)
	return req
}

// serve is a turn of the server's loop, with up to n requests.
func (e *envoy) serve(n int) {
	for ; n > 0 && len(e.up) > 0; n-- {
		if err := e.stream.Receive(e.nextRequest(), e.w.now); err != nil {
			e.w.Fatalf("%v", err)
		}
	}
	if p := e.stream.Inherited(); p != e.caughtUp && e.relay.Sync(context.Background(), p) == nil {
		e.caughtUp = p
		e.stream.CaughtUp(p, model.PartitionSet{})
	}
	changes := e.watcher.Changes()
	slices.SortFunc(changes.Names, hostname.Compare)
	changes.Tell(e.stream)
	e.down = append(e.down, e.stream.Flush(e.w.now)...)
}

// deliver gives Envoy up to n responses, and checks what each does to it.
func (e *envoy) deliver(n int) {
	for ; n > 0 && len(e.down) > 0; n-- {
		before := e.holdings()
		e.up = append(e.up, e.Apply(e.down[0])...)
		e.down = e.down[1:]
		e.checkProgress(before)
	}
}
