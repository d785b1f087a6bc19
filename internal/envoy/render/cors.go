package render

import (
	"slices"
	"strconv"
	"strings"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	mutationfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/policy"
)

// cors returns the steps that answer preflight requests and add headers to other responses. Envoy's filter
// does nothing on a route that leads to no cluster, so it runs in an annex, whose route always does.
func cors(c *shinglev1.Cors) []step {
	// Without Vary, a cache in front would give one origin's page the answer for another's.
	vary := &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_Append{Append: appendHeaders(map[string]string{"vary": "Origin"})[0]}}
	return []step{
		inlineStep("vary", &mutationfilterv3.HeaderMutation{Mutations: &mutationfilterv3.Mutations{ResponseMutations: []*mutationv3.HeaderMutation{vary}}}),
		annexStep("", "cors", new(corsv3.Cors), corsPolicy(c)),
	}
}

func corsPolicy(c *shinglev1.Cors) *corsv3.CorsPolicy {
	p := &corsv3.CorsPolicy{
		AllowMethods:     corsList(c.GetAllowMethods()),
		AllowHeaders:     corsList(c.GetAllowHeaders()),
		ExposeHeaders:    corsList(c.GetExposeHeaders()),
		AllowCredentials: wrapperspb.Bool(c.GetAllowCredentials()),
		// This filter runs ahead of the other rules, as a preflight request has no password.
		ForwardNotMatchingPreflights: wrapperspb.Bool(false),
	}
	if age := c.GetMaxAge(); age != nil {
		p.MaxAge = strconv.FormatInt(age.GetSeconds(), 10)
	}
	for _, origin := range c.GetAllowOrigins() {
		m := matchExact(origin) // Envoy lets every origin in if one matches "*"
		if strings.Contains(origin, "*.") {
			m = matchRegex(policy.OriginPattern(origin))
		}
		p.AllowOriginStringMatch = append(p.AllowOriginStringMatch, m)
	}
	return p
}

// corsList gives "*" alone, for which Envoy repeats what a preflight request asks for.
func corsList(list []string) string {
	if slices.Contains(list, "*") {
		return "*"
	}
	return strings.Join(list, ", ")
}
