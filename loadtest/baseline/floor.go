package baseline

import (
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// A Floor is the least that an xDS server could do for the same Envoy configuration: it
// looks up responses that were built before Envoy connected, and keeps no state.
type Floor struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	Site    *render.Site
	Answers map[string][]*discoveryv3.DeltaDiscoveryResponse // by SNI
}

// Response returns one that has these resources, by their names.
func Response(typeURL string, resources map[string]*render.Resource) *discoveryv3.DeltaDiscoveryResponse {
	resp := &discoveryv3.DeltaDiscoveryResponse{TypeUrl: typeURL, Nonce: "1"}
	for name, r := range resources {
		resource := &discoveryv3.Resource{Name: name, Version: "1", Resource: r.Named(name)}
		if typeURL == render.HostType {
			resource.Aliases = []string{name}
		}
		resp.Resources = append(resp.Resources, resource)
	}
	return resp
}

// DeltaAggregatedResources serves one Envoy.
func (f *Floor) DeltaAggregatedResources(rpc xdsStream) error {
	return f.serve(rpc, func(req *discoveryv3.DeltaDiscoveryRequest) error {
		for _, name := range req.GetResourceNamesSubscribe() {
			if err := send(rpc, f.Answers[name]...); err != nil {
				return err
			}
		}
		return nil
	})
}

type xdsStream = discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer

func send(rpc xdsStream, responses ...*discoveryv3.DeltaDiscoveryResponse) error {
	for _, resp := range responses {
		if err := rpc.Send(resp); err != nil {
			return err
		}
	}
	return nil
}

// serve sends what Envoy needs in order to start, and hands every request to answer.
func (f *Floor) serve(rpc xdsStream, answer func(*discoveryv3.DeltaDiscoveryRequest) error) error {
	var frame map[string]*discoveryv3.DeltaDiscoveryResponse // by type, until it has been sent
	for {
		req, err := rpc.Recv()
		if err != nil {
			return err
		}
		if frame == nil {
			settings, err := render.ParseSettings(req.GetNode().GetMetadata())
			if err != nil {
				return err
			}
			frame = f.frame(settings)
		}
		if resp := frame[req.GetTypeUrl()]; resp != nil {
			delete(frame, req.GetTypeUrl())
			if err := rpc.Send(resp); err != nil {
				return err
			}
		}
		if err := answer(req); err != nil {
			return err
		}
	}
}

// frame returns the first response of each type that Envoy needs in order to start.
func (f *Floor) frame(settings render.Settings) map[string]*discoveryv3.DeltaDiscoveryResponse {
	tables, opening := make(map[string]*render.Resource), Response(render.HostType, nil)
	for i := range settings.Tables {
		tables[render.TableName(i)] = render.Table(0)
		opening.RemovedResources = append(opening.RemovedResources, render.TableName(i)+"/-")
	}
	return map[string]*discoveryv3.DeltaDiscoveryResponse{
		render.ClusterType:  clustersOf(f.Site),
		render.ListenerType: Response(render.ListenerType, render.Listeners(settings)),
		render.TableType:    Response(render.TableType, tables),
		render.HostType:     opening,
	}
}

func clustersOf(site *render.Site) *discoveryv3.DeltaDiscoveryResponse {
	clusters := make(map[string]*render.Resource)
	for _, c := range site.Clusters {
		clusters[c.Name] = c.Resource
	}
	return Response(render.ClusterType, clusters)
}
