package ondemand_test

import (
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
	"github.com/shingle-proxy/shingle/ondemand/delta"
	"github.com/shingle-proxy/shingle/ondemand/envoymodel"
)

func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "3000", "rapid.steps": "80", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil { // the command line, parsed later, still wins
			os.Exit(2)
		}
	}
	goleak.VerifyTestMain(m)
}

var (
	simulatedNames = []string{"a.test", "b.test", "c.w.test", "d.w.test"}
	// Those with "bad" in them, and the one with origin z, are what some Envoys reject.
	simulatedVersions = []string{"x", "x/2", "y", "x+y", "x/raw", "p+q+r/wide", "z", "x/bad", "y/raw-bad"}
	simulatedSecrets  = []string{"1", "2", "bad"}
)

const simulatedWildcard = "*.w.test"

// A simulation is a world in which things happen at random.
type simulation struct {
	*world
	revision int
	sites    map[model.Version]*render.Site
}

// TestEnvoyEndsWithWhatTheCatalogHas interleaves visits, edits, delays, rejections and
// cuts at random. The model Envoy checks each response on the way.
func TestEnvoyEndsWithWhatTheCatalogHas(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newSimulation(t)
		t.Repeat(s.actions())
		s.finish()
	})
}

func newSimulation(t *rapid.T) *simulation {
	s := &simulation{world: newWorld(t), sites: make(map[model.Version]*render.Site)}
	evicts := rapid.Bool().Draw(t, "evicts")
	s.configure(func(c *render.Settings) {
		if evicts {
			s.limits.Missing, s.limits.Waiting = 2, 3
			c.Budget, c.IdleTimeout = roomFor(rapid.IntRange(1, 8).Draw(t, "room")), time.Duration(rapid.IntRange(1, 300).Draw(t, "idle"))*time.Second
		}
		if rapid.Bool().Draw(t, "has chains") {
			s.tickets, c.Promote = render.Tickets([][]byte{{0}}), 1
		}
	})
	if rapid.Bool().Draw(t, "rejects") {
		for _, bad := range []*render.Resource{site("z").Clusters[0].Resource, secret("bad"), site("x/bad").Table, site("y/raw-bad").Table} {
			s.envoy.Refuses[bad.Hash] = true
		}
	}
	for _, id := range []string{"one", "two"} {
		s.editSite(t, id)
		if rapid.Bool().Draw(t, "has a fallback") {
			s.source.fallbacks[tableOf(id)] = s.version(t, id)
		}
	}
	s.connect()
	return s
}

func (s *simulation) version(t *rapid.T, siteID string) delta.Routes {
	s.revision++
	r := routes(siteID, rapid.SampledFrom(simulatedVersions).Draw(t, "version"), s.revision)
	s.sites[r.From] = r.Site
	return r
}

func (s *simulation) editSite(t *rapid.T, id string) { s.source.edit(id, s.version(t, id)) }

func (s *simulation) editName(t *rapid.T, name string) {
	s.revision++
	entry := delta.Entry{Known: true, Position: at(s.revision)}
	if rapid.IntRange(0, 3).Draw(t, "served") > 0 {
		entry = served(rapid.SampledFrom([]string{"one", "two"}).Draw(t, "site"), rapid.SampledFrom(simulatedSecrets).Draw(t, "secret"), s.revision)
		switch {
		case name == simulatedWildcard:
			entry.Table, entry.Label, entry.Exceptions = "", nil, rapid.SampledFrom([][]string{nil, {"c"}}).Draw(t, "exceptions")
		case rapid.IntRange(0, 4).Draw(t, "suspended") == 0:
			entry.Table = render.FixedTable("suspended")
			s.source.sites[entry.Table], s.source.fallbacks[entry.Table] = delta.Routes{Site: render.Policies{}.Suspended(0)}, delta.Routes{Site: render.Unavailable}
		default:
			entry.Shared = strings.HasSuffix(name, simulatedWildcard[1:]) && rapid.Bool().Draw(t, "borrows")
		}
	}
	s.source.set(name, entry)
}

// turn gives the stream up to n requests, and checks what it makes of sites.
func (s *simulation) turn(n int) {
	if _, err := s.serve(n); err != nil {
		s.t.Fatalf("%v", err)
	}
	for _, o := range s.stream.Outcomes() {
		if site := s.sites[o.Version]; site != nil && s.refuses(site) != (o.Reason != "") {
			s.t.Fatalf("found %+v", o)
		}
	}
}

