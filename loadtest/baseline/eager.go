package baseline

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/cache/types"
	cachev3 "github.com/envoyproxy/go-control-plane/pkg/cache/v3"
	serverv3 "github.com/envoyproxy/go-control-plane/pkg/server/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// EagerNode is the id of the one Envoy that an eager server has.
const EagerNode = "eager"

// An eager server is the usual kind: go-control-plane's snapshot cache, with a filter chain
// for each name in one listener. It is given every advantage. A chain has its certificate and
// routes inline and no filter but the router, and is built only once.
type eager struct {
	discoveryv3.AggregatedDiscoveryServiceServer
	config *Config
	cache  cachev3.SnapshotCache

	mu       sync.Mutex
	frame    *listenerv3.Listener // without chains; nil until Envoy has said where it listens
	chains   []*listenerv3.FilterChain
	clusters map[string]types.Resource
}

func newEager(ctx context.Context, c *Config) *eager {
	e := &eager{config: c, cache: cachev3.NewSnapshotCache(true, cachev3.IDHash{}, nil), clusters: make(map[string]types.Resource)}
	for _, d := range c.Domains {
		e.add(d)
	}
	e.AggregatedDiscoveryServiceServer = serverv3.NewServer(ctx, e.cache, serverv3.CallbackFuncs{
		StreamDeltaRequestFunc: func(_ int64, req *discoveryv3.DeltaDiscoveryRequest) error { return e.greet(ctx, req.GetNode()) },
	})
	return e
}

// greet makes the first snapshot.
func (e *eager) greet(ctx context.Context, node *corev3.Node) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.frame != nil {
		return nil
	}
	settings, err := render.ParseSettings(node.GetMetadata())
	if err != nil {
		return err
	}
	settings.Tables = 1
	lazy := unpack(render.Listeners(settings)[render.HTTPSListener].Named(render.HTTPSListener), new(listenerv3.Listener))
	e.frame = &listenerv3.Listener{Name: lazy.GetName(), Address: lazy.GetAddress(), ListenerFilters: lazy.GetListenerFilters()}
	return e.publish(ctx)
}

func (e *eager) publish(ctx context.Context) error {
	listener := proto.CloneOf(e.frame)
	listener.FilterChains = slices.Clone(e.chains)
	snapshot, err := cachev3.NewSnapshot(fmt.Sprint(len(e.chains)), map[string][]types.Resource{
		render.ListenerType: {listener}, render.ClusterType: slices.Collect(maps.Values(e.clusters)),
	})
	if err != nil {
		return err
	}
	return e.cache.SetSnapshot(ctx, EagerNode, snapshot)
}

func (e *eager) add(d rig.Domain) {
	site := rig.NewSite(e.config.Tenancy.Config(d, ""))
	for _, c := range site.Clusters {
		e.clusters[c.Name] = unpack(c.Named(c.Name), new(clusterv3.Cluster))
	}
	host := unpack(site.Host.Named(render.TableName(0)+"/"+d.Name), new(routev3.VirtualHost))
	secret := unpack(render.Secret(d.Bundle).Named(d.Name), new(tlsv3.Secret))
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:     "https",
		RouteSpecifier: &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{host}}},
		HttpFilters:    []*hcmv3.HttpFilter{{Name: "router", ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: pack(new(routerv3.Router))}}},
	}
	tls := &tlsv3.DownstreamTlsContext{CommonTlsContext: &tlsv3.CommonTlsContext{TlsCertificates: []*tlsv3.TlsCertificate{secret.GetTlsCertificate()}}}
	e.chains = append(e.chains, &listenerv3.FilterChain{
		FilterChainMatch: &listenerv3.FilterChainMatch{ServerNames: []string{d.Name}},
		Filters:          []*listenerv3.Filter{{Name: "http", ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(manager)}}},
		TransportSocket:  &corev3.TransportSocket{Name: "tls", ConfigType: &corev3.TransportSocket_TypedConfig{TypedConfig: pack(tls)}},
	})
}

func (e *eager) orders() map[string]order {
	return map[string]order{OrderAdd: func(ctx context.Context, name string) error {
		e.mu.Lock()
		defer e.mu.Unlock()
		i := slices.IndexFunc(e.config.Later, func(d rig.Domain) bool { return d.Name == name })
		if i < 0 || e.frame == nil {
			return errors.New("there is no such domain, or no Envoy")
		}
		e.add(e.config.Later[i])
		return e.publish(context.WithoutCancel(ctx))
	}}
}

// pack and unpack panic, as they get only what this program has made.
func pack(m proto.Message) *anypb.Any {
	packed, err := anypb.New(m)
	if err != nil {
		panic(err)
	}
	return packed
}

func unpack[M proto.Message](packed *anypb.Any, m M) M {
	if err := packed.UnmarshalTo(m); err != nil {
		panic(err)
	}
	return m
}
