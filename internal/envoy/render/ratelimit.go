package render

import (
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// maxLimitedNames is how many names' token buckets one rate limit keeps. Envoy drops the least recently used.
const maxLimitedNames = 100_000

// limitByName has a raw LocalRateLimit, if there is one among configs, count each hostname by
// itself. A site's route table is held once, so its names would otherwise share the buckets.
func limitByName(configs map[string]*anypb.Any) {
	limit := new(ratelimitv3.LocalRateLimit)
	if siteconfig.UnpackFilterConfig(configs[siteconfig.RateLimitFilter], limit) != nil ||
		limit.GetTokenBucket() == nil || limit.GetLocalRateLimitPerDownstreamConnection() ||
		len(limit.GetDescriptors()) > 0 && len(limit.GetRateLimits()) == 0 { // its actions are the route's
		return
	}
	// The default bucket becomes a descriptor that every request has.
	if always := limit.GetAlwaysConsumeDefaultTokenBucket(); always == nil || always.GetValue() || len(limit.GetDescriptors()) == 0 {
		limit.RateLimits = append(limit.RateLimits, new(routev3.RateLimit))
		limit.Descriptors = append(limit.Descriptors, &descriptorv3.LocalRateLimitDescriptor{TokenBucket: limit.GetTokenBucket()})
	}
	for _, l := range limit.GetRateLimits() {
		l.Actions = append(l.Actions, byHeader(tableHeader))
	}
	for _, d := range limit.GetDescriptors() {
		d.Entries = append(d.Entries, &descriptorv3.RateLimitDescriptor_Entry{Key: tableHeader}) // with no value, each value has a bucket
	}
	limit.AlwaysConsumeDefaultTokenBucket = wrapperspb.Bool(false)
	limit.MaxDynamicDescriptors = wrapperspb.UInt32(max(limit.GetMaxDynamicDescriptors().GetValue(), maxLimitedNames))
	configs[siteconfig.RateLimitFilter] = pack(limit)
}
