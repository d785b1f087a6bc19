package main

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"

	"github.com/shingle-proxy/shingle/internal/harness"
	"github.com/shingle-proxy/shingle/internal/render"
)

// floorEnv names a floorConfig's file, and makes this program the floor's server. Like
// Shingle, that is a process of its own, so that neither shares one with the visitors.
const (
	floorEnv   = "LOADTEST_FLOOR"
	floorReady = "floor ready"
)

type floorConfig struct {
	XDS     netip.AddrPort
	Origin  string
	Tables  int
	Domains []domain
}

func startFloor(ctx context.Context, dir string, c floorConfig) (*harness.Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	file, err := os.Create(filepath.Join(dir, "floor"))
	if err != nil {
		return nil, err
	}
	if err := errors.Join(gob.NewEncoder(file).Encode(c), file.Close()); err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), floorEnv+"="+file.Name())
	p, err := harness.Start(cmd)
	if err != nil {
		return nil, err
	}
	if err := p.Await(ctx, floorReady, 1); err != nil {
		p.Kill()
		return nil, err
	}
	return p, nil
}

// A floor is the least that an xDS server could do for the same Envoy configuration: it
// looks up responses that were built before Envoy connected, and keeps no state.
type floor struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	site    *render.Site
	answers map[string][]*discoveryv3.DeltaDiscoveryResponse // by SNI
}

func serveFloor(ctx context.Context, path string, stdout io.Writer) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var c floorConfig
	if err := gob.NewDecoder(file).Decode(&c); err != nil {
		return err
	}

	f := &floor{
		site:    newSite(siteConfig(c.Origin)),
		answers: make(map[string][]*discoveryv3.DeltaDiscoveryResponse),
	}
	routes := f.site.For(render.NewLabel(tenantID, nil))
	for _, d := range c.Domains {
		host := render.TableName(render.Settings{Tables: c.Tables}.TableOf(d.Name)) + "/" + d.Name
		f.answers[d.Name] = []*discoveryv3.DeltaDiscoveryResponse{
			response(render.HostType, map[string]*render.Resource{host: routes}),
			response(render.SecretType, map[string]*render.Resource{d.Name: render.Secret(d.Bundle)}),
		}
	}

	l, err := net.Listen("tcp", c.XDS.String())
	if err != nil {
		return err
	}
	server := newXDSServer(f)
	context.AfterFunc(ctx, server.Stop)
	fmt.Fprintln(stdout, floorReady)
	return server.Serve(l)
}

func response(typeURL string, resources map[string]*render.Resource) *discoveryv3.DeltaDiscoveryResponse {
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

func (f *floor) DeltaAggregatedResources(rpc discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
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
		for _, name := range req.GetResourceNamesSubscribe() {
			for _, resp := range f.answers[name] {
				if err := rpc.Send(resp); err != nil {
					return err
				}
			}
		}
	}
}

// frame returns the first response of each type that Envoy needs in order to start.
func (f *floor) frame(settings render.Settings) map[string]*discoveryv3.DeltaDiscoveryResponse {
	tables, opening := make(map[string]*render.Resource), response(render.HostType, nil)
	for i := range settings.Tables {
		tables[render.TableName(i)] = render.Table(0)
		opening.RemovedResources = append(opening.RemovedResources, render.TableName(i)+"/-")
	}
	cluster := f.site.Clusters[0]
	return map[string]*discoveryv3.DeltaDiscoveryResponse{
		render.ClusterType:  response(render.ClusterType, map[string]*render.Resource{cluster.Name: cluster.Resource}),
		render.ListenerType: response(render.ListenerType, render.Listeners(settings)),
		render.TableType:    response(render.TableType, tables),
		render.HostType:     opening,
	}
}
