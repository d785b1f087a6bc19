package render

import (
	"regexp"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	xffv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/original_ip_detection/xff/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// An Envoy that was started by the last release has a copy of a site for each name, in route
// tables named t0, t1 and so on. When its listener is replaced, open connections keep those
// tables until they have drained. Each table is therefore given one virtual host that passes all
// requests to the directory, by way of a listener within Envoy.
const (
	// BridgeListener is the name of that listener, and BridgeCluster leads to it.
	BridgeListener = "bridge"
	BridgeCluster  = "shingle-bridge"
)

var formerTable = regexp.MustCompile(`^t\d+$`)

// IsFormerTable reports whether a route table is one of those.
func IsFormerTable(name string) bool { return formerTable.MatchString(name) }

// BridgeHost is the virtual host for every name of such a table.
var BridgeHost = encode(&routev3.VirtualHost{Routes: []*routev3.Route{{
	Match: matchPrefix(""),
	Action: &routev3.Route_Route{Route: &routev3.RouteAction{
		ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: BridgeCluster},
		Timeout:          duration(0),
		IdleTimeout:      duration(0),
		// Envoy acknowledges the listener before its workers have started on it.
		RetryPolicy: &routev3.RetryPolicy{RetryOn: "connect-failure", NumRetries: wrapperspb.UInt32(5)},
	}},
}}})

// Bridge returns the [BridgeListener] and the [BridgeCluster].
func Bridge(s Settings) (listener, cluster *Resource) {
	// The former listener has logged the request, and put the visitor's address alone in X-Forwarded-For.
	manager := directoryManager(s)
	manager.AccessLog = nil
	manager.UseRemoteAddress = wrapperspb.Bool(false)
	manager.OriginalIpDetectionExtensions = []*corev3.TypedExtensionConfig{{Name: "xff", TypedConfig: pack(new(xffv3.XffConfig))}}
	manager.EarlyHeaderMutationExtensions = earlyMutations(append(dropClaims(), setHeader(tableHeader, EntryTable))...)
	inner := innerListener(s, BridgeListener, manager)
	inner.Metadata = publicPort(s.PublicHTTPSPort)
	return encode(inner), encode(innerCluster(s, BridgeCluster, BridgeListener, maxOriginRequests))
}
