package render

import (
	"fmt"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

func (b *siteBuilder) toOrigin(r *shinglev1.Route, origin string) *routev3.Route {
	return b.forward(r, &routev3.RouteAction{ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: b.cluster(origin)}}, origin)
}

func (b *siteBuilder) split(r *shinglev1.Route) *routev3.Route {
	var origins []string
	split := new(routev3.WeightedCluster)
	for _, share := range siteconfig.Shares(r) {
		weighted := &routev3.WeightedCluster_ClusterWeight{Name: b.cluster(share.GetOrigin()), Weight: wrapperspb.UInt32(uint32(share.GetWeight()))}
		if r.GetSticky() != nil {
			weighted.ResponseHeadersToAdd = setCookie(r.GetSticky(), share.GetOrigin())
		}
		origins, split.Clusters = append(origins, share.GetOrigin()), append(split.Clusters, weighted)
	}
	return b.forward(r, &routev3.RouteAction{ClusterSpecifier: &routev3.RouteAction_WeightedClusters{WeightedClusters: split}}, origins...)
}

// sticky puts a route for each origin's cookie ahead of the split that sets it. An
// origin with no weight has none, so its visitors are split anew.
func (b *siteBuilder) sticky(r *shinglev1.Route) (routes []*routev3.Route) {
	for _, share := range siteconfig.Shares(r) {
		route := b.toOrigin(r, share.GetOrigin())
		route.Match.Cookies = []*routev3.CookieMatcher{{Name: siteconfig.Cookie(r.GetSticky()), StringMatch: matchExact(share.GetOrigin())}}
		routes = append(routes, route)
	}
	return append(routes, b.split(r))
}

func setCookie(s *shinglev1.Sticky, origin string) []*corev3.HeaderValueOption {
	cookie := siteconfig.Cookie(s) + "=" + origin + "; Path=/; Secure; HttpOnly; SameSite=Lax"
	if age := s.GetMaxAge(); age != nil {
		cookie += fmt.Sprintf("; Max-Age=%d", age.GetSeconds())
	}
	return appendHeaders(map[string]string{"set-cookie": cookie})
}

// forward completes an action that has its clusters, which are those of origins.
func (b *siteBuilder) forward(r *shinglev1.Route, action *routev3.RouteAction, origins ...string) *routev3.Route {
	action.Timeout = duration(r.GetTimeout().AsDuration())
	action.IdleTimeout = duration(siteconfig.DurationOr(r.GetIdleTimeout(), siteconfig.DefaultIdleTimeout))
	action.RetryPolicy = b.retryPolicy(r, origins)
	action.PrefixRewrite, action.RegexRewrite = newPath(r.GetRewrite(), r.GetMatch())
	switch {
	case r.GetRewrite().GetHost() != "":
		action.HostRewriteSpecifier = &routev3.RouteAction_HostRewriteLiteral{HostRewriteLiteral: r.GetRewrite().GetHost()}
	case r.GetRewrite().GetHostFromUrl():
		action.HostRewriteSpecifier = &routev3.RouteAction_AutoHostRewrite{AutoHostRewrite: wrapperspb.Bool(true)}
	}
	route := &routev3.Route{Action: &routev3.Route_Route{Route: action}}
	if action.GetRetryPolicy().GetNumRetries().GetValue() > 0 {
		route.RequestBodyBufferLimit = wrapperspb.UInt64(retryBuffer)
	}
	return complete(route, r)
}

// newPath returns the one of Envoy's two rewrites that makes a change, if either does.
func newPath(to siteconfig.PathChange, m *shinglev1.RouteMatch) (prefix string, regex *matcherv3.RegexMatchAndSubstitute) {
	switch {
	case to.GetPath() == "" && (m.GetPrefix() == "" || m.GetPrefix() == "/"):
		return strings.TrimSuffix(to.GetPrefix(), "/"), nil // as the prefix that Envoy matched is empty
	case to.GetPath() == "":
		return to.GetPrefix(), nil
	case m.GetExact() != "":
		return to.GetPath(), nil
	}
	// \C is any byte. Only a backslash is special in the path, and it has none.
	return "", &matcherv3.RegexMatchAndSubstitute{Pattern: &matcherv3.RegexMatcher{Regex: `^\C*`}, Substitution: to.GetPath()}
}
