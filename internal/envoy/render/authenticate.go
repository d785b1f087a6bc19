package render

import (
	_ "embed"
	"maps"
	"slices"
	"strings"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	basicv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/basic_auth/v3"
	authzv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/ext_authz/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	codecv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/upstream_codec/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

const (
	// userHeader gives an origin the name whose password was right.
	userHeader = "x-shingle-user"
	// authHostHeader is where forwardauth.lua finds the Host to ask with.
	authHostHeader = "x-shingle-auth-host"
)

//go:embed forwardauth.lua
var forwardAuthScript []byte

// passwords returns a step for each layer that has any. A visitor sends one, which must pass them all.
func passwords(s policy.Stack) (steps []step) {
	for _, l := range s {
		var users strings.Builder
		for _, name := range slices.Sorted(maps.Keys(l.GetPasswords())) {
			users.WriteString(name + ":" + l.GetPasswords()[name] + "\n")
		}
		if users.Len() > 0 {
			steps = append(steps, inlineStep("password", &basicv3.BasicAuth{Users: inline([]byte(users.String())), Realm: "Restricted", ForwardUsernameHeader: userHeader}))
		}
	}
	return steps
}

// authenticate returns the steps that drop a password which has been checked, and then ask each server of forward authentication.
func (b *siteBuilder) authenticate(s policy.Stack) (steps []step) {
	var dropped []string
	for _, l := range s {
		if len(l.GetPasswords()) > 0 {
			dropped = append(dropped, "authorization")
		}
		if auth := l.GetForwardAuth(); auth != nil {
			// A server is still shown a visitor's Authorization, though it may replace that.
			dropped = append(dropped, slices.DeleteFunc(slices.Clone(auth.GetCopyHeaders()), func(name string) bool { return name == "authorization" })...)
			b.guarded = append(b.guarded, auth.GetCopyHeaders()...)
			steps = append(steps, b.forwardAuth(auth, l.Platform, s))
		}
	}
	var removals []*mutationv3.HeaderMutation
	for _, name := range slices.Compact(slices.Sorted(slices.Values(dropped))) {
		removals = append(removals, removeHeader(name))
	}
	if len(removals) > 0 {
		steps = slices.Insert(steps, 0, mutationStep(removals...))
	}
	return steps
}

func (b *siteBuilder) forwardAuth(auth *shinglev1.ForwardAuth, ofPlatform bool, s policy.Stack) step {
	endpoint, target, _ := origin.ParseTarget(auth.GetUrl())
	timeout := siteconfig.DurationOr(auth.GetTimeout(), siteconfig.DefaultAuthTimeout)
	cluster := newCluster(clusterSource{
		origin:  &shinglev1.Origin{Url: endpoint.URL(), Tls: &shinglev1.OriginTls{CaPem: auth.GetCaPem()}},
		network: Network{Addresses: b.policies.Addresses}, shortestTimeout: timeout, forAuth: true,
	})
	b.need(cluster)
	answer := &authzv3.AuthorizationResponse{AllowedClientHeadersOnSuccess: matchNames("set-cookie")}
	var vouched []string // which a tenant's server neither sees nor sets
	if !ofPlatform {
		vouched = platformHeaders(s)
	}
	names := slices.DeleteFunc(slices.Clone(auth.GetCopyHeaders()), func(name string) bool {
		return slices.ContainsFunc(vouched, func(other string) bool { return siteconfig.Fold(name) == siteconfig.Fold(other) })
	})
	if len(names) > 0 {
		answer.AllowedUpstreamHeaders = matchNames(names...)
	}
	return inlineStep("forward-auth", &authzv3.ExtAuthz{
		Services: &authzv3.ExtAuthz_HttpService{HttpService: &authzv3.HttpService{
			ServerUri:    &corev3.HttpUri{Uri: endpoint.URL(), HttpUpstreamType: &corev3.HttpUri_Cluster{Cluster: cluster.Name}, Timeout: duration(timeout)},
			PathOverride: target,
			AuthorizationRequest: &authzv3.AuthorizationRequest{HeadersToAdd: []*corev3.HeaderValue{
				{Key: authHostHeader, Value: endpoint.Authority()},
				{Key: "x-forwarded-method", Value: "%REQ(:method)%"},
				{Key: "x-forwarded-uri", Value: pathAndQuery},
			}},
			AuthorizationResponse: answer,
		}},
		TransportApiVersion: corev3.ApiVersion_V3,
		StatusOnError:       &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable},
		AllowedHeaders:      &matcherv3.ListStringMatcher{Patterns: []*matcherv3.StringMatcher{matchRegex(`[^:]+`)}},
		DisallowedHeaders:   matchNames(append(vouched, tableHeader, "connection", "upgrade", "expect", "te", "transfer-encoding")...),
	})
}

// platformHeaders returns those that the platform's servers of authentication give the origin.
func platformHeaders(s policy.Stack) (names []string) {
	for _, l := range s.OfPlatform() {
		names = append(names, l.GetForwardAuth().GetCopyHeaders()...)
	}
	return names
}

func matchNames(names ...string) *matcherv3.ListStringMatcher {
	list := new(matcherv3.ListStringMatcher)
	for _, name := range names {
		list.Patterns = append(list.Patterns, matchExact(name))
	}
	return list
}

// authFilters are the upstream filters of a cluster for forward authentication.
func authFilters() []*hcmv3.HttpFilter {
	return []*hcmv3.HttpFilter{
		script("shingle-forward-auth", &luav3.Lua{DefaultSourceCode: inline(forwardAuthScript)}),
		httpFilter("codec", new(codecv3.UpstreamCodec)),
	}
}
