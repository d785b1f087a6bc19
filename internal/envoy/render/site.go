package render

import (
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"time"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// A Site is what Envoy needs to serve any of a site's hostnames. It is immutable.
type Site struct {
	// Table is its route table.
	Table *Resource
	// Raw says that it has Envoy fields, which Envoy may reject.
	Raw bool
	// Clusters has each cluster and annex that Table names, once.
	Clusters []Cluster
	// Linger is how long a request may go on needing those once Table has gone.
	Linger time.Duration
}

// MaxLinger is the longest that any site's clusters linger.
const MaxLinger = 10 * time.Minute

// A Network is where a site's origins are.
type Network struct {
	// Addresses is by [origin.Endpoint.Host]. An origin with none answers 503. A nil
	// list, as opposed to an empty one, makes a cluster that is [Cluster.Unresolved].
	Addresses map[string][]netip.Addr
	// Allowed has the ranges that the operator allowed to this site alone. It shares
	// no cluster with a site that has others, or that one would get its addresses.
	Allowed []netip.Prefix
	// Tenant owns the site.
	Tenant string
}

// NewSite renders a valid site that is under no policy but its own.
func NewSite(config *shinglev1.SiteConfig, network Network) *Site {
	return Policies{}.NewSite(config, network)
}

// NewSite renders a valid site, whose secrets have been revealed.
func (p Policies) NewSite(config *shinglev1.SiteConfig, network Network) *Site {
	b := siteBuilder{config: config, network: network, policies: p, clusters: make(map[string]string), site: Site{Linger: minLinger}}
	b.rules = p.ruleSet().withOwn(config.GetPolicy(), policy.Site, p.Site+" config", p.Shared)
	host := &routev3.VirtualHost{
		Routes:                  b.routes(),
		RequestHeadersToAdd:     addHeaders(config.GetRequestHeaders()),
		RequestHeadersToRemove:  config.GetRequestHeaders().GetRemove(),
		ResponseHeadersToAdd:    append(addHeaders(config.GetResponseHeaders()), hsts(config.GetHsts())...),
		ResponseHeadersToRemove: config.GetResponseHeaders().GetRemove(),
		TypedPerFilterConfig:    b.enforce(b.rules),
	}
	maps.Copy(host.GetTypedPerFilterConfig(), compression(config.GetCompression()))
	if raw := valid(siteconfig.RawHost(config)); raw != nil {
		host, b.site.Raw = overlaid(host, raw), true
		limitByName(host.GetTypedPerFilterConfig())
	}
	if b.site.Raw {
		b.site.Linger = MaxLinger
	} else {
		shareRetryPolicy(host)
	}
	guardHeaders(host, b.guarded)
	b.site.Table = siteTable(host)
	return &b.site
}

// siteTable returns the route table that gives every request to one virtual host.
func siteTable(host *routev3.VirtualHost) *Resource {
	host.Name, host.Domains = "site", []string{"*"}
	return encode(&routev3.RouteConfiguration{
		VirtualHosts:           []*routev3.VirtualHost{host},
		RequestHeadersToRemove: []string{tableHeader, mappedHeader},
		// A route's header changes are made after its virtual host's.
		MostSpecificHeaderMutationsWins: true,
	})
}

type siteBuilder struct {
	config   *shinglev1.SiteConfig
	network  Network
	policies Policies
	rules    ruleSet           // of a route that has no policy
	onlyPage string            // the key of the one answer that the table gives, if it has only one
	guarded  []string          // the request headers that rules and origins set
	clusters map[string]string // by origin
	site     Site
}

// routes always ends in one that takes everything, so that a request with no route means a
// missing table.
func (b *siteBuilder) routes() (routes []*routev3.Route) {
	given := b.config.GetRoutes()
	if len(given) == 0 {
		for only := range b.config.GetOrigins() {
			given = []*shinglev1.Route{{Origin: only}}
		}
	}
	for i, r := range given {
		raw := valid(siteconfig.RawRoute(r))
		for _, route := range b.govern(r, b.route(r)) {
			route.Name = routeName(i, r)
			if raw != nil && (route.GetDirectResponse() == nil || r.GetRespond() != nil) { // and so not on the route of refuseDots
				route, b.site.Raw = overlaid(route, raw), true
				limitByName(route.GetTypedPerFilterConfig())
			}
			routes = append(routes, route)
		}
	}
	if len(routes) > 0 && takesEverything(routes[len(routes)-1].GetMatch()) {
		return routes
	}
	return append(routes, refusal(matchPrefix(""), http.StatusNotFound, causeNoRoute))
}

// govern gives Envoy's routes for one of a site's its rules, if it has a policy of its own.
func (b *siteBuilder) govern(r *shinglev1.Route, routes []*routev3.Route) []*routev3.Route {
	if r.GetPolicy() == nil {
		return routes
	}
	// A route is known by its match, so that its rate limits outlast the edit of another.
	owner := b.policies.Site + " route " + string(pack(match(r.GetMatch())).GetValue())
	rules := b.rules.withOwn(r.GetPolicy(), policy.Route, owner, b.policies.Shared)
	for _, route := range routes {
		route.TypedPerFilterConfig = b.enforce(rules)
		if len(route.GetTypedPerFilterConfig()) == 0 { // as when it ends the site's maintenance, whose steps it would have
			route.TypedPerFilterConfig = runBy(firstOf(b.run([]step{mutationStep()})))
		}
	}
	return routes
}

// route returns Envoy's routes for one of a site's. Only a sticky one has several.
func (b *siteBuilder) route(r *shinglev1.Route) []*routev3.Route {
	switch {
	case r.GetRedirect() != nil:
		return []*routev3.Route{complete(redirect(r.GetRedirect(), r.GetMatch()), r)}
	case r.GetRespond() != nil:
		return []*routev3.Route{complete(respond(r.GetRespond()), r)}
	case r.GetSticky() != nil:
		return append(refuseDots(r), b.sticky(r)...)
	case len(r.GetSplit()) > 0:
		return append(refuseDots(r), b.split(r))
	}
	return append(refuseDots(r), b.toOrigin(r, r.GetOrigin()))
}

// complete gives an action the match and the header changes of r.
func complete(route *routev3.Route, r *shinglev1.Route) *routev3.Route {
	route.Match = match(r.GetMatch())
	if SparesChallenges(r) {
		route.Match.Headers = append(route.Match.Headers, noChallenge())
	}
	route.RequestHeadersToAdd = addHeaders(r.GetRequestHeaders())
	route.RequestHeadersToRemove = r.GetRequestHeaders().GetRemove()
	route.ResponseHeadersToAdd = append(route.ResponseHeadersToAdd, addHeaders(r.GetResponseHeaders())...)
	route.ResponseHeadersToRemove = append(route.ResponseHeadersToRemove, r.GetResponseHeaders().GetRemove()...)
	return route
}

// cluster returns the name of an origin's cluster, and notes that the site uses it.
func (b *siteBuilder) cluster(originName string) string {
	if name, ok := b.clusters[originName]; ok {
		return name
	}
	source := clusterSource{
		origin: b.config.GetOrigins()[originName], network: b.network,
		tenant: b.policies.Tenant, maxRequests: uint32(b.rules.stack.MaxConcurrent()),
	}
	if source.maxRequests == 0 { // a capped cluster is one tenant's, and all its sites count in it whatever their timeouts
		source.shortestTimeout = origin.ShortestTimeout(b.config)
	}
	c := newCluster(source)
	b.clusters[originName] = c.Name
	b.need(c)
	return c.Name
}

// need notes that the table names a cluster or an annex.
func (b *siteBuilder) need(c Cluster) {
	if !slices.ContainsFunc(b.site.Clusters, func(other Cluster) bool { return other.Name == c.Name }) {
		b.site.Clusters = append(b.site.Clusters, c)
	}
}
