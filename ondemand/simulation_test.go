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

// TestEnvoyEndsWithWhatTheCatalogHas interleaves visits, edits, delays, rejections and
// cuts at random. The model Envoy checks each response on the way.
func TestEnvoyEndsWithWhatTheCatalogHas(t *testing.T) {
	names := rapid.SampledFrom([]string{"a.test", "b.test", "c.test", "d.test"})
	var sites []delta.Entry
	for _, description := range []string{"x", "x/2", "y", "x+y", "z", "x/bad", "y/bad", "x/raw", "y/raw-bad"} {
		sites = append(sites, served(description, "", 0))
	}
	sites = append(sites, wide("p+q+r"))
	badHosts := []delta.Entry{sites[5], sites[6], sites[8]}
	secrets := []*render.Resource{secret("1"), secret("2"), secret("bad")}

	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		if rapid.Bool().Draw(t, "evicts") {
			w.limits.Missing, w.limits.Waiting = 2, 3
			w.configure(func(s *render.Settings) {
				s.Budget, s.IdleTimeout = roomFor(rapid.IntRange(1, 8).Draw(t, "room")), time.Duration(rapid.IntRange(1, 300).Draw(t, "idle"))*time.Second
			})
		}
		if rapid.Bool().Draw(t, "rejects") {
			w.envoy.Refuses[sites[4].Site.Clusters[0].Hash], w.envoy.Refuses[secrets[2].Hash] = true, true
			for _, bad := range badHosts {
				w.envoy.Refuses[bad.Site.For(label).Hash] = true
			}
			for _, site := range sites {
				if rapid.Bool().Draw(t, "has a fallback") {
					w.source.fallbacks[site.From.Site] = rapid.SampledFrom(sites[:7]).Draw(t, "fallback")
				}
			}
		}
		w.connect()
		revision := 0
		edit := func(t *rapid.T, name string) {
			revision++
			entry := delta.Entry{Known: true, Position: at(revision)}
			if rapid.IntRange(0, 3).Draw(t, "served") > 0 {
				entry = rapid.SampledFrom(sites).Draw(t, "site")
				entry.Secret, entry.Position = rapid.SampledFrom(secrets).Draw(t, "secret"), at(revision)
			}
			w.source.set(name, entry)
		}
		serve := func(n int) {
			if _, err := w.serve(n); err != nil {
				t.Fatal(err)
			}
			for _, f := range w.stream.Outcomes() {
				i := slices.IndexFunc(sites, func(e delta.Entry) bool { return e.From.Site == f.Version })
				if i >= 0 && w.refuses(sites[i].Site) != (f.Reason != "") {
					t.Fatalf("found %+v", f)
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"edit": func(t *rapid.T) { edit(t, names.Draw(t, "name")) },
			"delete amid a flush": func(t *rapid.T) {
				w.source.afterLookup = func(name hostname.Name) { w.source.set(name.String(), delta.Entry{Known: true}) }
				serve(rapid.IntRange(0, 8).Draw(t, "requests"))
				w.source.afterLookup = nil
			},
			"doubt": func(t *rapid.T) { w.source.set(names.Draw(t, "name"), delta.Entry{}) },
			"handshake": func(t *rapid.T) {
				name := names.Draw(t, "name")
				spelling := rapid.SampledFrom([]string{name, strings.ToUpper(name), name + "."}).Draw(t, "spelling")
				w.up = append(w.up, w.envoy.Need(render.SecretType, spelling)...)
			},
			"request": func(t *rapid.T) {
				table := render.TableName(rapid.IntRange(0, settings.Tables-1).Draw(t, "table"))
				w.up = append(w.up, w.envoy.Need(render.HostType, table+"/"+names.Draw(t, "name"))...)
			},
			"serve":     func(t *rapid.T) { serve(rapid.IntRange(0, 8).Draw(t, "requests")) },
			"deliver":   func(t *rapid.T) { w.deliver(rapid.IntRange(1, 8).Draw(t, "responses")) },
			"run":       func(*rapid.T) { serve(math.MaxInt); w.deliver(math.MaxInt) },
			"catch up":  func(*rapid.T) { w.stream.CaughtUp(w.stream.Inherited()) },
			"time":      func(t *rapid.T) { w.now = w.now.Add(time.Duration(rapid.IntRange(1, 40).Draw(t, "s")) * time.Second) },
			"reconnect": func(*rapid.T) { w.connect() },
		})

		var all []hostname.Name
		for name, entry := range w.source.entries {
			all = append(all, name)
			if !entry.Known {
				w.source.set(name.String(), delta.Entry{Known: true, Position: at(revision)})
			}
		}
		slices.SortFunc(all, hostname.Compare)
		serve(math.MaxInt)
		w.stream.CaughtUp(w.stream.Inherited())
		barrier := w.stream.Barrier(model.Key{}, all...)
		rest := func(horizon time.Duration) {
			end := w.now.Add(horizon)
			for round := 0; ; round++ {
				w.deliver(math.MaxInt)
				serve(math.MaxInt)
				if len(w.down) == 0 {
					deadline, ok := w.stream.Deadline()
					if !ok || deadline.After(end) {
						return
					}
					w.now = deadline
				}
				if round == 200 {
					t.Fatalf("the stream does not come to rest: after %v, it has spent %d of %d, and sends %.300v", w.now.Sub(end)+horizon, w.stream.Spent(), w.settings.Budget, w.down)
				}
			}
		}
		rest(0)
		if passed, _ := barrier.Passed(); !passed {
			t.Fatal("the stream is at rest, and a wait has not ended")
		}
		w.checkHosts()
		rest(2 * time.Second)
		if spent := w.stream.Spent(); spent > w.settings.Budget {
			t.Fatalf("%d bytes are spent, of %d", spent, w.settings.Budget)
		}
		rest(time.Hour)
		w.checkAtRest()

		// With no visitors, all of it goes in the end.
		rest(100_000 * time.Hour)
		left := slices.Concat(w.envoy.Listed(render.SecretType), w.envoy.Listed(render.HostType), w.envoy.Listed(render.ClusterType), w.source.watched())
		left = slices.DeleteFunc(left, func(name string) bool { return strings.HasPrefix(name, delta.MarkerPrefix) })
		if len(left) > 0 || w.stream.Spent() != 0 {
			t.Fatalf("left over: %v, and %d bytes", left, w.stream.Spent())
		}
	})
}

