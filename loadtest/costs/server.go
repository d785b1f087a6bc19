package costs

import (
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

type (
	response  = discoveryv3.DeltaDiscoveryResponse
	resources = map[string]*render.Resource
)

// A server is the least that gives an Envoy with one bucket a directory: it looks up responses
// that were built before Envoy connected, and keeps no state.
type server struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	answers map[string][]*response // by SNI
}

func respond(typeURL string, all resources) *response {
	resp := &response{TypeUrl: typeURL, Nonce: "1"}
	for name, r := range all {
		resp.Resources = append(resp.Resources, &discoveryv3.Resource{Name: name, Version: "1", Resource: r.Named(name)})
	}
	return resp
}

// scoped returns the responses that give Envoy route tables.
func scoped(tables resources) []*response {
	scopes := make(resources)
	for name := range tables {
		scopes[name] = render.Scope(name)
	}
	return []*response{respond(render.ScopeType, scopes), respond(render.TableType, tables)}
}

// frame returns what Envoy needs in order to start, by the type of the request that it answers.
func frame(settings render.Settings) map[string][]*response {
	listeners := render.Listeners(settings, render.Plan{})
	delete(listeners, render.MissListener) // every stub is sent ahead
	return map[string][]*response{
		render.ClusterType:  {respond(render.ClusterType, nil)},
		render.ListenerType: {respond(render.ListenerType, listeners)},
		render.ScopeType:    scoped(resources{render.EntryTable: render.Entry, render.BucketName(0): render.Bucket}),
		render.HostType:     {respond(render.HostType, resources{render.GenerationName(0): render.Generation(1)})},
	}
}

// DeltaAggregatedResources serves one Envoy.
func (s *server) DeltaAggregatedResources(rpc discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	var unsent map[string][]*response
	for {
		req, err := rpc.Recv()
		if err != nil {
			return err
		}
		if unsent == nil {
			settings, err := render.ParseSettings(req.GetNode().GetMetadata())
			if err != nil {
				return err
			}
			unsent = frame(settings)
		}
		due := unsent[req.GetTypeUrl()]
		delete(unsent, req.GetTypeUrl())
		for _, name := range req.GetResourceNamesSubscribe() {
			due = append(due, s.answers[name]...)
		}
		for _, resp := range due {
			if err := rpc.Send(resp); err != nil {
				return err
			}
		}
	}
}
