package render

import (
	"fmt"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	healthv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/health_check/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	// HealthListener is the name of the listener that answers probes.
	HealthListener = "health"
	// HealthTable is the name of its route table, whose content is [Readiness].
	HealthTable = "health"

	readyPath = "/ready"
	livePath  = "/live"

	// peerHeader holds the address that a probe's connection really has, whatever its PROXY header says.
	peerHeader = "x-shingle-peer"

	// Envoy rejects a fixed body of more than 4,096 bytes.
	maxReasons = 4000
	maxReason  = 500
)

// Readiness returns the health listener's table for an Envoy that lacks the things
// described, and so is ready only if there are none. The descriptions name domains, and load
// balancers must reach the port, so they are told only to callers on Envoy's own machine.
func Readiness(missing []string) *Resource {
	routes := []*routev3.Route{probe(readyPath, http.StatusOK, "ready\n")}
	if len(missing) > 0 {
		local := probe(readyPath, http.StatusServiceUnavailable, reasons(missing))
		local.Match.Headers = []*routev3.HeaderMatcher{{
			Name: peerHeader, HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: matchRegex(`(::ffff:)?127\.0\.0\.1|::1`)},
		}}
		routes = []*routev3.Route{local, probe(readyPath, http.StatusServiceUnavailable, "to learn what is missing, ask from 127.0.0.1 on Envoy's own machine\n")}
	}
	return encode(&routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{{
		Name:    HealthTable,
		Domains: []string{"*"},
		Routes:  append(routes, probe(livePath, http.StatusOK, "live\n")),
	}}})
}

func probe(path string, status uint32, text string) *routev3.Route {
	return answer(&routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Path{Path: path}}, status, text)
}

// reasons gives each a line, as far as there is room.
func reasons(missing []string) string {
	var text strings.Builder
	for i, line := range missing {
		line = printable(line)
		if len(line) > maxReason {
			line = textutil.Cut(line, maxReason) + "..."
		}
		if text.Len()+len(line) > maxReasons {
			fmt.Fprintf(&text, "and %d more\n", len(missing)-i)
			break
		}
		text.WriteString(line + "\n")
	}
	return text.String()
}

// printable puts a space for whatever would end a line or steer a terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, s)
}

func healthListener(s Settings) *listenerv3.Listener {
	// This filter answers only while Envoy drains, and leaves the rest to the table.
	drain := &healthv3.HealthCheck{PassThroughMode: wrapperspb.Bool(true), Headers: []*routev3.HeaderMatcher{{
		Name: ":path",
		HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: &matcherv3.StringMatcher{
			MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: readyPath}, // a query may follow
		}},
	}}}
	manager := connectionManager(HealthListener, httpFilter("envoy.filters.http.health_check", drain))
	manager.RouteSpecifier = &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: HealthTable, ConfigSource: ads()}}
	manager.HttpProtocolOptions.DefaultHostForHttp_10 = HealthListener // load balancers' checks may have no Host
	manager.EarlyHeaderMutationExtensions = earlyMutations(setHeader(peerHeader, "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%"))
	manager.LocalReplyConfig = replyTo("LH", http.StatusServiceUnavailable, "Envoy is draining\n") // that filter's answer
	return &listenerv3.Listener{
		Address:    listenAddress(s.Health),
		StatPrefix: HealthListener,
		// A failed probe would get an Envoy that sheds load restarted.
		BypassOverloadManager: true,
		// A load balancer's checks may have the header, and a kubelet's do not.
		ListenerFilters: []*listenerv3.ListenerFilter{proxyProtocol(true)},
		FilterChains:    []*listenerv3.FilterChain{{Filters: networkFilters(manager)}},
	}
}
