package siteconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	xdstypev3 "github.com/cncf/xds/go/xds/type/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	compressorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/compressor/v3"
	corsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/cors/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/anypb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// The names of the listener's filters that a site's Envoy fields may configure.
const (
	CORSFilter      = "envoy.filters.http.cors"
	RateLimitFilter = "envoy.filters.http.local_ratelimit"
	GzipFilter      = "gzip"
	BrotliFilter    = "brotli"
)

// LabelKey is the namespace of metadata that Shingle keeps for itself.
const LabelKey = "shingle"

// filterConfigs has the type that each of those filters reads from a host or route. Envoy
// accepts any other name or type there without a word, and never looks at it again.
var filterConfigs = map[string]proto.Message{
	CORSFilter:      (*corsv3.CorsPolicy)(nil),
	RateLimitFilter: (*ratelimitv3.LocalRateLimit)(nil),
	GzipFilter:      (*compressorv3.CompressorPerRoute)(nil),
	BrotliFilter:    (*compressorv3.CompressorPerRoute)(nil),
}

// inertFields says why Envoy, as Shingle sets it up, accepts a field of a host, a route or
// a route's action and does nothing with it.
var inertFields = map[protoreflect.Name]string{
	"virtual_clusters":        "Envoy keeps no stats for single hosts",
	"stat_prefix":             "Envoy keeps no stats for single routes",
	"tracing":                 "Envoy traces no requests",
	"decorator":               "Envoy traces no requests",
	"hash_policy":             "an origin's addresses take requests in turn",
	"metadata_match":          "an origin's addresses have no subsets",
	"early_data_policy":       "Envoy takes no early data",
	"request_mirror_policies": "the names of clusters are Shingle's, and a cluster is loaded only for its own site",
	"upgrade_configs":         "Envoy decides on an upgrade before it knows the site; match on the header Upgrade to refuse one",
	"rate_limits":             "the listener has no rate limit service; " + RateLimitFilter + " takes rate_limits of its own",
}

// rawHost checks the Envoy fields of a site. What it asks beyond [RawHost] is asked only of
// a new version, so a stored one is still served.
func (r *report) rawHost(field string, c *shinglev1.SiteConfig) {
	host, err := RawHost(c)
	if err != nil {
		r.add(field, "%v", err)
		return
	}
	r.inert(field, host)
	r.filters(field, host.GetTypedPerFilterConfig())
	if host.GetRetryPolicy() != nil {
		r.add(field+".retry_policy", "would give way to the policy that Shingle gives a route; set retry on the routes, or route.retry_policy in their Envoy fields")
	}
	if host.GetMetadata().GetFilterMetadata()[LabelKey] != nil {
		r.add(field+".metadata", "would do nothing under %q, which is Shingle's own; choose another key", LabelKey)
	}
}

// rawRoute is [report.rawHost] for a route.
func (r *report) rawRoute(field string, given *shinglev1.Route) {
	route, err := RawRoute(given)
	if err != nil {
		r.add(field, "%v", err)
		return
	}
	r.inert(field, route)
	r.inert(field+".route", route.GetRoute())
	r.filters(field, route.GetTypedPerFilterConfig())
}

func (r *report) inert(field string, raw proto.Message) {
	m := raw.ProtoReflect()
	for _, name := range slices.Sorted(maps.Keys(inertFields)) {
		fd := m.Descriptor().Fields().ByName(name)
		if fd != nil && m.Has(fd) {
			r.add(field+"."+string(name), "would do nothing, as %s", inertFields[name])
		}
	}
}

func (r *report) filters(field string, configs map[string]*anypb.Any) {
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		field := atKey(field+".typed_per_filter_config", name)
		kind, known := filterConfigs[name]
		if !known {
			r.add(field, "is not a filter that a site can configure; those are %s", strings.Join(slices.Sorted(maps.Keys(filterConfigs)), ", "))
			continue
		}
		config := kind.ProtoReflect().Type().New().Interface()
		if err := UnpackFilterConfig(configs[name], config); err != nil {
			r.add(field, "%v", err)
			continue
		}
		// A config with no bucket is how a route lifts its host's limit.
		limit, _ := config.(*ratelimitv3.LocalRateLimit)
		if limit.GetTokenBucket() != nil && (limit.GetFilterEnabled() == nil || limit.GetFilterEnforced() == nil) {
			r.add(field, "would limit nothing, as filter_enabled and filter_enforced are 0%% unless set; set both to {default_value: {numerator: 100}}")
		}
	}
}

// UnpackFilterConfig reads a filter's config from within the wrappers that Envoy allows.
func UnpackFilterConfig(packed *anypb.Any, into proto.Message) error {
	wrapper, loose := new(routev3.FilterConfig), new(xdstypev3.TypedStruct)
	if packed.UnmarshalTo(wrapper) == nil {
		if wrapper.GetDisabled() {
			return fmt.Errorf("cannot be disabled, as Envoy chooses a request's filters before it knows the site; give it a %s that does nothing", proto.MessageName(into))
		}
		packed = wrapper.GetConfig()
	}
	if packed.UnmarshalTo(loose) == nil && strings.HasSuffix(loose.GetTypeUrl(), "/"+string(proto.MessageName(into))) {
		text, err := protojson.Marshal(loose.GetValue())
		if err == nil && protojson.Unmarshal(text, into) == nil {
			return nil
		}
	}
	if packed.UnmarshalTo(into) != nil {
		return fmt.Errorf("would do nothing, as this filter reads only a config whose @type is type.googleapis.com/%s", proto.MessageName(into))
	}
	return nil
}
