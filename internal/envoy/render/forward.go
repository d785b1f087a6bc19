package render

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

func (b *siteBuilder) toOrigin(r *shinglev1.Route, origin string) *routev3.Route {
	route := b.forward(r, &routev3.RouteAction{ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: b.cluster(origin)}}, origin)
	route.RequestHeadersToAdd = append(route.RequestHeadersToAdd, b.secretHeader(origin)...)
	return route
}

func (b *siteBuilder) secretHeader(origin string) []*corev3.HeaderValueOption {
	h := b.config.GetOrigins()[origin].GetSecretHeader()
	if h == nil {
		return nil
	}
	b.guarded = append(b.guarded, h.GetName())
	return setHeaders(map[string]string{h.GetName(): h.GetValue()})
}

// hasDots matches a path with "..", which a capture could make into a whole segment of the new one.
const hasDots = `[^?]*\.\..*`

// RefusesDots reports whether a route answers 400 to a path that has "..".
func RefusesDots(r *shinglev1.Route) bool {
	return siteconfig.NewTemplate(r.GetRewrite().GetPath(), r.GetMatch()) != nil
}

// refuseDots returns the route that goes ahead of one that [RefusesDots].
func refuseDots(r *shinglev1.Route) []*routev3.Route {
	if !RefusesDots(r) {
		return nil
	}
	m := match(r.GetMatch())
	m.Headers = append(m.Headers, matchHeader(":path", matchRegex(hasDots)))
	return []*routev3.Route{refusal(m, http.StatusBadRequest, causeBadPath)}
}

func (b *siteBuilder) split(r *shinglev1.Route) *routev3.Route {
	var origins []string
	split := new(routev3.WeightedCluster)
	for _, share := range siteconfig.Shares(r) {
		weighted := &routev3.WeightedCluster_ClusterWeight{Name: b.cluster(share.GetOrigin()), Weight: wrapperspb.UInt32(uint32(share.GetWeight()))}
		weighted.RequestHeadersToAdd = b.secretHeader(share.GetOrigin())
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
	action.PrefixRewrite, action.RegexRewrite = newPath(origin.BasePath(b.config.GetOrigins()[origins[0]]), r.GetRewrite(), r.GetMatch())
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

// newPath returns the one of Envoy's two rewrites that makes a change, if either does. The new path starts with base.
func newPath(base string, to siteconfig.PathChange, m *shinglev1.RouteMatch) (prefix string, regex *matcherv3.RegexMatchAndSubstitute) {
	// Only a backslash is special in a substitution, and a path has none.
	substitute := func(pattern, path string) (string, *matcherv3.RegexMatchAndSubstitute) {
		return "", &matcherv3.RegexMatchAndSubstitute{Pattern: &matcherv3.RegexMatcher{Regex: pattern}, Substitution: base + path}
	}
	switch template := siteconfig.NewTemplate(to.GetPath(), m); {
	case template != nil:
		return substitute(template.Regex, template.Expand(func(digit byte) string { return `\` + string(digit) }))
	case to.GetPath() != "" && m.GetExact() != "":
		return base + to.GetPath(), nil
	case to.GetPath() != "":
		return substitute(`^\C*`, to.GetPath()) // \C is any byte
	case base+to.GetPrefix() == "":
		return "", nil
	case m.GetRegex() != "":
		return substitute(`^/`, "/")
	case m.GetExact() == "" && (m.GetPrefix() == "" || m.GetPrefix() == "/"):
		return base + strings.TrimSuffix(to.GetPrefix(), "/"), nil // as the prefix that Envoy matched is empty
	}
	return base + cmp.Or(to.GetPrefix(), m.GetPrefix(), m.GetExact()), nil
}
