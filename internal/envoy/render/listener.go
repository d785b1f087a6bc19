package render

import (
	"net/netip"
	"slices"
	"time"

	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	loopv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cdn_loop/v3"
	compositev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/composite/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	proxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/proxy_protocol/v3"
	inspectorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/listener/tls_inspector/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/policy"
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

// The names of the listeners that serve domains.
const (
	HTTPSListener = "https"
	QUICListener  = "quic"
)

const httpListenerName = "http"

// A Plan is the part of an Envoy's listeners that does not follow from its settings.
type Plan struct {
	// Prefetch has the names whose secrets Envoy asks for when it starts. It must not change afterwards.
	Prefetch []string `json:"prefetch,omitempty"`
	Chains   []Chain  `json:"chains,omitempty"`
}

// Listeners returns an Envoy's listeners by name. Between two plans, Envoy keeps the filter chains
// that have not changed, with their connections and certificates.
func Listeners(s Settings, p Plan) map[string]*Resource {
	listeners := map[string]*Resource{
		HTTPSListener: encode(httpsListener(s, p)), MissListener: encode(missListener(s)), pagesListener: encode(newPagesListener(s)),
	}
	if s.HTTP3 && len(p.Chains) > 0 { // Envoy takes no listener without a filter chain
		listeners[QUICListener] = encode(quicListener(s, p.Chains))
	}
	if s.HTTP.IsValid() {
		listeners[httpListenerName] = encode(httpListener(s))
	}
	if s.Health.IsValid() {
		listeners[HealthListener] = encode(healthListener(s))
	}
	return listeners
}

func httpsListener(s Settings, p Plan) *listenerv3.Listener {
	listener := publicListener(s, HTTPSListener, s.HTTPS)
	listener.ListenerFilters = append(listener.ListenerFilters, listenerFilter("envoy.filters.listener.tls_inspector", new(inspectorv3.TlsInspector)))
	listener.Metadata = publicPort(s.PublicHTTPSPort)
	listener.FilterChains = []*listenerv3.FilterChain{lazyFilterChain(s, p.Prefetch)}
	var offered []Chain
	for _, c := range p.Chains {
		listener.FilterChains = append(listener.FilterChains, c.overTCP(s))
		if c.TCP {
			offered = append(offered, c)
		}
	}
	listener.FilterChainMatcher = chainMatcher(offered, s.Fallback != hostname.Name{})
	return listener
}

func quicListener(s Settings, chains []Chain) *listenerv3.Listener {
	listener := publicListener(s, QUICListener, s.HTTPS)
	listener.Address.GetSocketAddress().Protocol = corev3.SocketAddress_UDP
	listener.ListenerFilters = nil // a datagram has no PROXY header
	listener.Metadata = publicPort(s.PublicHTTPSPort)
	listener.UdpListenerConfig = &listenerv3.UdpListenerConfig{QuicOptions: &listenerv3.QuicProtocolOptions{
		IdleTimeout:            duration(connectionIdleTimeout),
		CryptoHandshakeTimeout: duration(handshakeTimeout),
		QuicProtocolOptions: &corev3.QuicProtocolOptions{
			MaxConcurrentStreams:        wrapperspb.UInt32(maxStreams),
			InitialStreamWindowSize:     wrapperspb.UInt32(streamWindow),
			InitialConnectionWindowSize: wrapperspb.UInt32(connectionWindow),
		},
	}}
	var offered []Chain
	for _, c := range chains {
		listener.FilterChains = append(listener.FilterChains, c.overQUIC(s))
		if c.QUIC {
			offered = append(offered, c)
		}
	}
	// No chain has the lazy one's name here, so Envoy refuses the connections that are given to it.
	listener.FilterChainMatcher = &xdsmatcherv3.Matcher{OnNoMatch: byName(offered, toChain(lazyChain))}
	return listener
}

// directoryManager serves domains by HTTPS. It runs the given filters ahead of its own.
func directoryManager(s Settings, filters ...*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	return domainsManager(s, "https", slices.Concat(filters, findSite(s), []*hcmv3.HttpFilter{answerChallenges(true)}))
}

// findSite returns the filters that take a request to its site's route table.
func findSite(s Settings) []*hcmv3.HttpFilter {
	// A site whose origin leads back here would otherwise take every connection.
	filters := []*hcmv3.HttpFilter{httpFilter("envoy.filters.http.cdn_loop", &loopv3.CdnLoopConfig{CdnId: "shingle", MaxAllowedOccurrences: maxPasses - 1})}
	filters = append(filters, scripts(s)...)
	if s.AccessLog != "" {
		filters = append(filters, noteForLog())
	}
	return filters
}

// domainsManager runs the given filters, and then those that a site's route table sets up.
func domainsManager(s Settings, scheme string, filters []*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	early := []*mutationv3.HeaderMutation{setHeader(tableHeader, EntryTable)}
	if s.CountryDatabase != "" {
		early, filters = append(early, setHeader(countryHeader, policy.UnknownCountry)), append(filters, locateVisitors(s.CountryDatabase))
	}
	filters = append(filters,
		httpFilter(policyFilter, new(compositev3.Composite)),
		// These two do nothing until a site's raw fields set them up.
		httpFilter(siteconfig.CORSFilter, new(corsv3.Cors)),
		httpFilter(siteconfig.RateLimitFilter, &ratelimitv3.LocalRateLimit{StatPrefix: scheme}),
	)
	manager := publicManager(s, scheme, append(filters, compressors()...), early...)
	manager.RouteSpecifier, manager.LocalReplyConfig = scopedRoutes(), replies()
	manager.UpgradeConfigs = []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}}
	manager.Http2ProtocolOptions.AllowConnect = true // WebSockets over HTTP/2
	return manager
}

// httpListener answers challenges first, as their names are not served yet. directory.lua redirects
// the rest to HTTPS, unless a policy has plain HTTP.
func httpListener(s Settings) *listenerv3.Listener {
	listener := publicListener(s, httpListenerName, s.HTTP)
	listener.Metadata = publicPort(s.PublicHTTPSPort)
	manager := domainsManager(s, "http", append([]*hcmv3.HttpFilter{answerChallenges(false)}, findSite(s)...))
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
