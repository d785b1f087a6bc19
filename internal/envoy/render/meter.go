package render

import (
	"fmt"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/site/policy"
)

const (
	// overLimitHeader names the limits that would have refused a request, but only count.
	overLimitHeader = "x-shingle-over-limit"
	tenantHeader    = "x-shingle-tenant-uid"
	// mappedHeader has the address of an IPv4 visitor whom a proxy has named as IPv6. To Envoy
	// all of those are in one /64.
	mappedHeader = "x-shingle-mapped-ip"

	// A limit keeps the buckets of so many visitors, hostnames or tenants: those seen last. Each
	// takes 600 bytes. One that many tenants share keeps more.
	maxBuckets, maxSharedBuckets = 4096, 100_000
)

// meter counts requests against a limit. Envoy keeps token buckets with the configuration that has
// them, so an annex gives all the limit's route tables, ports and protocols the same ones.
func meter(limit policy.Limit) step {
	bucket := &typev3.TokenBucket{MaxTokens: limit.Requests, TokensPerFill: wrapperspb.UInt32(limit.Requests), FillInterval: duration(limit.Period)}
	settings := &ratelimitv3.LocalRateLimit{
		StatPrefix: "limits", TokenBucket: bucket, FilterEnabled: always(), FilterEnforced: always(),
		EnableRetryAfterHeader: true, RateLimitedAsResourceExhausted: true,
	}
	if limit.Layer.GetRateLimit().GetCountOnly() {
		settings.FilterEnforced = nil
		settings.RequestHeadersToAddWhenNotEnforced = appendHeaders(map[string]string{overLimitHeader: fmt.Sprintf("%s.%s", limit.Layer.Level, limit.Scope)})
	}
	switch limit.Scope {
	case policy.PerIP:
		visitor := &routev3.RateLimit_Action{ActionSpecifier: &routev3.RateLimit_Action_MaskedRemoteAddress_{
			MaskedRemoteAddress: &routev3.RateLimit_Action_MaskedRemoteAddress{V4PrefixMaskLen: wrapperspb.UInt32(32), V6PrefixMaskLen: wrapperspb.UInt32(64)},
		}}
		settings.RateLimits = []*routev3.RateLimit{{Actions: []*routev3.RateLimit_Action{byHeader(tenantHeader), visitor, byHeader(mappedHeader)}}}
		addBuckets(settings, tenantHeader, "masked_remote_address")
		addBuckets(settings, tenantHeader, "masked_remote_address", mappedHeader)
	case policy.PerHostname: // which is in that header, in lower case
		settings.RateLimits = []*routev3.RateLimit{{Actions: []*routev3.RateLimit_Action{byHeader(returnHeader)}}}
		addBuckets(settings, returnHeader)
	case policy.PerTenant:
		settings.RateLimits = []*routev3.RateLimit{{Actions: []*routev3.RateLimit_Action{byHeader(tenantHeader)}}}
		addBuckets(settings, tenantHeader)
	case policy.Total:
	}
	settings.MaxDynamicDescriptors = wrapperspb.UInt32(maxBuckets)
	if l := limit.Layer; l.Platform && l.Level != policy.Tenant && l.Level != policy.Domain {
		settings.MaxDynamicDescriptors = wrapperspb.UInt32(maxSharedBuckets)
	}
	refusing := &ratelimitv3.LocalRateLimit{
		StatPrefix: "limits", FilterEnabled: always(), FilterEnforced: always(), Status: &typev3.HttpStatus{Code: typev3.StatusCode_ServiceUnavailable},
		TokenBucket: &typev3.TokenBucket{FillInterval: duration(time.Hour)},
	}
	s := annexStep(fmt.Sprintf("%s %t", limit.Layer.Owner, limit.Layer.Platform), "limit", refusing, settings)
	s.annex.Linger = limit.Period // by when every bucket is full again
	return s
}

// addBuckets gives each set of values for some keys a bucket, in place of one for all.
func addBuckets(settings *ratelimitv3.LocalRateLimit, keys ...string) {
	d := &descriptorv3.LocalRateLimitDescriptor{TokenBucket: settings.GetTokenBucket()}
	for _, key := range keys {
		d.Entries = append(d.Entries, &descriptorv3.RateLimitDescriptor_Entry{Key: key})
	}
	settings.Descriptors, settings.AlwaysConsumeDefaultTokenBucket = append(settings.Descriptors, d), wrapperspb.Bool(false)
}

func byHeader(name string) *routev3.RateLimit_Action {
	return &routev3.RateLimit_Action{ActionSpecifier: &routev3.RateLimit_Action_RequestHeaders_{
		RequestHeaders: &routev3.RateLimit_Action_RequestHeaders{HeaderName: name, DescriptorKey: name, SkipIfAbsent: true},
	}}
}

func always() *corev3.RuntimeFractionalPercent {
	return &corev3.RuntimeFractionalPercent{DefaultValue: &typev3.FractionalPercent{Numerator: 100}}
}
