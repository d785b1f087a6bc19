package render

import (
	"slices"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

func matchPrefix(prefix string) *routev3.RouteMatch {
	if prefix == "/" {
		prefix = "" // so that the two render alike
	}
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: prefix}}
}

func takesEverything(m *routev3.RouteMatch) bool { return proto.Equal(m, matchPrefix("")) }

func match(m *shinglev1.RouteMatch) *routev3.RouteMatch {
	out := matchPrefix(m.GetPrefix())
	switch {
	case m.GetExact() != "":
		out.PathSpecifier = &routev3.RouteMatch_Path{Path: m.GetExact()}
	case m.GetRegex() != "":
		out.PathSpecifier = &routev3.RouteMatch_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: m.GetRegex()}}
	}
	switch methods := slices.Compact(slices.Sorted(slices.Values(m.GetMethods()))); len(methods) {
	case 0:
	case 1:
		out.Headers = append(out.Headers, matchHeader(":method", matchExact(methods[0])))
	default: // they are letters and hyphens
		out.Headers = append(out.Headers, matchHeader(":method", matchRegex(strings.Join(methods, "|"))))
	}
	for _, v := range m.GetHeaders() {
		out.Headers = append(out.Headers, headerCondition(v))
	}
	for _, v := range m.GetQuery() {
		out.QueryParameters = append(out.QueryParameters, queryCondition(v))
	}
	return out
}

func headerCondition(v *shinglev1.ValueMatch) *routev3.HeaderMatcher {
	name, text := v.GetName(), textCondition(v)
	switch {
	case name == "host":
		name = ":authority"
	case siteconfig.Unseen(name): // only in a stored version, which must not come to match on what the script sets
		name = "x-shingle-absent"
	}
	if text == nil {
		return &routev3.HeaderMatcher{Name: name, HeaderMatchSpecifier: &routev3.HeaderMatcher_PresentMatch{PresentMatch: v.GetPresent()}}
	}
	switch regex := text.GetSafeRegex(); {
	case name != ":authority": // which alone ignores case, being as the visitor spelled it
	case regex != nil:
		regex.Regex = "(?i)" + regex.GetRegex() // Envoy rejects ignore_case with a regex
	default:
		text.IgnoreCase = true
	}
	condition := matchHeader(name, text)
	// Without the second, a missing header fails the condition and its reverse too.
	condition.InvertMatch, condition.TreatMissingHeaderAsEmpty = v.GetNegate(), v.GetNegate()
	return condition
}

func matchHeader(name string, text *matcherv3.StringMatcher) *routev3.HeaderMatcher {
	return &routev3.HeaderMatcher{Name: name, HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: text}}
}

func queryCondition(v *shinglev1.ValueMatch) *routev3.QueryParameterMatcher {
	condition := &routev3.QueryParameterMatcher{Name: v.GetName()}
	if text := textCondition(v); text != nil {
		condition.QueryParameterMatchSpecifier = &routev3.QueryParameterMatcher_StringMatch{StringMatch: text}
	} else {
		condition.QueryParameterMatchSpecifier = &routev3.QueryParameterMatcher_PresentMatch{PresentMatch: v.GetPresent()}
	}
	return condition
}

// textCondition is nil if v asks only whether there is a value.
func textCondition(v *shinglev1.ValueMatch) *matcherv3.StringMatcher {
	switch test := v.GetTest().(type) {
	case *shinglev1.ValueMatch_Exact:
		return matchExact(test.Exact)
	case *shinglev1.ValueMatch_Prefix:
		return matchStart(test.Prefix)
	case *shinglev1.ValueMatch_Regex:
		return matchRegex(test.Regex)
	}
	return nil
}

func matchExact(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: text}}
}

func matchStart(text string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Prefix{Prefix: text}}
}
