package render

import (
	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
)

// The names in Envoy's API for matchers are too long to read in place.
type (
	predicate       = xdsmatcherv3.Matcher_MatcherList_Predicate
	singlePredicate = xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate
	matcherCase     = xdsmatcherv3.Matcher_MatcherList_FieldMatcher
)

// firstOf takes the first of cases that holds, and otherwise its first argument, which may be nil.
func firstOf(otherwise *xdsmatcherv3.Matcher_OnMatch, cases ...*matcherCase) *xdsmatcherv3.Matcher {
	m := &xdsmatcherv3.Matcher{OnNoMatch: otherwise}
	if len(cases) > 0 {
		m.MatcherType = &xdsmatcherv3.Matcher_MatcherList_{MatcherList: &xdsmatcherv3.Matcher_MatcherList{Matchers: cases}}
	}
	return m
}

func when(p *predicate, then *xdsmatcherv3.Matcher_OnMatch) *matcherCase {
	return &matcherCase{Predicate: p, OnMatch: then}
}

func single(p *singlePredicate) *predicate {
	return &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{SinglePredicate: p}}
}

func not(p *predicate) *predicate {
	return &predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_NotMatcher{NotMatcher: p}}
}

func notAll(all ...*predicate) *predicate {
	return not(&predicate{MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_AndMatcher{
		AndMatcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_PredicateList{Predicate: all},
	}})
}

func textMatches(input *xdscorev3.TypedExtensionConfig, text *xdsmatcherv3.StringMatcher) *predicate {
	return single(&singlePredicate{Input: input, Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_ValueMatch{ValueMatch: text}})
}

func regexMatches(input *xdscorev3.TypedExtensionConfig, pattern string) *predicate {
	return textMatches(input, &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_SafeRegex{SafeRegex: &xdsmatcherv3.RegexMatcher{
		EngineType: &xdsmatcherv3.RegexMatcher_GoogleRe2{GoogleRe2: new(xdsmatcherv3.RegexMatcher_GoogleRE2)},
		Regex:      pattern,
	}}})
}

func headerInput(name string) *xdscorev3.TypedExtensionConfig {
	return &xdscorev3.TypedExtensionConfig{Name: "header", TypedConfig: pack(&matcherv3.HttpRequestHeaderMatchInput{HeaderName: name})}
}

// headerIs ignores case.
func headerIs(name, value string) *predicate {
	return textMatches(headerInput(name), &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Exact{Exact: value}, IgnoreCase: true})
}

func headerHas(name, part string) *predicate {
	return textMatches(headerInput(name), &xdsmatcherv3.StringMatcher{MatchPattern: &xdsmatcherv3.StringMatcher_Contains{Contains: part}})
}
