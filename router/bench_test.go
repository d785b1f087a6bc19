package router_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/ondemand/delta"
	"github.com/shingle-proxy/shingle/router"
)

// These measure a router and its streams, between shards and Envoys that take no time.

// BenchmarkCold is the work for one name that nobody holds.
func BenchmarkCold(b *testing.B) {
	for _, shape := range []string{"shared", "own"} {
		b.Run("site="+shape, func(b *testing.B) {
			f := newFleet(b)
			f.ownSites = shape == "own"
			e := f.connect()
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				e.load(i)
			}
			b.ReportMetric(float64(f.subscribes)/float64(b.N), "subscribes/op")
		})
	}
}

// BenchmarkSiteEdit takes an edit to the 10,000 hosts that one Envoy has of a site.
func BenchmarkSiteEdit(b *testing.B) {
	const hosts = 10_000
	f := newFleet(b)
	e := f.connect()
	for i := range hosts {
		e.load(i)
	}
	b.ReportAllocs()
	for b.Loop() {
		f.revision++
		f.due = append(f.due, model.SiteKey("0", "web"))
		if sent := e.settle(); sent != hosts {
			b.Fatalf("%d resources were sent", sent)
		}
	}
}

// BenchmarkHeld is the heap that a name takes once, and for each Envoy that holds it.
func BenchmarkHeld(b *testing.B) {
	const envoys, names = 20, 1000
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		f := newFleet(b)
		var fleet []*idealEnvoy
		grows := func(by func(envoy int)) float64 {
			before := heap()
			for i := range envoys {
				by(i)
			}
			return (heap() - before) / envoys
		}
		load := func(e *idealEnvoy, envoy int) {
			for i := range names {
				e.load(envoy*names + i)
			}
		}
		empty := grows(func(int) { fleet = append(fleet, f.connect()) })
		first := grows(func(i int) { load(fleet[i], i) })
		second := grows(func(i int) { fleet = append(fleet, f.connect()); load(fleet[envoys+i], i) })
		b.ReportMetric(empty, "B/stream")
		b.ReportMetric((second-empty)/names, "B/held")
		b.ReportMetric((first-second+empty)/names, "B/distinct")
		for _, e := range fleet {
			e.Close()
		}
	}
}

// A fleet is a router, and a link that makes up records of a real size as they are asked for.
type fleet struct {
	*router.Router
	b          *testing.B
	ownSites   bool // each domain has a tenant, site and origin of its own
	revision   int64
	due        []model.Key
	subscribes int
}

func newFleet(b *testing.B) *fleet {
	b.Helper()
	f := &fleet{b: b, revision: 1}
	f.Router = router.New(f, f, slog.New(slog.DiscardHandler))
	return f
}

func (f *fleet) Subscribe(key model.Key)                                               { f.due, f.subscribes = append(f.due, key), f.subscribes+1 }
func (*fleet) Unsubscribe(model.Key)                                                   {}
func (*fleet) Wake() <-chan struct{}                                                   { return nil }
func (*fleet) Await(context.Context, model.Position) error                             { return nil }
func (*fleet) Reachable(model.Partition) bool                                          { return true }
func (*fleet) Allows(netip.Addr, []netip.Prefix) bool                                  { return true }
func (*fleet) Follow(context.Context, string, []netip.Prefix, func(origin.Resolution)) {}

func (f *fleet) Drain() (answers []model.Answer) {
	for _, key := range f.due {
		answers = append(answers, f.answer(key))
	}
	f.due = nil
	return answers
}

func (f *fleet) answer(key model.Key) model.Answer {
	a, meta := model.Answer{Key: key, Position: model.Position{Epoch: 1, Revision: f.revision}}, &model.Meta{Uid: 1, Generation: 1}
	switch tenant, _, _ := strings.Cut(key.ID, "/"); {
	case key.Kind == model.KindChain:
		a.Record = &model.Chain{Certificates: [][]byte{make([]byte, 1100)}}
	case key.Kind == model.KindTenant:
		a.Record = &model.Tenant{Meta: meta, Id: tenant}
	case key.Kind == model.KindSite:
		url := "http://192.0.2.1"
		if f.ownSites {
			url = fmt.Sprintf("http://[2001:db8::%x:%x]", rand.N(1<<16), rand.N(1<<16))
		}
		a.Record = &model.Site{Meta: meta, Tenant: tenant, Id: "web", Config: &shinglev1.SiteConfig{
			Origins:         map[string]*shinglev1.Origin{"app": {Url: url}},
			ResponseHeaders: &shinglev1.HeaderChanges{Set: map[string]string{"edit": fmt.Sprint(f.revision)}},
		}}
	case strings.HasPrefix(key.ID, "www."):
		tenant = "0"
		if f.ownSites {
			tenant = strings.Split(key.ID, ".")[1]
		}
		a.PrivateKey, a.Record = make([]byte, 138), &model.Domain{
			Meta: meta, Hostname: strings.Clone(key.ID), Tenant: tenant, TenantUid: 1,
			Site: &model.SiteRef{Tenant: tenant, Id: "web", Uid: 1, Generation: 1},
			Certificate: &model.Certificate{
				Leaf: bytes.Repeat([]byte(key.ID), 24), Key: &model.Sealed{Box: make([]byte, 166)}, ChainId: strings.Repeat("c", 32),
			},
		}
	}
	return a
}

// An idealEnvoy accepts everything, and keeps nothing.
type idealEnvoy struct {
	*delta.Stream
	fleet   *fleet
	watcher ondemand.Watcher
}

func (f *fleet) connect() *idealEnvoy {
	e := &idealEnvoy{fleet: f, watcher: f.NewWatcher()}
	settings := render.Settings{Tables: render.DefaultTables, Budget: render.MaxBudget, IdleTimeout: time.Hour}
	e.Stream = delta.NewStream(delta.Config{Catalog: e.watcher, Settings: settings, Limits: delta.DefaultLimits})
	e.Admit()
	e.send(&delta.Request{TypeUrl: render.ScopeType, InitialResourceVersions: map[string]string{render.EntryTable: "1"}}, &delta.Request{TypeUrl: render.HostType})
	e.settle()
	return e
}

func (e *idealEnvoy) send(requests ...*delta.Request) {
	for _, req := range requests {
		if err := e.Receive(req, time.Time{}); err != nil {
			e.fleet.b.Fatal(err)
		}
	}
}

func (e *idealEnvoy) load(i int) {
	e.send(&delta.Request{TypeUrl: render.SecretType, ResourceNamesSubscribe: []string{fmt.Sprintf("www.c%08d.test", i)}})
	if sent := e.settle(); sent < 2 {
		e.fleet.b.Fatalf("%d resources were sent", sent)
	}
}

// settle runs until nothing is due, and returns how many resources that took.
func (e *idealEnvoy) settle() (sent int) {
	for again := true; again; {
		responses := e.Flush(time.Time{})
		for _, resp := range responses {
			sent += len(resp.GetResources())
			e.send(&delta.Request{TypeUrl: resp.GetTypeUrl(), ResponseNonce: resp.GetNonce()})
		}
		again = len(responses) > 0 || len(e.fleet.due) > 0
		if len(e.fleet.due) > 0 {
			_ = e.fleet.Sync(context.Background(), model.Position{}) // the link never fails
			e.watcher.Changes().Tell(e.Stream)
		}
	}
	return sent
}
