package render

import (
	"net/netip"

	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	earlyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	xffv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/original_ip_detection/xff/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// MetadataHeader is where directory.lua gives an origin the domain's metadata.
const MetadataHeader = "x-shingle-metadata"

// sentReferer keeps a copy of the Referer. Envoy drops one that it cannot parse, as when its host
// has an underscore, and frameworks then refuse the visitor's forms. directory.lua puts it back.
const sentReferer = "x-shingle-referer"

const clientIP = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%"

// vouch has a manager drop what visitors say about themselves, before Envoy or a route
// reads it, and work out their address.
func vouch(manager *hcmv3.HttpConnectionManager, scheme string, s Settings, then []*mutationv3.HeaderMutation) {
	// This sets X-Forwarded-Proto too. An HTTP/2 visitor can claim any scheme.
	manager.SchemeHeaderTransformation = &corev3.SchemeHeaderTransformation{
		Transformation: &corev3.SchemeHeaderTransformation_SchemeToOverwrite{SchemeToOverwrite: scheme},
	}
	drop := dropClaims()
	if len(s.TrustedProxies) == 0 {
		drop = append(drop, removeHeader("x-forwarded-for"))
	} else {
		manager.UseRemoteAddress = wrapperspb.Bool(false) // Envoy takes one way or the other
		manager.OriginalIpDetectionExtensions = []*corev3.TypedExtensionConfig{{Name: "xff", TypedConfig: pack(trust(s))}}
	}
	manager.EarlyHeaderMutationExtensions = earlyMutations(append(drop, then...)...)
}

// dropClaims drops the headers that only a proxy may set, but for X-Forwarded-For.
func dropClaims() []*mutationv3.HeaderMutation {
	return []*mutationv3.HeaderMutation{
		{Action: &mutationv3.HeaderMutation_RemoveOnMatch_{
			RemoveOnMatch: &mutationv3.HeaderMutation_RemoveOnMatch{KeyMatcher: matchRegex(siteconfig.DroppedHeaders)},
		}},
		setHeader(sentReferer, "%REQ(referer)%"),
	}
}

// earlyMutations are made before Envoy reads a request's headers.
func earlyMutations(mutations ...*mutationv3.HeaderMutation) []*corev3.TypedExtensionConfig {
	return []*corev3.TypedExtensionConfig{{Name: "early", TypedConfig: pack(&earlyv3.HeaderMutation{Mutations: mutations})}}
}

// trust follows X-Forwarded-For from the right, for as long as trusted proxies speak.
func trust(s Settings) *xffv3.XffConfig {
	ranges := new(xffv3.XffTrustedCidrs)
	add := func(ip netip.Addr, bits int) {
		ranges.Cidrs = append(ranges.Cidrs, &corev3.CidrRange{AddressPrefix: ip.String(), PrefixLen: wrapperspb.UInt32(uint32(bits))})
	}
	for _, p := range s.TrustedProxies {
		ip := p.Masked().Addr()
		add(ip, p.Bits())
		if s.ProxyProtocol && ip.Is4() {
			// A balancer that listens on IPv6 may say ::ffff:a.b.c.d, which Envoy leaves so.
			add(netip.AddrFrom16(ip.As16()), 96+p.Bits())
		}
	}
	return &xffv3.XffConfig{XffTrustedCidrs: ranges}
}

// setHeader does nothing if the format comes out empty.
func setHeader(name, format string) *mutationv3.HeaderMutation {
	return &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_Append{Append: &corev3.HeaderValueOption{
		Header:       &corev3.HeaderValue{Key: name, Value: format},
		AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
	}}}
}

func removeHeader(name string) *mutationv3.HeaderMutation {
	return &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_Remove{Remove: name}}
}

func matchRegex(pattern string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: pattern}}}
}
