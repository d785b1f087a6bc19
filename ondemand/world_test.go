package ondemand_test

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/ondemand/delta"
	"github.com/shingle-proxy/shingle/ondemand/envoymodel"
)

var settings = render.Settings{
	HTTPS: netip.MustParseAddrPort("127.0.0.1:443"), PublicHTTPSPort: 443, Tables: 2,
	Budget: render.DefaultBudget, IdleTimeout: 1000 * time.Hour,
}

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// A world is a stream between a source and a model Envoy, with a clock, and the
// messages that are on their way in each direction.
type world struct {
	t        envoymodel.Failer
	now      time.Time
	limits   delta.Limits
	settings render.Settings
	preload  []string
	tickets  *render.Resource
	// queued has a new stream wait for its turn.
	queued  bool
	source  *source
	envoy   *envoymodel.Envoy
	watcher ondemand.Watcher
	stream  *delta.Stream
	up      []*delta.Request
	down    []*delta.Response
}

func newWorld(t envoymodel.Failer) *world {
	return &world{t: t, now: time.Unix(0, 0), limits: delta.DefaultLimits, settings: settings, source: newSource(), envoy: envoymodel.New(t, settings)}
}

// configure changes the settings of an Envoy that has yet to start.
func (w *world) configure(change func(*render.Settings)) {
	change(&w.settings)
	w.envoy = envoymodel.New(w.t, w.settings)
}

// connect starts a stream, in place of any that there was. What was on its way is lost.
func (w *world) connect() {
	if w.stream != nil {
		w.stream.Close()
	}
	w.now = w.now.Add(time.Millisecond)
	w.watcher = w.source.NewWatcher()
	w.stream = delta.NewStream(delta.Config{Catalog: w.watcher, Settings: w.settings, Limits: w.limits, Preload: w.preload})
	w.stream.SetTickets(w.tickets)
	if !w.queued {
		w.stream.Admit()
	}
	w.up, w.down = w.envoy.Connect(), nil
}

// serve gives the stream up to n requests and all changes, and returns what it sends.
func (w *world) serve(n int) ([]*delta.Response, error) {
	for ; n > 0 && len(w.up) > 0; n-- {
		req := w.up[0]
		w.up = w.up[1:]
		if err := w.stream.Receive(req, w.now); err != nil {
			return nil, fmt.Errorf("receive: %w", err)
		}
	}
	w.watcher.Changes().Tell(w.stream)
	responses := w.stream.Flush(w.now)
	w.down = append(w.down, responses...)
	return responses, nil
}

// deliver gives Envoy up to n responses.
func (w *world) deliver(n int) {
	w.t.Helper()
	for ; n > 0 && len(w.down) > 0; n-- {
		w.up = append(w.up, w.envoy.Apply(w.down[0])...)
		w.down = w.down[1:]
	}
}

// start connects, and runs until the frame is open.
func (w *world) start() {
	w.connect()
	for range 3 {
		w.exchange()
	}
}

// exchange lets Envoy answer all that it has been sent, and returns how many resources it is sent next.
func (w *world) exchange() (resources int) {
	w.t.Helper()
	w.deliver(math.MaxInt)
	responses, err := w.serve(math.MaxInt)
	if err != nil {
		w.t.Fatalf("%v", err)
	}
	for _, resp := range responses {
		resources += len(resp.GetResources())
	}
	return resources
}

func (w *world) handshake(spelling string) {
	w.up = append(w.up, w.envoy.Need(render.SecretType, spelling)...)
}

func (w *world) request(name string) {
	w.up = append(w.up, w.envoy.Request(hostname.MustParse(name))...)
}

func (w *world) catchUp() { w.stream.CaughtUp(w.stream.Inherited(), model.PartitionSet{}) }
