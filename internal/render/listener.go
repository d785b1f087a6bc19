package render

import (
	"net/netip"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	ondemandv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/on_demand/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	proxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/proxy_protocol/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	sniv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/cert_mappers/sni/v3"
	selectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/cert_selectors/on_demand_secret/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	// handshakeTimeout is all that ends a handshake paused for a secret that does
	// not come. It also has to cover a visitor's slow network.
	handshakeTimeout = 10 * time.Second
	// hostTimeout is all that ends a request waiting for a host that does not come.
	// Once a request has a route, that route's idle timeout takes over.
	hostTimeout      = 15 * time.Second
	connectionBuffer = 256 << 10
)

// HTTPSListener is the name of the listener that serves domains.
const HTTPSListener = "https"

// Listeners returns an Envoy's listeners by name. They depend on its settings and on
// no domain: an edit to a filter chain would drain it and empty its certificates.
func Listeners(s Settings) map[string]*Resource {
	listeners := map[string]*Resource{HTTPSListener: encode(httpsListener(s))}
	if s.HTTP.IsValid() {
		listeners["http"] = encode(httpListener(s))
	}
	if s.Health.IsValid() {
		listeners[HealthListener] = encode(healthListener(s))
	}
	return listeners
}

func httpsListener(s Settings) *listenerv3.Listener {
	listener := &listenerv3.Listener{
		Address:                       listenAddress(s.HTTPS),
		StatPrefix:                    "https",
		PerConnectionBufferLimitBytes: wrapperspb.UInt32(connectionBuffer),
		ListenerFilters:               []*listenerv3.ListenerFilter{listenerFilter("envoy.filters.listener.tls_inspector", new(inspectorv3.TlsInspector))},
		FilterChainMatcher:            chainMatcher(s.Tables),
	}

	filters := []*hcmv3.HttpFilter{httpFilter("guard", hostGuard()), httpFilter("envoy.filters.http.on_demand", new(ondemandv3.OnDemand))}
	manager := connectionManager("https", append(filters, compressors()...)...)
	manager.LocalReplyConfig = misdirected()
	manager.UpgradeConfigs = []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}}
	manager.Http2ProtocolOptions = &corev3.Http2ProtocolOptions{AllowConnect: true} // WebSockets over HTTP/2
	required := make([][]string, s.Tables)
	for _, name := range s.Required {
		i := s.TableOf(name.String())
		required[i] = append(required[i], name.String())
	}
	for i := range s.Tables {
		manager.RouteSpecifier = &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: TableName(i), ConfigSource: ads()}}
		listener.FilterChains = append(listener.FilterChains, &listenerv3.FilterChain{
			Name:                          TableName(i),
			Filters:                       networkFilters(manager),
			TransportSocket:               tlsSocket(onDemandTLS(required[i])),
			TransportSocketConnectTimeout: duration(handshakeTimeout),
		})
	}
	return listener
}

// onDemandTLS pauses each handshake until there is a secret named for its SNI. It
// asks for those in prefetch at once.
func onDemandTLS(prefetch []string) *tlsv3.DownstreamTlsContext {
	selector := &selectorv3.Config{
		ConfigSource:        ads(),
		PrefetchSecretNames: prefetch,
		// The default is required, and never used: no SNI, no filter chain.
		CertificateMapper: &corev3.TypedExtensionConfig{Name: "sni", TypedConfig: pack(&sniv3.SNI{DefaultValue: "none"})},
	}
	return &tlsv3.DownstreamTlsContext{
		CommonTlsContext: &tlsv3.CommonTlsContext{
			AlpnProtocols:                []string{"h2", "http/1.1"},
			CustomTlsCertificateSelector: &corev3.TypedExtensionConfig{Name: "on-demand", TypedConfig: pack(selector)},
		},
		// The selector refuses to work with either kind of resumption.
		SessionTicketKeysType:            &tlsv3.DownstreamTlsContext_DisableStatelessSessionResumption{DisableStatelessSessionResumption: true},
		DisableStatefulSessionResumption: true,
	}
}

// httpListener redirects every request to HTTPS, and so holds nothing per host.
func httpListener(s Settings) *listenerv3.Listener {
	redirect := &routev3.RedirectAction{
		SchemeRewriteSpecifier: &routev3.RedirectAction_HttpsRedirect{HttpsRedirect: true},
		ResponseCode:           routev3.RedirectAction_PERMANENT_REDIRECT, // keeps the method and body
	}
	if s.PublicHTTPSPort != 443 {
		redirect.PortRedirect = uint32(s.PublicHTTPSPort)
	}
	manager := connectionManager("http")
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{
		VirtualHosts: []*routev3.VirtualHost{{
			Name:    "redirect",
			Domains: []string{"*"},
			Routes:  []*routev3.Route{{Match: matchPrefix(""), Action: &routev3.Route_Redirect{Redirect: redirect}}},
		}},
	}}
	return &listenerv3.Listener{
		Address:      listenAddress(s.HTTP),
		StatPrefix:   "http",
		FilterChains: []*listenerv3.FilterChain{{Filters: networkFilters(manager)}},
	}
}

// connectionManager runs the given filters and then the router. It has no routes yet.
func connectionManager(statPrefix string, filters ...*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	return &hcmv3.HttpConnectionManager{
		StatPrefix:           statPrefix,
		StripPortMode:        &hcmv3.HttpConnectionManager_StripAnyHostPort{StripAnyHostPort: true},
		StripTrailingHostDot: true,
		UseRemoteAddress:     wrapperspb.Bool(true),
		// Envoy would otherwise overwrite what the origin or the site sets.
		ServerHeaderTransformation: hcmv3.HttpConnectionManager_PASS_THROUGH,
		NormalizePath:              wrapperspb.Bool(true),
		StreamIdleTimeout:          duration(hostTimeout),
		HttpFilters:                append(filters, httpFilter("envoy.filters.http.router", &routerv3.Router{SuppressEnvoyHeaders: true})),
	}
}

// listenAddress makes [::] take IPv4 too, as it does for most servers.
func listenAddress(a netip.AddrPort) *corev3.Address {
	listen := address(a)
	listen.GetSocketAddress().Ipv4Compat = a.Addr() == netip.IPv6Unspecified() || a.Addr().Is4In6()
	return listen
}

// proxyProtocol takes a connection's source from its PROXY header, of either version.
func proxyProtocol(optional bool) *listenerv3.ListenerFilter {
	return listenerFilter("envoy.filters.listener.proxy_protocol", &proxyv3.ProxyProtocol{AllowRequestsWithoutProxyProtocol: optional})
}

func listenerFilter(name string, config proto.Message) *listenerv3.ListenerFilter {
	return &listenerv3.ListenerFilter{Name: name, ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: pack(config)}}
}

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: pack(config)}}
}

func networkFilters(manager *hcmv3.HttpConnectionManager) []*listenerv3.Filter {
	return []*listenerv3.Filter{{
		Name:       "envoy.filters.network.http_connection_manager",
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(manager)},
	}}
}
