package render

import (
	"strings"

	xdscorev3 "github.com/cncf/xds/go/xds/core/v3"
	xdsmatcherv3 "github.com/cncf/xds/go/xds/type/matcher/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacconfigv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	geoipv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/geoip/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	maxmindcommonv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/geoip_providers/common/v3"
	maxmindv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/geoip_providers/maxmind/v3"
	ipv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/input_matchers/ip/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/site/policy"
)

const (
	// clientHeader has the visitor's address, from directory.lua.
	clientHeader = "x-shingle-client-ip"
	// countryHeader is set on every request of an Envoy that has a database of countries, and on none otherwise.
	countryHeader = "x-shingle-country"
	// maxInlineScreen is the size up to which a copy in each route table costs less than an annex would.
	maxInlineScreen = 2 << 10
)

// screen refuses visitors by address and country.
func screen(l *policy.Layer) step {
	var cases []*matcherCase
	if policy.NamesCountries(l.Policy) {
		cases = append(cases, when(not(regexMatches(headerInput(countryHeader), ".+")), deny(causeUnavailable)))
	}
	cases = append(cases, listed(l.GetDenyIps(), l.GetDenyCountries(), deny(causeDenied))...)
	if !l.Allows() {
		return accessStep(firstOf(allow(), cases...))
	}
	return accessStep(firstOf(deny(causeDenied), append(cases, listed(l.GetAllowIps(), l.GetAllowCountries(), allow())...)...))
}

func maintenance(l *policy.Layer) step {
	return accessStep(firstOf(deny(policy.Maintenance), listed(l.GetMaintenanceExcept(), nil, allow())...))
}

func accessStep(m *xdsmatcherv3.Matcher) step {
	rules := &rbacv3.RBAC{Matcher: m}
	if proto.Size(rules) <= maxInlineScreen {
		return inlineStep("access", rules)
	}
	return annexStep("", "access", &rbacv3.RBAC{Matcher: firstOf(deny(causeUnavailable))}, &rbacv3.RBACPerRoute{Rbac: rules})
}

// listed returns the cases for the visitors with one of some addresses or countries.
func listed(ranges, countries []string, then *xdsmatcherv3.Matcher_OnMatch) (cases []*matcherCase) {
	if len(ranges) > 0 {
		list := &ipv3.Ip{StatPrefix: "addresses"}
		for _, p := range policy.Addresses(ranges).Prefixes() {
			list.CidrRanges = append(list.CidrRanges, &corev3.CidrRange{AddressPrefix: p.Addr().String(), PrefixLen: wrapperspb.UInt32(uint32(p.Bits()))})
		}
		cases = append(cases, when(single(&singlePredicate{
			Input: headerInput(clientHeader),
			Matcher: &xdsmatcherv3.Matcher_MatcherList_Predicate_SinglePredicate_CustomMatch{
				CustomMatch: &xdscorev3.TypedExtensionConfig{Name: "addresses", TypedConfig: pack(list)},
			},
		}), then))
	}
	if len(countries) > 0 {
		cases = append(cases, when(regexMatches(headerInput(countryHeader), strings.Join(countries, "|")), then))
	}
	return cases
}

func allow() *xdsmatcherv3.Matcher_OnMatch {
	return action("allow", &rbacconfigv3.Action{Name: "allowed", Action: rbacconfigv3.RBAC_ALLOW})
}

// deny puts its cause in the response's details, where [replies] finds it.
func deny(cause string) *xdsmatcherv3.Matcher_OnMatch {
	return action("deny", &rbacconfigv3.Action{Name: cause, Action: rbacconfigv3.RBAC_DENY})
}

// locateVisitors replaces the countryHeader of each visitor that a MaxMind database has.
func locateVisitors(database string) *hcmv3.HttpFilter {
	return httpFilter("countries", &geoipv3.Geoip{Provider: &corev3.TypedExtensionConfig{
		Name: "envoy.geoip_providers.maxmind",
		TypedConfig: pack(&maxmindv3.MaxMindConfig{
			CountryDbPath: database,
			CommonProviderConfig: &maxmindcommonv3.CommonGeoipProviderConfig{
				GeoFieldKeys: &maxmindcommonv3.CommonGeoipProviderConfig_GeolocationFieldKeys{Country: countryHeader},
			},
		}),
	}})
}
