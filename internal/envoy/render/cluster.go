package render

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

const (
	clusterPrefix  = "origin-"
	connectTimeout = 5 * time.Second
	// Idle connections to many origins cost more than their hosts do. Envoy must also close one
	// before its origin does, which for gunicorn is after 2 seconds, as a POST cannot be sent again.
	originIdleTimeout = 1500 * time.Millisecond
	// One origin may be behind every domain, so Envoy's 1,024 is far too few.
	maxOriginRequests  = 1 << 20
	originStreamWindow = 1 << 20

	// An address is ejected after this many failures in a row, for longer each time.
	ejectionFailures = 3
	ejectionTime     = 10 * time.Second
	maxEjectionTime  = time.Minute
)

// A Cluster is Envoy's cluster for an origin, or else an annex, which is sent and kept like one.
type Cluster struct {
	// Name is a hash of the origin's [origin.Pool], so equal origins share a cluster,
	// mostly whoever they belong to. It is long enough that no tenant can find a
	// collision, and leaves out the addresses, so that DNS changes no host.
	Name string
	*Resource
	// Unresolved says that the cluster has no addresses because DNS has not answered
	// for a name. An Envoy that has some from earlier is better off keeping them.
	Unresolved bool
	// Names are the DNS names of the origin, and Allowed the [Network.Allowed] that they resolve under.
	Names   []string
	Allowed []netip.Prefix

	// Linger is the least time for which it outlasts the last route table that needs it.
	Linger time.Duration

	source *clusterSource // nil unless it has Names or regions
}

// A clusterSource is what a cluster is rendered from.
type clusterSource struct {
	origin          *shinglev1.Origin
	network         Network
	shortestTimeout time.Duration
	region          string // of the Envoy
	forAuth         bool   // the origin is a server of forward authentication
	// maxRequests, if it is set, caps the requests of the one tenant with that uid.
	maxRequests uint32
	tenant      uint64
}

// At returns c with other addresses for its Names, of which it must have some.
func (c Cluster) At(addresses map[string][]netip.Addr) Cluster {
	source := *c.source
	source.network.Addresses = make(map[string][]netip.Addr, len(addresses))
	maps.Copy(source.network.Addresses, c.source.network.Addresses)
	maps.Copy(source.network.Addresses, addresses)
	return newCluster(source)
}

// In returns c as it is for the Envoys of a region, which may be "".
func (c Cluster) In(region string) Cluster {
	if c.source == nil || c.source.regional(region) == nil {
		return c
	}
	source := *c.source
	source.region = region
	return newCluster(source)
}

// regional returns the origin's endpoints in a region.
func (s *clusterSource) regional(region string) []origin.Endpoint {
	for _, r := range s.origin.GetRegions() {
		if r.GetName() == region {
			return origin.Regional(r)
		}
	}
	return nil
}

// tiers returns a pool's endpoints in the order in which Envoy is to prefer them.
func (s *clusterSource) tiers(pool origin.Pool) [][]origin.Endpoint {
	near := s.regional(s.region)
	far := slices.DeleteFunc(slices.Clone(pool.Primary), func(e origin.Endpoint) bool { return slices.Contains(near, e) })
	return slices.DeleteFunc([][]origin.Endpoint{near, far, pool.Backup}, func(tier []origin.Endpoint) bool { return len(tier) == 0 })
}

// name returns the [Cluster.Name].
//
// Envoy counts a dropped connection against the address, and one tenant's visitors may be
// able to bring that about, so tenants share no cluster that could fail over to another URL.
func (s *clusterSource) name(pool origin.Pool) string {
	settings := []byte(pool.ID)
	if pool.URLs() > 1 {
		settings = fmt.Appendf(settings, " %q", s.network.Tenant)
	}
	if s.forAuth || s.maxRequests > 0 {
		settings = fmt.Appendf(settings, " %t %d %x", s.forAuth, s.maxRequests, s.tenant)
	}
	sum := sha256.Sum256(settings)
	return fmt.Sprintf("%s%x", clusterPrefix, sum[:16])
}

