// Package envoymodel plays Envoy's side of delta xDS, without I/O, for tests.
package envoymodel

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// A Failer is a *testing.T or a *rapid.T.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// An Envoy is a model of Envoy's side of the protocol. It fails the test on anything
// that would cost the real one a request. The end-to-end tests keep it honest.
type Envoy struct {
	t        Failer
	settings render.Settings

	// Refuses has the content that it rejects, and RefusesNames what it rejects whatever
	// the content.
	Refuses      map[render.Hash]bool
	RefusesNames map[string]bool

	versions map[string]map[string]string      // by type and name, as a reconnect lists them
	Content  map[string]map[string]render.Hash // by type and name
	Asked    map[string]map[string]bool        // by type
	Waiting  map[string]map[string]bool        // by type: handshakes and requests
	Clusters map[string][]string               // of each site's route table
	Tables   map[string]string                 // of each stub
	// Plan is that of its HTTPS listener.
	Plan render.Plan

	generations map[int]int64 // by bucket
}

// New returns an Envoy that holds nothing.
func New(t Failer, settings render.Settings) *Envoy {
	return &Envoy{
		t:            t,
		settings:     settings,
		Refuses:      make(map[render.Hash]bool),
		RefusesNames: make(map[string]bool),
		versions:     byType[string](),
		Content:      byType[render.Hash](),
		Asked:        byType[bool](),
		Waiting:      byType[bool](),
		Clusters:     make(map[string][]string),
		Tables:       make(map[string]string),
		generations:  make(map[int]int64),
	}
}

// Types is in the order in which Envoy first asks.
var Types = []string{render.ClusterType, render.ListenerType, render.TableType, render.ScopeType, render.HostType, render.SecretType}

func byType[V any]() map[string]map[string]V {
	m := make(map[string]map[string]V)
	for _, typeURL := range Types {
		m[typeURL] = make(map[string]V)
	}
	return m
}

// Connect returns the requests that open a stream.
func (e *Envoy) Connect() (requests []*delta.Request) {
	e.Asked[render.TableType][render.MissTable] = true
	// A request whose miss has been forgotten times out, and asks again.
	for name := range e.Waiting[render.HostType] {
		e.Asked[render.HostType][name] = true
	}
	if e.settings.Health.IsValid() {
		e.Asked[render.TableType][render.HealthTable] = true
	}
	for _, typeURL := range Types {
		req := &delta.Request{
			TypeUrl:                 typeURL,
			ResourceNamesSubscribe:  slices.Sorted(maps.Keys(e.Asked[typeURL])),
			InitialResourceVersions: maps.Clone(e.versions[typeURL]),
		}
		if typeURL == render.HostType && len(req.GetResourceNamesSubscribe()) > 0 {
			req.ResourceNamesSubscribe = append(req.ResourceNamesSubscribe, "*")
		}
		if typeURL != render.SecretType || len(req.GetResourceNamesSubscribe()) > 0 {
			requests = append(requests, req)
		}
	}
	return requests
}

// Need returns the request, if any, for a handshake or request that needs a resource.
func (e *Envoy) Need(typeURL, name string) []*delta.Request {
	if e.Content[typeURL][name] != 0 || e.Asked[typeURL][name] {
		return nil // it asks only once
	}
	e.Asked[typeURL][name], e.Waiting[typeURL][name] = true, true
	return []*delta.Request{{TypeUrl: typeURL, ResourceNamesSubscribe: []string{name}}}
}

// Request returns the miss, if any, of a request for a Host.
func (e *Envoy) Request(name hostname.Name) []*delta.Request {
	if e.Stub(name) != 0 {
		return nil
	}
	return e.Need(render.HostType, e.missName(name))
}

func (e *Envoy) missName(name hostname.Name) string {
	return render.MissName(e.generations[e.settings.BucketOf(name)], name)
}

// Stub returns the content of a name's stub, or zero.
func (e *Envoy) Stub(name hostname.Name) render.Hash {
	return e.Content[render.HostType][e.settings.StubName(name)]
}

// Routes returns the content of the route table that a name's stub leads to, or zero.
func (e *Envoy) Routes(name hostname.Name) render.Hash {
	return e.Content[render.TableType][e.Tables[e.settings.StubName(name)]]
}

// Denies reports whether a request for a Host would get 404 without Envoy asking.
func (e *Envoy) Denies(name hostname.Name) bool {
	miss := e.missName(name)
	return e.Stub(name) == 0 && e.Asked[render.HostType][miss] && !e.Waiting[render.HostType][miss] && e.Content[render.HostType][miss] == 0
}

// Stubs returns the names that have stubs, in order.
func (e *Envoy) Stubs() (names []hostname.Name) {
	for resource := range e.Tables {
		_, text, _ := strings.Cut(resource, "/")
		name, _ := hostname.FromWire(text)
		names = append(names, name)
	}
	return render.SortNames(names)
}

// Listed returns the names of a type that a reconnect would mention.
func (e *Envoy) Listed(typeURL string) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(e.Asked[typeURL])), maps.Keys(e.versions[typeURL]))
	slices.Sort(names)
	return slices.Compact(names)
}

// HashOf returns the content that a resource's version stands for.
func HashOf(r *discoveryv3.Resource) render.Hash {
	text := r.GetVersion()
	hash, _ := strconv.ParseUint(text[:strings.IndexAny(text+"@", "@~|")], 36, 64)
	return render.Hash(hash)
}
