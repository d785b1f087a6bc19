package render

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	ondemandv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/on_demand/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// On-demand VHDS does not work with scoped routes. So a request whose Host has no stub calls a
// listener within Envoy, whose on-demand VHDS asks for the name on Envoy's own stream. The answer
// only wakes the request, which then looks for its stub again.
const (
	// MissListener is the name of that listener, and MissTable that of its route table.
	MissListener = "miss"
	MissTable    = "miss"
	// MissCluster leads to it.
	MissCluster = "shingle-miss"

	// pauseHost is answered there at once.
	pauseHost = "pause"
	// maxMisses is how many requests may wait for stubs. Any more get 503.
	maxMisses = 20_000
)

// MissName returns the VHDS resource that Envoy asks for when a bucket lacks a name.
func MissName(generation int64, name hostname.Name) string {
	return fmt.Sprintf("%s/%d.%s", MissTable, generation, name)
}

// ParseMiss returns the hostname in a [MissName]. The script asks only for plain spellings.
func ParseMiss(resource string) (hostname.Name, bool) {
	rest, inTable := strings.CutPrefix(resource, MissTable+"/")
	_, text, _ := strings.Cut(rest, ".")
	name, ok := hostname.FromWire(text)
	return name, inTable && ok && name.String() == text
}

// Misses returns the content of the [MissTable].
//
// Envoy asks for a name only once, until the table's VHDS settings change, so each round has
// others. They differ in a timeout that Envoy rounds down to none.
func Misses(round int64) *Resource {
	source := ads()
	source.InitialFetchTimeout = duration(time.Duration(round) % time.Millisecond)
	return encode(&routev3.RouteConfiguration{
		Vhds: &routev3.Vhds{ConfigSource: source},
		VirtualHosts: []*routev3.VirtualHost{{
			Name: pauseHost, Domains: []string{pauseHost}, Routes: []*routev3.Route{answer(matchPrefix(""), http.StatusOK, "")},
		}},
	})
}

// GiveUp is the answer to a miss that cannot be served for now. Every other answer is "not found",
// which leaves the table empty and so quick to rebuild.
var GiveUp = encode(&routev3.VirtualHost{Routes: []*routev3.Route{answer(matchPrefix(""), http.StatusTooManyRequests, "")}})

func missListener(s Settings) *listenerv3.Listener {
	manager := connectionManager(MissListener, httpFilter("envoy.filters.http.on_demand", new(ondemandv3.OnDemand)))
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: MissTable, ConfigSource: ads()}}
	manager.GenerateRequestId = wrapperspb.Bool(false)
	return innerListener(s, MissListener, manager)
}

// Clusters returns the clusters that an Envoy needs whatever it holds, by name.
func Clusters(s Settings) map[string]*Resource {
	return map[string]*Resource{
		MissCluster:  encode(innerCluster(s, MissCluster, MissListener, maxMisses)),
		PagesCluster: encode(innerCluster(s, PagesCluster, pagesListener, maxPageFetches)),
	}
}

// innerListener returns a listener that only Envoy itself connects to.
func innerListener(s Settings, name string, manager *hcmv3.HttpConnectionManager) *listenerv3.Listener {
	manager.Http2ProtocolOptions = &corev3.Http2ProtocolOptions{AllowConnect: true}
	listener := &listenerv3.Listener{
		StatPrefix:   name,
		FilterChains: []*listenerv3.FilterChain{{Filters: networkFilters(manager)}},
		DrainType:    listenerv3.Listener_MODIFY_ONLY, // visitors are still served while Envoy fails its health check
	}
	if address := innerAddress(s, name); address.GetPipe() != nil {
		listener.Address = address
	} else {
		listener.ListenerSpecifier = &listenerv3.Listener_InternalListener{InternalListener: new(listenerv3.Listener_InternalListenerConfig)}
	}
	return listener
}

// innerAddress is that of an internal listener, which needs an extension in the bootstrap. An Envoy
// that is running with an earlier bootstrap gets one of Linux's abstract sockets.
func innerAddress(s Settings, listener string) *corev3.Address {
	if !s.Extended {
		return pipe("@shingle-" + listener + "-" + s.HTTPS.String())
	}
	return &corev3.Address{Address: &corev3.Address_EnvoyInternalAddress{EnvoyInternalAddress: &corev3.EnvoyInternalAddress{
		AddressNameSpecifier: &corev3.EnvoyInternalAddress_ServerListenerName{ServerListenerName: listener},
	}}}
}

func innerCluster(s Settings, name, listener string, maxRequests uint32) *clusterv3.Cluster {
	limit := wrapperspb.UInt32(maxRequests)
	return &clusterv3.Cluster{
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC},
		ConnectTimeout:       duration(connectTimeout),
		LoadAssignment:       loadAssignment(name, innerAddress(s, listener)),
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
			MaxRequests: limit, MaxPendingRequests: limit, MaxRetries: limit,
		}}},
		TypedExtensionProtocolOptions: upstreamProtocol(&upstreamhttpv3.HttpProtocolOptions{
			CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{MaxHeadersCount: wrapperspb.UInt32(maxHeaders)},
		}, originProtocol(&shinglev1.Origin{Protocol: shinglev1.Origin_HTTP2})),
	}
}