func (s *simulation) actions() map[string]func(*rapid.T) {
	names, records := rapid.SampledFrom(simulatedNames), rapid.SampledFrom(append(simulatedNames, simulatedWildcard))
	return map[string]func(*rapid.T){
		"edit":      func(t *rapid.T) { s.editName(t, records.Draw(t, "name")) },
		"edit site": func(t *rapid.T) { s.editSite(t, rapid.SampledFrom([]string{"one", "two"}).Draw(t, "site")) },
		"delete amid a flush": func(t *rapid.T) {
			s.source.afterLookup = func(name hostname.Name) { s.source.set(name.String(), delta.Entry{Known: true}) }
			s.turn(rapid.IntRange(0, 8).Draw(t, "requests"))
			s.source.afterLookup = nil
		},
		"doubt": func(t *rapid.T) { s.source.set(records.Draw(t, "name"), delta.Entry{}) },
		"handshake": func(t *rapid.T) {
			name := names.Draw(t, "name")
			s.handshake(rapid.SampledFrom([]string{name, strings.ToUpper(name), name + "."}).Draw(t, "spelling"))
		},
		"request":  func(t *rapid.T) { s.request(names.Draw(t, "name")) },
		"serve":    func(t *rapid.T) { s.turn(rapid.IntRange(0, 8).Draw(t, "requests")) },
		"deliver":  func(t *rapid.T) { s.deliver(rapid.IntRange(1, 8).Draw(t, "responses")) },
		"run":      func(*rapid.T) { s.turn(math.MaxInt); s.deliver(math.MaxInt) },
		"run on":   func(*rapid.T) { s.rest(0) },
		"catch up": func(*rapid.T) { s.stream.Admit(); s.catchUp() },
		"time":     func(t *rapid.T) { s.now = s.now.Add(time.Duration(rapid.IntRange(1, 40).Draw(t, "s")) * time.Second) },
		"rotate": func(*rapid.T) {
			if s.revision++; s.tickets != nil {
				s.tickets = render.Tickets([][]byte{fmt.Append(nil, s.revision)})
				s.stream.SetTickets(s.tickets)
			}
		},
		"reconnect": func(t *rapid.T) { s.queued = rapid.Bool().Draw(t, "queued"); s.connect() },
	}
}

// rest runs until nothing is due within a horizon.
func (s *simulation) rest(horizon time.Duration) {
	end := s.now.Add(horizon)
	for round := 0; ; round++ {
		s.deliver(math.MaxInt)
		s.turn(math.MaxInt)
		if len(s.down) == 0 {
			deadline, ok := s.stream.Deadline()
			if !ok || deadline.After(end) {
				return
			}
			s.now = timeutil.Later(s.now, deadline)
		}
		if round == 200 {
			s.t.Fatalf("the stream does not come to rest: it has spent %d of %d, and sends %.300v", s.stream.Spent(), s.settings.Budget, s.down)
		}
	}
}

func (s *simulation) finish() {
	var all []hostname.Name
	for name, entry := range s.source.entries {
		all = append(all, name)
		if !entry.Known {
			s.source.set(name.String(), delta.Entry{Known: true, Position: at(s.revision)})
		}
	}
	slices.SortFunc(all, hostname.Compare)
	s.turn(math.MaxInt)
	s.stream.Admit()
	s.catchUp()
	barrier := s.stream.Barrier(model.Key{}, nil, all...)
	s.rest(300 * time.Millisecond) // listeners are paced
	if passed, _ := barrier.Passed(); !passed {
		s.t.Fatalf("the stream is at rest, and a wait has not ended")
	}
	s.checkNames()
	s.rest(2 * time.Second)
	if spent := s.stream.Spent(); spent > s.settings.Budget && len(s.envoy.Plan.Chains) == 0 {
		s.t.Fatalf("%d bytes are spent, of %d", spent, s.settings.Budget)
	}
	s.rest(time.Hour)
	s.checkAtRest()

	// With no visitors, all of it goes in the end, but for a wildcard's chain.
	s.rest(100_000 * time.Hour)
	s.source.set(simulatedWildcard, delta.Entry{Known: true, Position: at(s.revision)})
	s.rest(100_000 * time.Hour)
	left := slices.Concat(s.envoy.Listed(render.SecretType), s.envoy.Listed(render.HostType), s.envoy.Listed(render.ClusterType), s.source.watched())
	left = slices.DeleteFunc(left, func(name string) bool {
		return strings.HasPrefix(name, delta.MarkerPrefix) || strings.HasSuffix(name, "/*") || name == render.MissCluster || name == render.PagesCluster
	})
	if len(left)+len(s.envoy.Clusters)+len(s.envoy.Plan.Chains) > 0 || s.stream.Spent() != 0 {
		s.t.Fatalf("left over: %v, tables %v, chains %v, and %d bytes", left, sorted(s.envoy.Clusters), s.envoy.Plan.Chains, s.stream.Spent())
	}
}

