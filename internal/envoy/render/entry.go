package render

import (
	"net/http"
	"regexp"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/shingle-proxy/shingle/internal/model"
)

// EntryTable is the name of the route table that every request starts in.
const EntryTable = "entry"

// climbingPath matches a ".." that is left once a path is normalised, because it hides
// beside an escaped slash. An origin that decoded that before it resolved the path would
// serve one outside the route's prefix.
const climbingPath = `(?i)[^?]*(/|%2f|%5c)(\.|%2e){2}((/|%2f|%5c|;|\?).*)?`

var climbing = regexp.MustCompile(`^(?:` + climbingPath + `)$`)

// Climbs reports whether Envoy refuses a normalised path and its query for a hidden "..".
func Climbs(target string) bool { return climbing.MatchString(target) }

// Entry is the content of the [EntryTable]. Envoy makes a request's filters by its first route, so
// a filter that few requests need is switched on here, and costs the others nothing.
var Entry = encode(&routev3.RouteConfiguration{VirtualHosts: []*routev3.VirtualHost{{
	Name:                 EntryTable,
	Domains:              []string{"*"},
	TypedPerFilterConfig: runLookalikes(),
	Routes: []*routev3.Route{
		switching(DirectoryFilter, false, switching(lookalikesFilter, false,
			refusal(matchPath(matchRegex(climbingPath)), http.StatusBadRequest, causeBadPath))),
		switching(slashesFilter, true, unrouted(matchPath(matchPart("//")))),
		switching(challengesFilter, true, unrouted(matchPrefix(model.ChallengePath))),
		unrouted(matchPrefix("")),
	},
}}})

// unrouted answers a request that the script has not moved on. Envoy carries on after a script's
// error, so only the routes of a site may lead anywhere.
func unrouted(m *routev3.RouteMatch) *routev3.Route {
	return answer(m, http.StatusInternalServerError, "this request could not be routed\n")
}

func answer(m *routev3.RouteMatch, status uint32, text string) *routev3.Route {
	return &routev3.Route{
		Match:  m,
		Action: &routev3.Route_DirectResponse{DirectResponse: &routev3.DirectResponseAction{Status: status, Body: inline([]byte(text))}},
	}
}

// switching turns a filter on or off for the requests whose first route is r.
func switching(filter string, on bool, r *routev3.Route) *routev3.Route {
	config := &routev3.FilterConfig{Disabled: true}
	if on {
		config = &routev3.FilterConfig{Config: new(anypb.Any)}
	}
	if r.TypedPerFilterConfig == nil {
		r.TypedPerFilterConfig = make(map[string]*anypb.Any)
	}
	r.TypedPerFilterConfig[filter] = pack(config)
	return r
}

// matchPath tests the path together with its query.
func matchPath(text *matcherv3.StringMatcher) *routev3.RouteMatch {
	m := matchPrefix("")
	m.Headers = []*routev3.HeaderMatcher{matchHeader(":path", text)}
	return m
}

func matchPart(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Contains{Contains: text}}
}
