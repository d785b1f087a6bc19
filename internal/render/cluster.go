package render

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/origin"
)

const (
	clusterPrefix  = "origin-"
	connectTimeout = 5 * time.Second
	// Idle connections to many origins cost more than their hosts do.
	originIdleTimeout = 2 * time.Second
	// One origin may be behind every domain, so Envoy's 1,024 is far too few.
	maxOriginRequests = 1 << 20
)

// A Cluster is Envoy's cluster for an origin.
type Cluster struct {
	// Name is a hash of the origin's settings, so equal origins share a cluster,
	// whoever they belong to. It is long enough that no tenant can find a
	// collision, and leaves out the addresses, so that DNS changes no host.
	Name string
	*Resource
	// Unresolved says that the cluster has no addresses because DNS has not answered
	// for its name. An Envoy that has some from earlier is better off keeping them.
	Unresolved bool
}

// newCluster makes a STATIC cluster, as those alone can be used the moment they
// arrive. Any other kind warms first, and holds up every later cluster meanwhile.
func newCluster(o *shinglev1.Origin, network Network) Cluster {
	endpoint, err := origin.ParseURL(o.GetUrl())
	addresses := network.Addresses[endpoint.Host()]
	if err != nil {
		addresses = nil
	}
	limit := wrapperspb.UInt32(maxOriginRequests)
	cluster := &clusterv3.Cluster{
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC},
		ConnectTimeout:       duration(connectTimeout),
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{
			{MaxConnections: limit, MaxPendingRequests: limit, MaxRequests: limit},
		}},
		PerConnectionBufferLimitBytes: wrapperspb.UInt32(connectionBuffer),
		TypedExtensionProtocolOptions: upstreamProtocol(
			&corev3.HttpProtocolOptions{IdleTimeout: duration(originIdleTimeout)},
			&upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig{
				ProtocolConfig: &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: new(corev3.Http1ProtocolOptions)},
			}),
	}
	if endpoint.TLS {
		cluster.TransportSocket = tlsSocket(originTLS(endpoint, o.GetTls()))
	}

	settings := fmt.Appendf(pack(cluster).GetValue(), "%q %d %v", endpoint.Host(), endpoint.Port, network.Allowed)
	sum := sha256.Sum256(settings)
	name := fmt.Sprintf("%s%x", clusterPrefix, sum[:16])

	endpoints := make([]*corev3.Address, len(addresses))
	for i, addr := range addresses {
		endpoints[i] = address(netip.AddrPortFrom(addr, endpoint.Port))
	}
	cluster.LoadAssignment = loadAssignment(name, endpoints...)
	return Cluster{Name: name, Resource: encode(cluster), Unresolved: endpoint.Name != "" && addresses == nil}
}

func upstreamProtocol(common *corev3.HttpProtocolOptions, protocol *upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig) map[string]*anypb.Any {
	return map[string]*anypb.Any{
		"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(&upstreamhttpv3.HttpProtocolOptions{
			CommonHttpProtocolOptions: common,
			UpstreamProtocolOptions:   &upstreamhttpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: protocol},
		}),
	}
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

// originTLS verifies the origin's name as well as its chain. Envoy checks no name
// unless it is told which, whatever it sends as SNI.
func originTLS(endpoint origin.Endpoint, settings *shinglev1.OriginTls) *tlsv3.UpstreamTlsContext {
	sni := strings.TrimSuffix(cmp.Or(strings.ToLower(settings.GetServerName()), endpoint.Name), ".")
	kind, expected := tlsv3.SubjectAltNameMatcher_DNS, sni
	if sni == "" {
		kind, expected = tlsv3.SubjectAltNameMatcher_IP_ADDRESS, endpoint.Addr.String()
	}
	validation := &tlsv3.CertificateValidationContext{MatchTypedSubjectAltNames: []*tlsv3.SubjectAltNameMatcher{{
		SanType: kind,
		Matcher: &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: expected}},
	}}}

	// Towards origins, Envoy stops at TLS 1.2 unless told otherwise.
	common := &tlsv3.CommonTlsContext{TlsParams: &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_3}}
	if roots := settings.GetCaPem(); roots != "" {
		validation.TrustedCa = inline([]byte(roots))
		common.ValidationContextType = &tlsv3.CommonTlsContext_ValidationContext{ValidationContext: validation}
	} else {
		common.ValidationContextType = &tlsv3.CommonTlsContext_CombinedValidationContext{
			CombinedValidationContext: &tlsv3.CommonTlsContext_CombinedCertificateValidationContext{
				DefaultValidationContext:         validation,
				ValidationContextSdsSecretConfig: &tlsv3.SdsSecretConfig{Name: rootsSecret},
			},
		}
	}
	return &tlsv3.UpstreamTlsContext{Sni: sni, CommonTlsContext: common}
}
