package render

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	metricsName      = "metrics"
	metricsPath      = "/metrics"
	adminClusterName = "admin"
	// maxScrapes is low because Envoy writes its stats on the thread that also loads cold names.
	maxScrapes = 4
)

// prometheusPage leaves out the tenants' counters, which would be three series for each. No other stat starts with their letter.
var prometheusPage = "/stats/prometheus?filter=" + url.QueryEscape("^[^"+BilledScope[:1]+"]")

func (b Bootstrap) validateMetrics() error {
	if !b.Metrics.IsValid() {
		return nil
	}
	if b.Admin.Port() == 0 && b.AdminSocket == "" {
		return errors.New("the metrics come from Envoy's admin interface, so that needs an address with a port")
	}
	for _, a := range []netip.AddrPort{b.Settings.HTTPS, b.Settings.HTTP, b.Settings.Health, b.Admin} {
		if collide(a, b.Metrics) {
			return errors.New("the metrics address needs a port of its own")
		}
	}
	return nil
}

// metricsListener passes one request on to the admin interface, whose other pages can stop
// Envoy and list its domains.
func metricsListener(addr netip.AddrPort) *listenerv3.Listener {
	exactly := func(name, value string) *routev3.HeaderMatcher {
		return &routev3.HeaderMatcher{Name: name, HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{
			StringMatch: matchExact(value),
		}}
	}
	manager := connectionManager(metricsName)
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{
		VirtualHosts: []*routev3.VirtualHost{{
			Name:    metricsName,
			Domains: []string{"*"},
			Routes: []*routev3.Route{{
				Match: &routev3.RouteMatch{
					PathSpecifier: &routev3.RouteMatch_Path{Path: metricsPath},
					// A match on the path alone ignores the query, which Envoy would pass on.
					Headers: []*routev3.HeaderMatcher{exactly(":method", http.MethodGet), exactly(":path", metricsPath)},
				},
				Action: &routev3.Route_Route{Route: &routev3.RouteAction{
					ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: adminClusterName},
					PrefixRewrite:    prometheusPage,
				}},
			}},
		}},
	}}
	return &listenerv3.Listener{
		Name:         metricsName,
		Address:      listenAddress(addr),
		StatPrefix:   metricsName,
		FilterChains: []*listenerv3.FilterChain{{Filters: networkFilters(manager)}},
		// The stats matter most while Envoy sheds load.
		BypassOverloadManager: true,
	}
}

func adminCluster(admin *corev3.Address) *clusterv3.Cluster {
	limit := wrapperspb.UInt32(maxScrapes)
	return &clusterv3.Cluster{
		Name:                 adminClusterName,
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_STATIC},
		ConnectTimeout:       duration(time.Second),
		LoadAssignment:       loadAssignment(adminClusterName, admin),
		CircuitBreakers: &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
			MaxRequests: limit, MaxPendingRequests: limit,
		}}},
	}
}