func (w *world) refuses(site *render.Site) bool {
	return w.envoy.Refuses[site.Table.Hash] || slices.ContainsFunc(site.Clusters, func(c render.Cluster) bool { return w.envoy.Refuses[c.Hash] })
}

// best returns the routes that Envoy should end with for an entry that is served.
func (w *world) best(entry delta.Entry) *render.Site {
	for _, site := range []*render.Site{w.source.sites[entry.Table].Site, w.source.fallbacks[entry.Table].Site} {
		if site != nil && !w.refuses(site) {
			return site
		}
	}
	return render.Unavailable
}

// checkNames compares what Envoy has with what it would have been given from scratch.
func (w *world) checkNames() {
	e := w.envoy
	for _, typeURL := range envoymodel.Types {
		if waiting := sorted(e.Waiting[typeURL]); len(waiting) > 0 {
			w.t.Fatalf("left waiting: %v", waiting)
		}
	}
	for name, entry := range w.source.entries {
		if entry.Table != "" && e.Denies(name) {
			w.t.Fatalf("Envoy answers 404 for %s", name)
		}
	}
	names := e.Stubs()
	for spelling, held := range e.Content[render.SecretType] {
		if name, ok := hostname.FromWire(spelling); ok {
			w.checkSecret(name, held)
			names = append(names, name)
		}
	}
	for _, name := range names {
		entry := w.source.entry(name)
		if entry.Table == "" || e.Stub(name) != render.Stub(entry.Table, render.OnlyHTTPS, label).Hash {
			w.t.Fatalf("the stub of %s is out of date", name)
		}
		want := w.best(entry)
		if e.Routes(name) != want.Table.Hash {
			w.t.Fatalf("the route table of %s is out of date", name)
		}
		if slices.ContainsFunc(want.Clusters, func(c render.Cluster) bool { return e.Content[render.ClusterType][c.Name] != c.Hash }) {
			w.t.Fatalf("%s lacks a cluster", name)
		}
	}
	for _, c := range e.Plan.Chains {
		if name := hostname.MustParse(c.Name); c.TCP || c.QUIC {
			w.checkSecret(name, e.Content[render.SecretType][render.ChainSecretPrefix+c.Name])
			if !slices.Equal(c.Exceptions, w.source.entry(name).Exceptions) || e.Content[render.SecretType][render.TicketsSecret] != w.tickets.Hash {
				w.t.Fatalf("the chain of %s is out of date", name)
			}
		}
	}
}

func (w *world) checkSecret(name hostname.Name, held render.Hash) {
	if want := w.source.entry(name).Secret; want == nil || want.Hash != held && !w.envoy.Refuses[want.Hash] {
		w.t.Fatalf("a secret of %s is out of date", name)
	}
}

// checkAtRest also checks that no cluster is kept for which there is no use.
func (w *world) checkAtRest() {
	w.checkNames()
	used := map[string]bool{render.MissCluster: true, render.PagesCluster: true}
	for _, clusters := range w.envoy.Clusters {
		for _, cluster := range clusters {
			used[cluster] = true
		}
	}
	if held := sorted(w.envoy.Content[render.ClusterType]); !slices.Equal(held, sorted(used)) {
		w.t.Fatalf("Envoy has clusters %v, and uses %v", held, sorted(used))
	}
}

func TestAWaitIsNotStarvedByLaterChanges(t *testing.T) {
	w := newWorld(t)
	w.start()
	var names []hostname.Name
	for i := range 2000 {
		names = append(names, hostname.MustParse(fmt.Sprint("d", i, ".test")))
		w.source.set(names[i].String(), served("x", "one", 1))
		w.handshake(names[i].String())
	}
	w.exchange()
	w.stream.Invalidate(names...)
	barrier := w.stream.Barrier(model.Key{}, nil, names...)
	for range 100 {
		w.exchange()
		w.stream.Invalidate(names...)
		if passed, _ := barrier.Passed(); passed {
			return
		}
	}
	t.Error("the wait has not ended")
}