func (w *world) refuses(site *render.Site) bool {
	return w.envoy.Refuses[site.For(label).Hash] || slices.ContainsFunc(site.Clusters, func(c render.Cluster) bool { return w.envoy.Refuses[c.Hash] })
}

// best returns the routes that Envoy should end with for an entry.
func (w *world) best(entry delta.Entry) *render.Site {
	for _, site := range []*render.Site{entry.Site, w.source.fallbacks[entry.From.Site].Site} {
		if site != nil && !w.refuses(site) {
			return site
		}
	}
	if entry.Site == nil {
		return nil
	}
	return render.Unavailable
}

// checkHosts compares what Envoy has with what it would have been given from scratch. It
// returns the names that it has or wants, and the clusters that those use.
func (w *world) checkHosts() (wanted, used map[string]bool) {
	e := w.envoy
	wanted, used = make(map[string]bool), make(map[string]bool)
	entry := func(resource string) delta.Entry {
		name, _ := hostname.FromWire(resource[strings.Index(resource, "/")+1:])
		wanted[name.String()] = true
		return w.source.entry(name)
	}
	for _, typeURL := range envoymodel.Types {
		if waiting := sorted(e.Waiting[typeURL]); len(waiting) > 0 {
			w.t.Fatalf("left waiting: %v", waiting)
		}
	}

	vhosts := append(sorted(e.Asked[render.HostType]), sorted(e.Content[render.HostType])...)
	for spelling, held := range e.Content[render.SecretType] {
		want := entry(spelling).Secret
		if want == nil || want.Hash != held && !e.Refuses[want.Hash] {
			w.t.Fatalf("secret %s is out of date", spelling)
		}
		name, _ := hostname.FromWire(spelling)
		if spelling == name.String() { // the host of another spelling may have been evicted
			vhosts = append(vhosts, render.TableName(settings.TableOf(spelling))+"/"+spelling)
		}
	}
	for _, name := range vhosts {
		for _, cluster := range e.Routes[name] {
			used[cluster] = true
		}
		want, held := w.best(entry(name)), e.Content[render.HostType][name]
		switch {
		case want == nil && held != 0:
			w.t.Fatalf("host %s was not removed", name)
		case want == nil:
		case want.For(label).Hash != held:
			w.t.Fatalf("host %s is out of date", name)
		default:
			for _, c := range want.Clusters {
				if e.Content[render.ClusterType][c.Name] != c.Hash {
					w.t.Fatalf("host %s lacks a cluster", name)
				}
			}
		}
	}
	return wanted, used
}

// checkAtRest also checks that nothing is kept for which there is no use.
func (w *world) checkAtRest() {
	wanted, used := w.checkHosts()
	if held := sorted(w.envoy.Content[render.ClusterType]); !slices.Equal(held, sorted(used)) {
		w.t.Fatalf("Envoy has clusters %v, and uses %v", held, sorted(used))
	}
	if watched := w.source.watched(); !slices.Equal(watched, sorted(wanted)) {
		w.t.Fatalf("the stream watches %v, and Envoy has or wants %v", watched, sorted(wanted))
	}
}

func TestADeletionAmidAFlushDoesNotOvertakeTheHost(t *testing.T) {
	w, name := newWorld(t), hostname.MustParse("a.test")
	run := func() {
		for range 4 {
			if _, err := w.serve(math.MaxInt); err != nil {
				t.Fatal(err)
			}
			w.deliver(math.MaxInt)
		}
	}
	w.source.set("a.test", served("x", "one", 1))
	w.connect()
	w.up = append(w.up, w.envoy.Need(render.SecretType, "a.test")...)
	run()

	// The host is due in the background, and then a visitor makes it urgent as well.
	w.stream.Invalidate(name)
	w.up = append(w.up, w.envoy.Need(render.HostType, "t1/a.test")...)
	w.source.afterLookup = func(hostname.Name) {
		w.source.set("a.test", delta.Entry{Known: true})
		w.source.afterLookup = nil
	}
	for range 2 { // it hears of the deletion before Envoy answers
		if _, err := w.serve(math.MaxInt); err != nil {
			t.Fatal(err)
		}
	}
	run()
	w.now = w.now.Add(time.Hour)
	run()
	w.checkAtRest()
}

func TestAWaitIsNotStarvedByLaterChanges(t *testing.T) {
	w := newWorld(t)
	w.connect()
	var names []hostname.Name
	for i := range 2000 {
		names = append(names, hostname.MustParse(fmt.Sprint("d", i, ".test")))
		w.source.set(names[i].String(), served("x", "one", 1))
		w.up = append(w.up, w.envoy.Need(render.SecretType, names[i].String())...)
	}
	flush := func() {
		if _, err := w.serve(math.MaxInt); err != nil {
			t.Fatal(err)
		}
		w.deliver(math.MaxInt)
	}
	flush()
	w.stream.Invalidate(names...)
	barrier := w.stream.Barrier(model.Key{}, names...)
	for range 100 {
		flush()
		w.stream.Invalidate(names...)
		if passed, _ := barrier.Passed(); passed {
			return
		}
	}
	t.Error("the wait has not ended")
}
