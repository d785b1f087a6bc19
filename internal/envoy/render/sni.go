package render

import (
	"cmp"
	"regexp"
	"strings"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	networkinputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// hostPattern matches what [hostname.FromWire] accepts, but for lengths and a final dot.
const hostPattern = `(\w+(-+\w+)*\.)+(\d*[A-Za-z_]\w*|\d+-+\w+)(-+\w+)*|[Ll][Oo][Cc][Aa][Ll][Hh][Oo][Ss][Tt]`

// sniPatterns together match the SNIs that are hostnames: their form, the length of each
// label, and that of the whole. Envoy uses the raw SNI as a resource name: unchecked, a
// hello for "xdstp:x" ends the process, and one for "*" or invalid UTF-8 stops every
// later name from loading.
var sniPatterns = []string{`(` + hostPattern + `)\.?`, `([-0-z]{1,63}(\.|$))+`, `[--z]{1,253}\.?`}

// chainMatcher closes connections whose SNI is no hostname, and those with none unless there is a
// fallback. It gives the rest to the one of chains that is for their name, or else to the lazy chain.
func chainMatcher(chains []Chain, fallback bool) *xdsmatcherv3.Matcher {
	next := byName(chains, toChain(lazyChain))
	for _, pattern := range sniPatterns {
		next = within(firstOf(nil, when(sniMatches(pattern), next)))
	}
	if fallback {
		return firstOf(toChain(lazyChain), when(sniMatches(`\C+`), next))
	}
	return next.GetMatcher()
}

// byName picks among chains. Other names, and a wildcard's exceptions, go to otherwise.
func byName(chains []Chain, otherwise *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher_OnMatch {
	next := otherwise
	exact := make(map[string]*xdsmatcherv3.Matcher_OnMatch)
	var wildcards []*matcherCase
	for _, c := range chains {
		parent, isWildcard := strings.CutPrefix(c.Name, "*")
		if !isWildcard {
			exact[c.Name] = toChain(c.Name)
			continue
		}
		wildcards = append(wildcards, when(sniMatches(`[^.]+`+regexp.QuoteMeta(parent)), toChain(c.Name)))
		for _, label := range c.Exceptions {
			exact[label+parent] = cmp.Or(exact[label+parent], otherwise)
		}
	}
	if len(wildcards) > 0 {
		next = within(firstOf(next, wildcards...))
	}
	if len(exact) > 0 {
		next = within(&xdsmatcherv3.Matcher{
			MatcherType: &xdsmatcherv3.Matcher_MatcherTree_{MatcherTree: &xdsmatcherv3.Matcher_MatcherTree{
				Input:    sniInput(),
				TreeType: &xdsmatcherv3.Matcher_MatcherTree_ExactMatchMap{ExactMatchMap: &xdsmatcherv3.Matcher_MatcherTree_MatchMap{Map: exact}},
			}},
			OnNoMatch: next,
		})
	}
	return next
}

func within(m *xdsmatcherv3.Matcher) *xdsmatcherv3.Matcher_OnMatch {
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Matcher{Matcher: m}}
}

func sniInput() *xdscorev3.TypedExtensionConfig {
	return &xdscorev3.TypedExtensionConfig{Name: "sni", TypedConfig: pack(new(networkinputsv3.ServerNameInput))}
}

func toChain(name string) *xdsmatcherv3.Matcher_OnMatch {
	return action("chain", wrapperspb.String(name))
}

func sniMatches(pattern string) *predicate { return regexMatches(sniInput(), pattern) }
