package render

import (
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// requestIdleTimeout ends a request or WebSocket on which nothing moves. There is no
// limit on the whole, which would cut off downloads and event streams.
const requestIdleTimeout = 5 * time.Minute

// A Site is what Envoy needs to serve any of a site's hostnames. It is immutable.
type Site struct {
	Host *Resource
	// Clusters has each cluster that Host names, once.
	Clusters []Cluster
	// Linger is how long a request may go on needing those once Host has gone.
	Linger time.Duration
}

// MaxLinger is the longest that any site's clusters linger.
const MaxLinger = 30 * time.Second

// A Network is where a site's origins are.
type Network struct {
	// Addresses is by [origin.Endpoint.Host]. An origin with none answers 503. A nil
	// list, as opposed to an empty one, makes a cluster that is [Cluster.Unresolved].
	Addresses map[string][]netip.Addr
	// Allowed has the ranges that the operator allowed to this site alone. It shares
	// no cluster with a site that has others, or that one would get its addresses.
	Allowed []netip.Prefix
}

// NewSite renders a valid site.
func NewSite(config *shinglev1.SiteConfig, network Network) *Site {
	b := siteBuilder{config: config, network: network, clusters: make(map[string]string)}
	host := &routev3.VirtualHost{
		Routes:                  b.routes(),
		ResponseHeadersToAdd:    setHeaders(config.GetResponseHeaders().GetSet()),
		ResponseHeadersToRemove: config.GetResponseHeaders().GetRemove(),
	}
	return &Site{Host: encode(host), Clusters: b.used, Linger: MaxLinger}
}

type siteBuilder struct {
	config   *shinglev1.SiteConfig
	network  Network
	clusters map[string]string // by origin
	used     []Cluster
}

// routes always ends in one that takes everything. Envoy would otherwise take an
// unmatched path for a missing host, and ask for it.
func (b *siteBuilder) routes() []*routev3.Route {
	given := b.config.GetRoutes()
	if len(given) == 0 {
		for only := range b.config.GetOrigins() {
			given = []*shinglev1.Route{{Origin: only}}
		}
	}
	var routes []*routev3.Route
	for _, r := range given {
		prefix := r.GetMatch().GetPrefix()
		routes = append(routes, &routev3.Route{Match: matchPrefix(prefix), Action: &routev3.Route_Route{Route: b.forward(r)}})
		if prefix == "" || prefix == "/" {
			return routes
		}
	}
	return append(routes, &routev3.Route{
		Match:  matchPrefix(""),
		Action: &routev3.Route_DirectResponse{DirectResponse: &routev3.DirectResponseAction{Status: http.StatusNotFound}},
	})
}

func matchPrefix(prefix string) *routev3.RouteMatch {
	if prefix == "/" {
		prefix = "" // so that the two render alike
	}
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: prefix}}
}

func (b *siteBuilder) forward(r *shinglev1.Route) *routev3.RouteAction {
	action := &routev3.RouteAction{Timeout: duration(0), IdleTimeout: duration(requestIdleTimeout)}
	if len(r.GetSplit()) == 0 {
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: b.cluster(r.GetOrigin())}
		return action
	}
	weights := make(map[string]uint32) // two origins may be one cluster
	for _, share := range r.GetSplit() {
		if share.GetWeight() > 0 {
			weights[b.cluster(share.GetOrigin())] += uint32(share.GetWeight())
		}
	}
	split := new(routev3.WeightedCluster)
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		split.Clusters = append(split.Clusters, &routev3.WeightedCluster_ClusterWeight{Name: name, Weight: wrapperspb.UInt32(weights[name])})
	}
	action.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: split}
	return action
}

// cluster returns the name of an origin's cluster, and notes that the site uses it.
func (b *siteBuilder) cluster(origin string) string {
	if name, ok := b.clusters[origin]; ok {
		return name
	}
	c := newCluster(b.config.GetOrigins()[origin], b.network)
	b.clusters[origin] = c.Name
	if !slices.ContainsFunc(b.used, func(other Cluster) bool { return other.Name == c.Name }) {
		b.used = append(b.used, c)
	}
	return c.Name
}

// literal keeps a header's value text. To Envoy it is a format string, in which %...%
// reads Envoy's insides, and doubling each % is not enough: Envoy first rewrites three
// obsolete commands by regular expression, escaped or not, and decodes JSON within
// them, so that \u0025 would come out as a live %. Those are broken up by a command
// that expands to nothing.
var literal = strings.NewReplacer(
	"%", "%%",
	"_METADATA(", "_METADATA"+nothing+"(",
	"PER_REQUEST_STATE(", "PER_REQUEST_STATE"+nothing+"(",
)

const nothing = "%FILTER_STATE(shingle.unset:PLAIN)%"

func setHeaders(headers map[string]string) []*corev3.HeaderValueOption {
	var options []*corev3.HeaderValueOption
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		options = append(options, &corev3.HeaderValueOption{
			Header:         &corev3.HeaderValue{Key: name, Value: literal.Replace(headers[name])},
			AppendAction:   corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
			KeepEmptyValue: true,
		})
	}
	return options
}
