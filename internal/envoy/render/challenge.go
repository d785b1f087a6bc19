package render

import (
	"strconv"
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	upstreamhttpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	challengesFilter = "challenges"
	// challengeCluster has the same servers as xDS, but connections and limits of its own,
	// so that a flood of requests for challenges takes nothing that the stream needs.
	challengeCluster = "shingle-challenges"
	// maxChallenges is how many such requests an Envoy asks about at once.
	maxChallenges = 256
	// A server gets challengeTry to answer, and then the next is tried. A CA waits for 10
	// seconds or so.
	challengeTry     = time.Second
	challengeRetries = 5
	// challengeConnection is how long a connection takes new requests. Behind one address for
	// many servers, a retry reaches another only on a new connection, and yet a connection for
	// each request would let any visitor make the servers do TLS handshakes.
	challengeConnection = 100 * time.Millisecond
)

func (b Bootstrap) challengeCluster() *clusterv3.Cluster {
	retry := &routev3.RetryPolicy{
		RetryOn:                       "connect-failure,reset,refused-stream,unavailable",
		NumRetries:                    wrapperspb.UInt32(challengeRetries),
		RetryHostPredicate:            untriedHosts(),
		HostSelectionRetryMaxAttempts: challengeRetries,
	}
	cluster := b.serversCluster(challengeCluster, &upstreamhttpv3.HttpProtocolOptions{
		RetryPolicy:               retry,
		CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{MaxConnectionDuration: duration(challengeConnection)},
	})
	limit := wrapperspb.UInt32(maxChallenges)
	cluster.CircuitBreakers = &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxRequests: limit, MaxPendingRequests: limit, MaxRetries: limit,
	}}}
	return cluster
}

// answerChallenges has Shingle answer those requests beneath [model.ChallengePath] that
// are its own. The others go on to their routes, and with failOpen, so do all when it
// cannot be asked. The filter is made only for a request whose first route switches it on.
func answerChallenges(failOpen bool) *hcmv3.HttpFilter {
	ask := &authzv3.ExtAuthz{
		Services: &authzv3.ExtAuthz_GrpcService{GrpcService: &corev3.GrpcService{
			TargetSpecifier: &corev3.GrpcService_EnvoyGrpc_{EnvoyGrpc: &corev3.GrpcService_EnvoyGrpc{ClusterName: challengeCluster}},
			Timeout:         duration((1 + challengeRetries) * challengeTry),
			// Envoy ignores the timeout in a cluster's retry policy.
			InitialMetadata: []*corev3.HeaderValue{{Key: "x-envoy-upstream-rq-per-try-timeout-ms", Value: strconv.FormatInt(challengeTry.Milliseconds(), 10)}},
		}},
		TransportApiVersion: corev3.ApiVersion_V3,
		FailureModeAllow:    failOpen,
		StatusOnError:       &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable},
		// The host, path and scheme are sent anyway, and a visitor's cookies are not wanted.
		AllowedHeaders: &matcherv3.ListStringMatcher{Patterns: []*matcherv3.StringMatcher{matchExact(":method")}},
	}
	filter := httpFilter(challengesFilter, ask)
	filter.Disabled = true
	return filter
}

// SparesChallenges reports whether a route lets requests beneath [model.ChallengePath] pass it by.
// A CA follows redirects, so whoever has the host that one leads to could get certificates for
// the domain. Only a route that names that path may send them there.
func SparesChallenges(r *shinglev1.Route) bool {
	to, m := r.GetRedirect(), r.GetMatch()
	leaves := to.GetHostname() != "" || to.GetUrl() != "" && !strings.HasPrefix(to.GetUrl(), "/")
	covers := m.GetExact() == "" && strings.HasPrefix("/.well-known/", m.GetPrefix()) //nolint:gocritic // The route has the prefix.
	return leaves && covers
}

// noChallenge is the condition that such a route has besides its own.
func noChallenge() *routev3.HeaderMatcher {
	condition := matchHeader(":path", matchStart(model.ChallengePath))
	condition.InvertMatch = true
	return condition
}
