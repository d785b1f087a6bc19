package envoymodel

import (
	"encoding/json"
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

	generations := maps.Clone(e.generations)
	for _, r := range resp.GetResources() {
		requests = append(requests, e.take(typeURL, r)...)
	}
	for _, name := range resp.GetRemovedResources() {
		bucket, _, _ := strings.Cut(name, "/")
		if i, _ := e.settings.ParseBucket(bucket); e.Tables[name] != "" && e.generations[i] <= generations[i] {
			e.t.Fatalf("stub %s was removed without a new generation", name)
		}
		requests = append(requests, e.remove(typeURL, name)...)
	}
	return requests
}

func (e *Envoy) take(typeURL string, r *discoveryv3.Resource) []*delta.Request {
	e.t.Helper()
	name := r.GetName()
	switch {
	case typeURL == render.SecretType && !e.Asked[typeURL][name]:
		return nil
	case typeURL == render.TableType && !e.Asked[typeURL][name]:
		e.t.Fatalf("route table %s arrived before its scope", name)
	case r.GetResource() == nil && e.versions[typeURL][name] == r.GetVersion():
		e.t.Fatalf("the answer to %s would pass for a heartbeat", name)
	}
	was, waited := e.Content[typeURL][name], e.Waiting[typeURL][name]
	e.versions[typeURL][name] = r.GetVersion()
	if typeURL != render.HostType || slices.Equal(r.GetAliases(), []string{name}) {
		delete(e.Waiting[typeURL], name)
	}
	if r.GetResource() == nil {
		if host, ok := render.ParseMiss(name); ok && waited { // the request looks again
			if delta.Found(r) && e.Denies(host) && len(e.Refuses)+len(e.RefusesNames) == 0 {
				e.t.Fatalf("%s was answered ahead of its stub", name)
			}
			if name != e.missName(host) {
				return e.Request(host)
			}
		}
		return nil
	}
	e.Content[typeURL][name] = HashOf(r)

	switch {
	case typeURL == render.ScopeType:
		return e.subscribe(render.TableType, name)
	case typeURL == render.ListenerType && name == render.HTTPSListener:
		return e.takePlan(r.GetVersion())
	case name == render.MissTable && typeURL == render.TableType && was != 0 && was != HashOf(r):
		return e.forget()
	case typeURL == render.TableType && render.IsSiteTable(name):
		e.takeTable(r)
	case typeURL == render.HostType && !strings.HasPrefix(name, render.MissTable+"/"):
		e.takeHost(r)
	}
	return nil
}

func (e *Envoy) subscribe(typeURL, name string) []*delta.Request {
	if e.Asked[typeURL][name] {
		return nil
	}
	e.Asked[typeURL][name] = true
	return []*delta.Request{{TypeUrl: typeURL, ResourceNamesSubscribe: []string{name}}}
}

func (e *Envoy) unsubscribe(typeURL, name string) []*delta.Request {
	if !e.Asked[typeURL][name] {
		return nil
	}
	delete(e.Asked[typeURL], name)
	delete(e.Waiting[typeURL], name)
	delete(e.versions[typeURL], name)
	delete(e.Content[typeURL], name)
	return []*delta.Request{{TypeUrl: typeURL, ResourceNamesUnsubscribe: []string{name}}}
}

// takePlan follows the secrets of the filter chains, as if each that is removed were drained at once.
func (e *Envoy) takePlan(version string) (requests []*delta.Request) {
	e.t.Helper()
	var plan render.Plan
	if _, note, _ := strings.Cut(version, "|"); json.Unmarshal([]byte(note), &plan) != nil {
		e.t.Fatalf("the listener's version has no plan: %s", version)
	}
	for _, name := range plan.Prefetch {
		if !slices.Contains(e.Plan.Prefetch, name) {
			requests = append(requests, e.Need(render.SecretType, name)...)
		}
	}
	used := make(map[string]bool)
	for _, c := range plan.Chains {
		for _, name := range []string{render.ChainSecretPrefix + c.Name, render.TicketsSecret} {
			used[name], requests = true, append(requests, e.Need(render.SecretType, name)...)
		}
	}
	for _, name := range e.Listed(render.SecretType) {
		if render.IsChainSecret(name) && !used[name] {
			requests = append(requests, e.unsubscribe(render.SecretType, name)...)
		}
	}
	e.Plan = plan
	return requests
}