// newCluster makes a STATIC cluster, as those alone can be used the moment they
// arrive. Any other kind warms first, and holds up every later cluster meanwhile.
func newCluster(source clusterSource) Cluster {
	o, network := source.origin, source.network
	pool := origin.NewPool(o, source.shortestTimeout, network.Allowed)
	var filters []*hcmv3.HttpFilter
	if source.forAuth {
		filters = authFilters()
	}
	limit := wrapperspb.UInt32(maxOriginRequests)
	cluster := &clusterv3.Cluster{
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC},
		ConnectTimeout:       duration(connectTimeout),
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{
			{MaxConnections: limit, MaxPendingRequests: limit, MaxRequests: wrapperspb.UInt32(cmp.Or(source.maxRequests, maxOriginRequests)), MaxRetries: limit},
		}},
		PerConnectionBufferLimitBytes: wrapperspb.UInt32(connectionBuffer),
		TypedExtensionProtocolOptions: upstreamProtocol(&upstreamhttpv3.HttpProtocolOptions{
			CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
				IdleTimeout:          duration(originIdleTimeout),
				MaxHeadersCount:      wrapperspb.UInt32(maxHeaders),
				MaxResponseHeadersKb: wrapperspb.UInt32(maxHeadersKB),
			},
			HttpFilters: filters,
		}, originProtocol(o)),
	}
	sockets := secure(cluster, o, slices.Concat(pool.Primary, pool.Backup))

	name := source.name(pool)
	cluster.LoadAssignment = &endpointv3.ClusterLoadAssignment{ClusterName: name}
	addresses, unanswered := 0, false
	var names []string
	for priority, tier := range source.tiers(pool) {
		group := &endpointv3.LocalityLbEndpoints{Priority: uint32(priority)}
		for _, e := range tier {
			if e.Name != "" && !slices.Contains(names, e.Name) {
				names = append(names, e.Name)
			}
			found := network.Addresses[e.Host()]
			addresses, unanswered = addresses+len(found), unanswered || e.Name != "" && found == nil
			for _, addr := range found {
				group.LbEndpoints = append(group.LbEndpoints, &endpointv3.LbEndpoint{
					HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{
						Address:  address(netip.AddrPortFrom(addr, e.Port)),
						Hostname: e.Authority(), // for host_from_url
					}},
					Metadata: sockets[e],
				})
			}
		}
		cluster.LoadAssignment.Endpoints = append(cluster.LoadAssignment.Endpoints, group)
	}
	if addresses > 1 {
		ejectDead(cluster)
	}
	c := Cluster{Name: name, Resource: encode(cluster), Unresolved: unanswered && addresses == 0, Names: names, Allowed: network.Allowed}
	if len(names) > 0 || len(o.GetRegions()) > 0 {
		c.source = &source
	}
	return c
}

// ejectDead has a cluster pass over addresses that it cannot reach. No status that
// an origin answers counts, as that may be one tenant's doing and the origin everyone's.
func ejectDead(cluster *clusterv3.Cluster) {
	never := wrapperspb.UInt32(0)
	cluster.OutlierDetection = &clusterv3.OutlierDetection{
		SplitExternalLocalOriginErrors:  true,
		ConsecutiveLocalOriginFailure:   wrapperspb.UInt32(ejectionFailures),
		EnforcingConsecutive_5Xx:        never,
		EnforcingSuccessRate:            never,
		EnforcingLocalOriginSuccessRate: never,
		MaxEjectionPercent:              wrapperspb.UInt32(100),
		Interval:                        duration(ejectionTime / 2),
		BaseEjectionTime:                duration(ejectionTime),
		MaxEjectionTime:                 duration(maxEjectionTime),
	}
	// By default Envoy goes back to the ejected once they are half of all, and starts
	// on the backups once they are a third. Both should wait until no other is left.
	cluster.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{HealthyPanicThreshold: &typev3.Percent{Value: 1}}
	cluster.LoadAssignment.Policy = &endpointv3.ClusterLoadAssignment_Policy{OverprovisioningFactor: wrapperspb.UInt32(100_000)}
}

func originProtocol(o *shinglev1.Origin) *upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig {
	if o.GetProtocol() != shinglev1.Origin_HTTP2 {
		return &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig{
			ProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: new(corev3.Http1ProtocolOptions)},
		}
	}
	return &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig{
		ProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			AllowConnect:            true,                                  // WebSockets
			InitialStreamWindowSize: wrapperspb.UInt32(originStreamWindow), // what Envoy holds for a slow visitor
		}},
	}
}

func upstreamProtocol(options *upstreamhttpv3.HttpProtocolOptions, protocol *upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig) map[string]*anypb.Any {
	options.UpstreamProtocolOptions = &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: protocol}
	return map[string]*anypb.Any{"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(options)}
}

func loadAssignment(cluster string, addresses ...*corev3.Address) *endpointv3.ClusterLoadAssignment {
	group := new(endpointv3.LocalityLbEndpoints)
	for _, a := range addresses {
		group.LbEndpoints = append(group.LbEndpoints, &endpointv3.LbEndpoint{
			HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: &endpointv3.Endpoint{Address: a}},
		})
	}
	return &endpointv3.ClusterLoadAssignment{ClusterName: cluster, Endpoints: []*endpointv3.LocalityLbEndpoints{group}}
}
