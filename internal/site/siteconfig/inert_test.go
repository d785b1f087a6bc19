package siteconfig_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// expectVerdict checks that a site in JSON is valid, or else has one violation with the wanted text.
func expectVerdict(t *testing.T, text, want string) {
	t.Helper()
	c := new(shinglev1.SiteConfig)
	if err := protojson.Unmarshal([]byte(text), c); err != nil {
		t.Fatal(err)
	}
	got := siteconfig.Validate(c, origin.Policy{})
	if len(got) != min(len(want), 1) || !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("%s:\ngot %v, want %q", text, got, want)
	}
}

const (
	onHost  = `{"routes": [{"respond": {}}], "envoy": %s}`
	onRoute = `{"origins": {"a": {"url": "https://a.example.net"}}, "routes": [{"origin": "a", "envoy": %s}]}`
)

func TestFilterConfigThatEnvoyWouldIgnoreIsRefused(t *testing.T) {
	const (
		filters   = "type.googleapis.com/envoy.extensions.filters.http."
		basicAuth = `{"@type": "` + filters + `basic_auth.v3.BasicAuthPerRoute", "users": {"inline_string": "a:{SHA}b"}}`
		rbac      = `{"@type": "` + filters + `rbac.v3.RBACPerRoute", "rbac": {"rules": {}}}`
		cors      = `{"@type": "` + filters + `cors.v3.CorsPolicy", "allow_methods": "GET"}`
		limit     = `{"@type": "` + filters + `local_ratelimit.v3.LocalRateLimit", "stat_prefix": "a"`
		bucket    = `, "token_bucket": {"max_tokens": 1, "fill_interval": "1s"}`
		enabled   = `, "filter_enabled": {"default_value": {"numerator": 100}}`
		enforced  = `, "filter_enforced": {"default_value": {"numerator": 100}}`
		wrapper   = `{"@type": "type.googleapis.com/envoy.config.route.v3.FilterConfig", `
		loose     = `{"@type": "type.googleapis.com/xds.type.v3.TypedStruct", "type_url": "` + filters

		noFilter  = "is not a filter that a site can configure; those are brotli, envoy.filters.http.cors, "
		wrongType = "reads only a config whose @type is " + filters + "cors.v3.CorsPolicy"
	)
	for _, tt := range []struct{ filter, config, want string }{
		{"envoy.filters.http.basic_auth", basicAuth, noFilter},
		{"envoy.filters.http.rbac", rbac, noFilter},
		{"envoy.filters.http.cros", cors, noFilter},
		{"envoy.filters.http.cdn_loop", wrapper + `"disabled": true}`, noFilter},
		{siteconfig.CORSFilter, cors, ""},
		{siteconfig.CORSFilter, wrapper + `"config": ` + cors + `}`, ""},
		{siteconfig.CORSFilter, loose + `cors.v3.CorsPolicy", "value": {"allow_methods": "GET"}}`, ""},
		{siteconfig.CORSFilter, rbac, wrongType},
		{siteconfig.CORSFilter, basicAuth, wrongType},
		{siteconfig.CORSFilter, `{}`, wrongType},
		{siteconfig.CORSFilter, wrapper + `"is_optional": true, "config": ` + rbac + `}`, wrongType},
		{siteconfig.CORSFilter, wrapper + `"disabled": true}`, "cannot be disabled"},
		{siteconfig.GzipFilter, `{"@type": "` + filters + `compressor.v3.CompressorPerRoute", "disabled": true}`, ""},
		{siteconfig.RateLimitFilter, limit + bucket + enabled + enforced + `}`, ""},
		{siteconfig.RateLimitFilter, limit + `}`, ""},
		{siteconfig.RateLimitFilter, limit + bucket + `}`, "would limit nothing"},
		{siteconfig.RateLimitFilter, limit + bucket + enabled + `}`, "would limit nothing"},
	} {
		for _, site := range []string{onHost, onRoute} {
			expectVerdict(t, fmt.Sprintf(site, fmt.Sprintf(`{"typedPerFilterConfig": {%q: %s}}`, tt.filter, tt.config)), tt.want)
		}
	}
}

func TestEnvoyFieldsThatWouldDoNothingAreRefused(t *testing.T) {
	for _, tt := range []struct{ site, fields, want string }{
		{onHost, `{"rate_limits": [{}]}`, "envoy.rate_limits would do nothing"},
		{onHost, `{"virtual_clusters": [{}]}`, "envoy.virtual_clusters would do nothing"},
		{onHost, `{"request_mirror_policies": [{"cluster": "a"}]}`, "envoy.request_mirror_policies would do nothing"},
		{onHost, `{"retry_policy": {}}`, "envoy.retry_policy would give way"},
		{onHost, `{"metadata": {"filter_metadata": {"shingle": {"tenant": "a"}}}}`, "envoy.metadata would do nothing"},
		{onRoute, `{"stat_prefix": "a"}`, "routes[0].envoy.stat_prefix would do nothing"},
		{onRoute, `{"tracing": {}}`, "routes[0].envoy.tracing would do nothing"},
		{onRoute, `{"route": {"hash_policy": [{}]}}`, "routes[0].envoy.route.hash_policy would do nothing"},
		{onRoute, `{"route": {"rate_limits": [{}]}}`, "routes[0].envoy.route.rate_limits would do nothing"},
		{onRoute, `{"route": {"retry_policy": {"num_retries": 2}}}`, ""},
	} {
		expectVerdict(t, fmt.Sprintf(tt.site, tt.fields), tt.want)
	}
}

func TestAConditionOnAHeaderThatNoRouteSeesIsRefused(t *testing.T) {
	const gone = "is dropped from every request"
	for name, want := range map[string]string{
		"X-Real-IP": gone, "true-client-ip": gone, "X-Forwarded-Host": gone, "forwarded": gone,
		"X-Forwarded-For": "", "x-forwarded-proto": "", "x-request-id": "", "cf-connecting-ip": "",
	} {
		expectVerdict(t, fmt.Sprintf(`{"routes": [{"match": {"headers": [{"name": %q, "exact": "a"}]}, "respond": {"status": 403}}]}`, name), want)
	}
}
