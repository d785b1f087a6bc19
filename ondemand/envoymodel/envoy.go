// Package envoymodel plays Envoy's side of delta xDS, without I/O, for tests.
package envoymodel

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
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
	Routes   map[string][]string               // the clusters of each vhost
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
		Routes:       make(map[string][]string),
	}
}

// Types is in the order in which Envoy first asks.
var Types = []string{render.ClusterType, render.ListenerType, render.TableType, render.HostType, render.SecretType}

func byType[V any]() map[string]map[string]V {
	m := make(map[string]map[string]V)
	for _, typeURL := range Types {
		m[typeURL] = make(map[string]V)
	}
	return m
}

// Connect returns the requests that open a stream.
func (e *Envoy) Connect() (requests []*delta.Request) {
	for i := range e.settings.Tables {
		e.Asked[render.TableType][render.TableName(i)] = true
	}
	// A request that was on its way as its table changed is now lost, and times out.
	maps.DeleteFunc(e.Waiting[render.HostType], func(name string, _ bool) bool { return !e.Asked[render.HostType][name] })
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

// HashOf returns the content that a resource's version stands for.
func HashOf(r *discoveryv3.Resource) render.Hash {
	text, _, _ := strings.Cut(strings.ReplaceAll(r.GetVersion(), "~", "@"), "@")
	hash, _ := strconv.ParseUint(text, 36, 64)
	return render.Hash(hash)
}

// Apply takes a response, and returns the answer and any requests that follow from it.
func (e *Envoy) Apply(resp *delta.Response) []*delta.Request {
	e.t.Helper()
	typeURL := resp.GetTypeUrl()
	requests := []*delta.Request{{TypeUrl: typeURL, ResponseNonce: resp.GetNonce()}}
	names := slices.Clone(resp.GetRemovedResources())
	for _, r := range resp.GetResources() {
		names = append(names, r.GetName())
		if r.GetResource() != nil && (e.Refuses[HashOf(r)] || e.RefusesNames[r.GetName()]) {
			requests[0].ErrorDetail = &statuspb.Status{Message: "no good"}
		}
	}
	slices.Sort(names)
	if len(slices.Compact(slices.Clone(names))) != len(names) {
		e.t.Fatalf("a response names something twice: %v", names)
	}
	if requests[0].GetErrorDetail() != nil {
		return requests
	}

	for _, r := range resp.GetResources() {
		if was := e.Content[typeURL][r.GetName()]; typeURL == render.TableType && was != 0 && was != HashOf(r) {
			requests = append(requests, e.forget(r.GetName())...)
		}
		e.take(typeURL, r)
	}
	for _, name := range resp.GetRemovedResources() {
		delete(e.versions[typeURL], name)
		delete(e.Content[typeURL], name)
		switch typeURL {
		case render.HostType:
			delete(e.Routes, name) // and it wakes no request
		case render.SecretType:
			if e.Asked[typeURL][name] {
				delete(e.Asked[typeURL], name)
				delete(e.Waiting[typeURL], name)
				requests = append(requests, &delta.Request{TypeUrl: typeURL, ResourceNamesUnsubscribe: []string{name}})
			}
		case render.ClusterType:
			for vhost, clusters := range e.Routes {
				if slices.Contains(clusters, name) {
					e.t.Fatalf("cluster %s was removed while %s uses it", name, vhost)
				}
			}
		}
	}
	return requests
}

// forget unsubscribes from the hosts of a table that has changed. Requests go on waiting.
func (e *Envoy) forget(table string) []*delta.Request {
	req := &delta.Request{TypeUrl: render.HostType}
	for _, name := range slices.Sorted(maps.Keys(e.Asked[render.HostType])) {
		if strings.HasPrefix(name, table+"/") {
			delete(e.Asked[render.HostType], name)
			req.ResourceNamesUnsubscribe = append(req.ResourceNamesUnsubscribe, name)
		}
	}
	return []*delta.Request{req}
}

// Listed returns the names of a type that a reconnect would mention.
func (e *Envoy) Listed(typeURL string) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(e.Asked[typeURL])), maps.Keys(e.versions[typeURL]))
	slices.Sort(names)
	return slices.Compact(names)
}

func (e *Envoy) take(typeURL string, r *discoveryv3.Resource) {
	e.t.Helper()
	name := r.GetName()
	if typeURL == render.SecretType && !e.Asked[typeURL][name] {
		return
	}
	if r.GetResource() == nil && e.versions[typeURL][name] == r.GetVersion() {
		e.t.Fatalf("the denial of %s would pass for a heartbeat", name)
	}
	e.versions[typeURL][name] = r.GetVersion()
	if typeURL != render.HostType || slices.Equal(r.GetAliases(), []string{name}) {
		delete(e.Waiting[typeURL], name)
	}
	if r.GetResource() == nil {
		return
	}
	e.Content[typeURL][name] = HashOf(r)
	if typeURL != render.HostType {
		return
	}

	var vhost routev3.VirtualHost
	if err := r.GetResource().UnmarshalTo(&vhost); err != nil {
		e.t.Fatalf("%s: %v", name, err)
	}
	if _, host, _ := strings.Cut(name, "/"); vhost.GetName() != name || !slices.Equal(vhost.GetDomains(), []string{host}) {
		e.t.Fatalf("%s holds a host named %s, for %v", name, vhost.GetName(), vhost.GetDomains())
	}
	e.Routes[name] = nil
	for _, share := range vhost.GetRoutes()[0].GetRoute().GetWeightedClusters().GetClusters() {
		e.Routes[name] = append(e.Routes[name], share.GetName())
		if e.Content[render.ClusterType][share.GetName()] == 0 && len(e.Refuses) == 0 {
			e.t.Fatalf("%s arrived before its cluster", name)
		}
	}
}
