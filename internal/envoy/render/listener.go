package render

import (
	"net/netip"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	loopv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cdn_loop/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	ondemandv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/on_demand/v3"
	proxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/proxy_protocol/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	sniv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/cert_mappers/sni/v3"
	selectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/cert_selectors/on_demand_secret/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

const (
	// handshakeTimeout is all that ends a handshake paused for a secret that does
	// not come. It also has to cover a visitor's slow network.
	handshakeTimeout = 10 * time.Second
	// maxPasses is how often a request may come through, as one site may be another's origin.
	maxPasses        = 3
	connectionBuffer = 256 << 10
)

// HTTPSListener is the name of the listener that serves domains.
const HTTPSListener = "https"

const httpListenerName = "http"

// Listeners returns an Envoy's listeners by name. They depend on its settings and on
// no domain: an edit to a filter chain would drain it and empty its certificates.
func Listeners(s Settings) map[string]*Resource {
	listeners := map[string]*Resource{HTTPSListener: encode(httpsListener(s))}
	if s.HTTP.IsValid() {
		listeners[httpListenerName] = encode(httpListener(s))
	}
	if s.Health.IsValid() {
		listeners[HealthListener] = encode(healthListener(s))
	}
	return listeners
}

func httpsListener(s Settings) *listenerv3.Listener {
	listener := publicListener(s, HTTPSListener, s.HTTPS)
	listener.ListenerFilters = append(listener.ListenerFilters, listenerFilter("envoy.filters.listener.tls_inspector", new(inspectorv3.TlsInspector)))
	listener.FilterChainMatcher = chainMatcher(s.Tables)
	listener.Metadata = publicPort(s.PublicHTTPSPort)

	manager := publicManager(s, "https", httpsFilters(s)...)
	manager.LocalReplyConfig = guardReplies()
	manager.UpgradeConfigs = []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}}
	manager.Http2ProtocolOptions.AllowConnect = true // WebSockets over HTTP/2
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

// httpsFilters has those that read a host's settings after the one that loads it.
func httpsFilters(s Settings) []*hcmv3.HttpFilter {
	filters := []*hcmv3.HttpFilter{
		httpFilter("host-guard", hostGuard()),
		httpFilter("path-guard", pathGuard()),
		// A site whose origin leads back here would otherwise take every connection.
		httpFilter("envoy.filters.http.cdn_loop", &loopv3.CdnLoopConfig{CdnId: "shingle", MaxAllowedOccurrences: maxPasses - 1}),
	}
	if len(s.TrustedProxies) > 0 {
		filters = append(filters, routeByVisitor()...)
	}
	filters = append(filters, httpFilter("envoy.filters.http.on_demand", new(ondemandv3.OnDemand)), prepareRequest(), introduce(s))
	if s.AccessLog != "" {
		filters = append(filters, noteForLog())
	}
	filters = append(filters, answerChallenges(true), tenantShare(s))
	// These two do nothing until a site's raw fields set them up.
	filters = append(filters,
		httpFilter(siteconfig.CORSFilter, new(corsv3.Cors)),
		httpFilter(siteconfig.RateLimitFilter, &ratelimitv3.LocalRateLimit{StatPrefix: "https"}),
	)
	return append(filters, compressors()...)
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

// httpListener answers challenges and redirects the rest to HTTPS. It holds nothing per host.
func httpListener(s Settings) *listenerv3.Listener {
	redirect := &routev3.RedirectAction{
		SchemeRewriteSpecifier: &routev3.RedirectAction_HttpsRedirect{HttpsRedirect: true},
		ResponseCode:           routev3.RedirectAction_PERMANENT_REDIRECT, // keeps the method and body
	}
	if s.PublicHTTPSPort != 443 {
		redirect.PortRedirect = uint32(s.PublicHTTPSPort)
	}
	manager := publicManager(s, "http", answerChallenges(false))
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_RouteConfig{RouteConfig: &routev3.RouteConfiguration{
		VirtualHosts: []*routev3.VirtualHost{{
			Name:    "redirect",
			Domains: []string{"*"},
			Routes:  []*routev3.Route{{Match: matchPrefix(""), Action: &routev3.Route_Redirect{Redirect: redirect}}},
		}},
	}}
	listener := publicListener(s, httpListenerName, s.HTTP)
	listener.FilterChains = []*listenerv3.FilterChain{{Filters: networkFilters(manager)}}
	return listener
}

// publicListener returns a listener for visitors. It has no filter chains yet.
func publicListener(s Settings, name string, a netip.AddrPort) *listenerv3.Listener {
	listener := &listenerv3.Listener{
		Address:                       listenAddress(a),
		StatPrefix:                    name,
		PerConnectionBufferLimitBytes: wrapperspb.UInt32(connectionBuffer),
		// So that /drain_listeners?inboundonly closes these and spares the health port.
		TrafficDirection: corev3.TrafficDirection_INBOUND,
	}
	if s.ProxyProtocol {
		listener.ListenerFilters = []*listenerv3.ListenerFilter{proxyProtocol(false)}
	}
	return listener
}

// listenAddress makes [::] take IPv4 too, as it does for most servers.
func listenAddress(a netip.AddrPort) *corev3.Address {
	listen := address(a)
	listen.GetSocketAddress().Ipv4Compat = a.Addr() == netip.IPv6Unspecified()
	return listen
}

// proxyProtocol takes a connection's source from its PROXY header, of either version.
func proxyProtocol(optional bool) *listenerv3.ListenerFilter {
	return listenerFilter("envoy.filters.listener.proxy_protocol", &proxyv3.ProxyProtocol{AllowRequestsWithoutProxyProtocol: optional})
}

func listenerFilter(name string, config proto.Message) *listenerv3.ListenerFilter {
	return &listenerv3.ListenerFilter{Name: name, ConfigType: &listenerv3.ListenerFilter_TypedConfig{TypedConfig: pack(config)}}
}
