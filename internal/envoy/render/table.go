package render

import (
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	networkinputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/network/v3"
	hashingv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/input_matchers/consistent_hashing/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// Table returns the content of a route table: nothing, until VHDS fills it.
// A route's header changes are made after its host's.
//
// Envoy asks for a host only once, until the table's VHDS settings change, so each
// generation has others. They differ in a timeout that Envoy rounds down to none.
func Table(generation int64) *Resource {
	if generation == 0 {
		return firstTable
	}
	return table(generation)
}

// firstTable is nearly every table of every Envoy that connects.
var firstTable = table(0)

func table(generation int64) *Resource {
	source := ads()
	source.InitialFetchTimeout = duration(time.Duration(generation) % time.Millisecond)
	return encode(&routev3.RouteConfiguration{Vhds: &routev3.Vhds{ConfigSource: source}, MostSpecificHeaderMutationsWins: true})
}

// TableName returns the name of table i, and of its filter chain.
func TableName(i int) string { return "t" + strconv.Itoa(i) }

// ParseTable returns the number of the table with the given name, if s has one.
func (s Settings) ParseTable(name string) (int, bool) {
	i, err := strconv.Atoi(strings.TrimPrefix(name, "t"))
	return i, err == nil && i >= 0 && i < s.Tables && name == TableName(i)
}

// TableOf returns the table that serves connections with the given SNI. A final dot
// counts, as it does for the listener.
func (s Settings) TableOf(sni string) int {
	return int(xxhash.Sum64String(strings.ToLower(sni)) % uint64(s.Tables))
}

// sniPatterns together match the SNIs that are hostnames: their form, the length of each
// label, and that of the whole. Envoy uses the raw SNI as a resource name: unchecked, a
// hello for "xdstp:x" ends the process, and one for "*" or invalid UTF-8 stops every
// later name from loading.
var sniPatterns = []string{`(` + hostPattern + `)\.?`, `([-0-z]{1,63}(\.|$))+`, `[--z]{1,253}\.?`}

// chainMatcher closes connections whose SNI is missing or no hostname, and gives the
// others to the chain that [Settings.TableOf] names.
func chainMatcher(tables int) *xdsmatcherv3.Matcher {
	next := pickChain(0, tables, tables)
	for _, pattern := range sniPatterns {
		next = &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Matcher{
			Matcher: ifSNI(&xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
				Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_ValueMatch{ValueMatch: &xdsmatcherv3.StringMatcher{
					MatchPattern: &xdsmatcherv3.StringMatcher_SafeRegex{SafeRegex: &xdsmatcherv3.RegexMatcher{
						EngineType: &xdsmatcherv3.RegexMatcher_GoogleRe2{GoogleRe2: new(xdsmatcherv3.RegexMatcher_GoogleRE2)},
						Regex:      pattern,
					}},
				}},
			}, next, nil),
		}}
	}
	return next.GetMatcher()
}

// pickChain chooses among the chains from low up to high. Envoy can only ask whether
// a hash reaches some threshold, so this is a binary search.
func pickChain(low, high, tables int) *xdsmatcherv3.Matcher_OnMatch {
	if high-low == 1 {
		return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Action{Action: &xdscorev3.TypedExtensionConfig{
			Name:        TableName(low),
			TypedConfig: pack(wrapperspb.String(TableName(low))),
		}}}
	}
	middle := (low + high) / 2
	reaches := &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate{
		Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_CustomMatch{CustomMatch: &xdscorev3.TypedExtensionConfig{
			Name:        "hash",
			TypedConfig: pack(&hashingv3.ConsistentHashing{Threshold: uint32(middle), Modulo: uint32(tables)}),
		}},
	}
	return &xdsmatcherv3.Matcher_OnMatch{OnMatch: &xdsmatcherv3.Matcher_OnMatch_Matcher{
		Matcher: ifSNI(reaches, pickChain(middle, high, tables), pickChain(low, middle, tables)),
	}}
}

func ifSNI(test *xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate, then, otherwise *xdsmatcherv3.Matcher_OnMatch) *xdsmatcherv3.Matcher {
	test.Input = &xdscorev3.TypedExtensionConfig{Name: "sni", TypedConfig: pack(new(networkinputsv3.ServerNameInput))}
	return &xdsmatcherv3.Matcher{
		MatcherType: &xdsmatcherv3.Matcher_MatcherList_{MatcherList: &xdsmatcherv3.Matcher_MatcherList{
			Matchers: []*xdsmatcherv3.Matcher_MatcherList_FieldMatcher{{
				Predicate: &xdsmatcherv3.Matcher_MatcherList_Predicate{
					MatchType: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_{SinglePredicate: test},
				},
				OnMatch: then,
			}},
		}},
		OnNoMatch: otherwise,
	}
}
