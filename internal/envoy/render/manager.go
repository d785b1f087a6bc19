package render

import (
	"cmp"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// What one connection may take.
const (
	// headersTimeout runs from a request's first byte to the end of its headers.
	headersTimeout = 10 * time.Second
	// unroutedTimeout outlasts the script's wait for a stub. Once a request has its site's
	// route, that route's idle timeout takes over.
	unroutedTimeout       = 15 * time.Second
	connectionIdleTimeout = 5 * time.Minute

	// Over HTTP/2 each cookie counts as a header, and a browser may have 180 for a site.
	maxHeaders   = 512
	maxHeadersKB = 64

	maxStreams = 128
	// streamWindow is also what Envoy buffers of a response for a slow reader.
	streamWindow     = 256 << 10
	connectionWindow = 1 << 20
)

// publicManager is a [connectionManager] for visitors. It makes the early changes to their headers last.
func publicManager(s Settings, scheme string, filters []*hcmv3.HttpFilter, early ...*mutationv3.HeaderMutation) *hcmv3.HttpConnectionManager {
	manager := connectionManager(scheme, filters...)
	manager.AccessLog = accessLog(s.AccessLog)
	if s.UsageInterval != 0 {
		manager.AccessLog = append(manager.AccessLog, usageLoggers()...)
	}
	manager.CommonHttpProtocolOptions.MaxStreamDuration = duration(cmp.Or(s.MaxRequestDuration, DefaultMaxRequestDuration))
	vouch(manager, scheme, s, early)
	return manager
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

		// A route sees the path that its origin will. An escaped slash is left as it is,
		// since APIs put them in names; the [Entry] table refuses those that would climb.
		// Repeated slashes are left to slashes.lua.
		NormalizePath:                wrapperspb.Bool(true),
		PathWithEscapedSlashesAction: hcmv3.HttpConnectionManager_KEEP_UNCHANGED,

		RequestHeadersTimeout: duration(headersTimeout),
		StreamIdleTimeout:     duration(unroutedTimeout),
		MaxRequestHeadersKb:   wrapperspb.UInt32(maxHeadersKB),
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
			IdleTimeout:     duration(connectionIdleTimeout),
			MaxHeadersCount: wrapperspb.UInt32(maxHeaders),
		},
		Proxy_100Continue: true, // which also passes on an origin's early hints
		HttpProtocolOptions: &corev3.Http1ProtocolOptions{
			AcceptHttp_10: true,
			// Java's and Apache's clients offer these on ordinary requests, which Envoy would answer with 403.
			IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{matchExact("h2c"), matchStart("TLS/")},
		},
		Http2ProtocolOptions: &corev3.Http2ProtocolOptions{
			MaxConcurrentStreams:        wrapperspb.UInt32(maxStreams),
			InitialStreamWindowSize:     wrapperspb.UInt32(streamWindow),
			InitialConnectionWindowSize: wrapperspb.UInt32(connectionWindow),
		},
		HttpFilters: append(filters, httpFilter("envoy.filters.http.router", &routerv3.Router{SuppressEnvoyHeaders: true})),
	}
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

// replyTo replaces the replies that Envoy makes itself with a response flag.
func replyTo(flag string, status uint32, text string) *hcmv3.LocalReplyConfig {
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
		Filter: &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
			ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: []string{flag}},
		}},
		StatusCode: wrapperspb.UInt32(status),
		Body:       inline([]byte(text)),
	}}}
}
