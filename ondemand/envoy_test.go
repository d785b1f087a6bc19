package ondemand_test

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"

	"github.com/shingle-proxy/shingle/internal/render"
	"github.com/shingle-proxy/shingle/ondemand"
)

var settings = render.Settings{HTTPS: netip.MustParseAddrPort("127.0.0.1:443"), PublicHTTPSPort: 443, Tables: 2}

var listeners = render.Listeners(settings)

// A failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// An envoy is a model of Envoy's side of the protocol. It fails the test on anything
// that would cost the real one a request. The end-to-end tests keep it honest.
type envoy struct {
	t failer
	// refuses has the content that it rejects.
	refuses map[render.Hash]bool

	versions map[string]map[string]string      // by type and name, as a reconnect lists them
	content  map[string]map[string]render.Hash // by type and name
	asked    map[string]map[string]bool        // by type
	waiting  map[string]map[string]bool        // by type: handshakes and requests
	routes   map[string][]string               // the clusters of each vhost
}

func newEnvoy(t failer) *envoy {
	return &envoy{
		t:        t,
		refuses:  make(map[render.Hash]bool),
		versions: byType[string](),
		content:  byType[render.Hash](),
		asked:    byType[bool](),
		waiting:  byType[bool](),
		routes:   make(map[string][]string),
	}
}

// types is in the order in which Envoy first asks.
var types = []string{render.ClusterType, render.ListenerType, render.TableType, render.HostType, render.SecretType}

func byType[V any]() map[string]map[string]V {
	m := make(map[string]map[string]V)
	for _, typeURL := range types {
		m[typeURL] = make(map[string]V)
	}
	return m
}

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// connect returns the requests that open a stream.
func (e *envoy) connect() (requests []*ondemand.Request) {
	for i := range settings.Tables {
		e.asked[render.TableType][render.TableName(i)] = true
	}
	for _, typeURL := range types {
		req := &ondemand.Request{
			TypeUrl:                 typeURL,
			ResourceNamesSubscribe:  sorted(e.asked[typeURL]),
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

// need returns the request, if any, for a handshake or request that needs a resource.
func (e *envoy) need(typeURL, name string) []*ondemand.Request {
	if e.content[typeURL][name] != 0 || e.asked[typeURL][name] {
		return nil // it asks only once
	}
	e.asked[typeURL][name], e.waiting[typeURL][name] = true, true
	return []*ondemand.Request{{TypeUrl: typeURL, ResourceNamesSubscribe: []string{name}}}
}

func hashOf(r *discoveryv3.Resource) render.Hash {
	text, _, _ := strings.Cut(r.GetVersion(), "@")
	hash, _ := strconv.ParseUint(text, 36, 64)
	return render.Hash(hash)
}

// apply takes a response, and returns the answer and any requests that follow from it.
func (e *envoy) apply(resp *ondemand.Response) []*ondemand.Request {
	e.t.Helper()
	typeURL := resp.GetTypeUrl()
	requests := []*ondemand.Request{{TypeUrl: typeURL, ResponseNonce: resp.GetNonce()}}
	names := slices.Clone(resp.GetRemovedResources())
	for _, r := range resp.GetResources() {
		names = append(names, r.GetName())
		if r.GetResource() != nil && e.refuses[hashOf(r)] {
			requests[0].ErrorDetail = &statuspb.Status{Message: "no good"}
		}
	}
	if slices.Sort(names); len(slices.Compact(slices.Clone(names))) != len(names) {
		e.t.Fatalf("a response names something twice: %v", names)
	}
	if requests[0].GetErrorDetail() != nil {
		return requests
	}

	for _, r := range resp.GetResources() {
		e.take(typeURL, r)
	}
	for _, name := range resp.GetRemovedResources() {
		delete(e.versions[typeURL], name)
		delete(e.content[typeURL], name)
		switch typeURL {
		case render.HostType:
			delete(e.routes, name) // and it wakes no request
		case render.SecretType:
			if e.asked[typeURL][name] {
				delete(e.asked[typeURL], name)
				delete(e.waiting[typeURL], name)
				requests = append(requests, &ondemand.Request{TypeUrl: typeURL, ResourceNamesUnsubscribe: []string{name}})
			}
		case render.ClusterType:
			for vhost, clusters := range e.routes {
				if slices.Contains(clusters, name) {
					e.t.Fatalf("cluster %s was removed while %s uses it", name, vhost)
				}
			}
		}
	}
	return requests
}

func (e *envoy) take(typeURL string, r *discoveryv3.Resource) {
	e.t.Helper()
	name := r.GetName()
	if typeURL == render.SecretType && !e.asked[typeURL][name] {
		return
	}
	if r.GetResource() == nil && e.versions[typeURL][name] == r.GetVersion() {
		e.t.Fatalf("the denial of %s would pass for a heartbeat", name)
	}
	e.versions[typeURL][name] = r.GetVersion()
	if typeURL != render.HostType || slices.Equal(r.GetAliases(), []string{name}) {
		delete(e.waiting[typeURL], name)
	}
	if r.GetResource() == nil {
		return
	}
	e.content[typeURL][name] = hashOf(r)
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
	e.routes[name] = nil
	for _, share := range vhost.GetRoutes()[0].GetRoute().GetWeightedClusters().GetClusters() {
		e.routes[name] = append(e.routes[name], share.GetName())
		if e.content[render.ClusterType][share.GetName()] == 0 && len(e.refuses) == 0 {
			e.t.Fatalf("%s arrived before its cluster", name)
		}
	}
}

// A world is a stream between a source and a model Envoy, with a clock, and the
// messages that are on their way in each direction.
type world struct {
	t       failer
	now     time.Time
	limits  ondemand.Limits
	source  *source
	envoy   *envoy
	watcher ondemand.Watcher
	stream  *ondemand.Stream
	up      []*ondemand.Request
	down    []*ondemand.Response
}

func newWorld(t failer) *world {
	return &world{t: t, now: time.Unix(0, 0), limits: ondemand.DefaultLimits, source: newSource(), envoy: newEnvoy(t)}
}

// connect starts a stream, in place of any that there was. What was on its way is lost.
func (w *world) connect() {
	if w.stream != nil {
		w.stream.Close()
	}
	w.now = w.now.Add(time.Millisecond)
	w.watcher = w.source.NewWatcher()
	w.stream = ondemand.NewStream(ondemand.Config{Catalog: w.watcher, Settings: settings, Listeners: listeners, Limits: w.limits})
	w.up, w.down = w.envoy.connect(), nil
}

// serve gives the stream up to n requests and all changes, and returns what it sends.
func (w *world) serve(n int) ([]*ondemand.Response, error) {
	for ; n > 0 && len(w.up) > 0; n-- {
		req := w.up[0]
		w.up = w.up[1:]
		if err := w.stream.Receive(req, w.now); err != nil {
			return nil, fmt.Errorf("receive: %w", err)
		}
	}
	w.stream.Invalidate(w.watcher.Changed()...)
	responses := w.stream.Flush(w.now)
	w.down = append(w.down, responses...)
	return responses, nil
}

// deliver gives Envoy up to n responses.
func (w *world) deliver(n int) {
	w.t.Helper()
	for ; n > 0 && len(w.down) > 0; n-- {
		w.up = append(w.up, w.envoy.apply(w.down[0])...)
		w.down = w.down[1:]
	}
}