func (e *Envoy) takeTable(r *discoveryv3.Resource) {
	e.t.Helper()
	var table routev3.RouteConfiguration
	if err := r.GetResource().UnmarshalTo(&table); err != nil || table.GetName() != r.GetName() {
		e.t.Fatalf("%s holds a route table named %s: %v", r.GetName(), table.GetName(), err)
	}
	action := table.GetVirtualHosts()[0].GetRoutes()[0].GetRoute()
	var clusters []string
	if action.GetCluster() != "" {
		clusters = []string{action.GetCluster()}
	}
	for _, share := range action.GetWeightedClusters().GetClusters() {
		clusters = append(clusters, share.GetName())
	}
	for _, cluster := range clusters {
		if e.Content[render.ClusterType][cluster] == 0 && len(e.Refuses) == 0 {
			e.t.Fatalf("%s arrived before its cluster", r.GetName())
		}
	}
	e.Clusters[r.GetName()] = clusters
}

// takeHost takes a stub or a bucket's generation.
func (e *Envoy) takeHost(r *discoveryv3.Resource) {
	e.t.Helper()
	var vhost routev3.VirtualHost
	bucket, host, _ := strings.Cut(r.GetName(), "/")
	if err := r.GetResource().UnmarshalTo(&vhost); err != nil || vhost.GetName() != r.GetName() || !slices.Equal(vhost.GetDomains(), []string{host}) {
		e.t.Fatalf("%s holds a virtual host named %s, for %v: %v", r.GetName(), vhost.GetName(), vhost.GetDomains(), err)
	}
	if e.Content[render.TableType][bucket] == 0 {
		e.t.Fatalf("%s arrived before its bucket", r.GetName())
	}
	fields := vhost.GetMetadata().GetFilterMetadata()[render.DirectoryFilter].GetFields()
	if host == "*" {
		i, _ := e.settings.ParseBucket(bucket)
		e.generations[i], _ = strconv.ParseInt(fields["generation"].GetStringValue(), 10, 64)
		return
	}
	table, _, _ := strings.Cut(fields["stub"].GetStringValue(), " ")
	if e.Content[render.TableType][table] == 0 && len(e.Refuses) == 0 {
		e.t.Fatalf("%s arrived before its route table", r.GetName())
	}
	e.Tables[r.GetName()] = table
}

func (e *Envoy) remove(typeURL, name string) []*delta.Request {
	e.t.Helper()
	delete(e.versions[typeURL], name)
	delete(e.Content[typeURL], name)
	switch typeURL {
	case render.HostType:
		delete(e.Tables, name) // and it wakes no request
	case render.SecretType:
		return e.unsubscribe(typeURL, name)
	case render.ScopeType:
		for stub, table := range e.Tables {
			if table == name {
				e.t.Fatalf("scope %s was removed while %s names it", name, stub)
			}
		}
		delete(e.Clusters, name)
		return e.unsubscribe(render.TableType, name)
	case render.ClusterType:
		for table, clusters := range e.Clusters {
			if slices.Contains(clusters, name) {
				e.t.Fatalf("cluster %s was removed while %s uses it", name, table)
			}
		}
	}
	return nil
}

// forget unsubscribes from all misses. Requests go on waiting.
func (e *Envoy) forget() []*delta.Request {
	req := &delta.Request{TypeUrl: render.HostType, ResourceNamesUnsubscribe: slices.Sorted(maps.Keys(e.Asked[render.HostType]))}
	clear(e.Asked[render.HostType])
	return []*delta.Request{req}
}
