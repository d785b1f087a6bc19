package render

import (
	"net/http"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	brotliv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/compression/brotli/compressor/v3"
	gzipv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/compression/gzip/compressor/v3"
	compressorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/compressor/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// minCompressed is about where the saving starts to repay a compressor's set-up.
const minCompressed = 256

// compressorFilters are the names of the filters that compress responses.
var compressorFilters = []string{siteconfig.GzipFilter, siteconfig.BrotliFilter}

// compression returns a host's typed_per_filter_config.
func compression(on bool) map[string]*anypb.Any {
	if !on {
		return nil
	}
	enable := pack(&compressorv3.CompressorPerRoute{Override: &compressorv3.CompressorPerRoute_Overrides{
		Overrides: &compressorv3.CompressorOverrides{ResponseDirectionConfig: new(compressorv3.ResponseDirectionOverrides)},
	}})
	configs := make(map[string]*anypb.Any)
	for _, name := range compressorFilters {
		configs[name] = enable
	}
	return configs
}

func compressors() []*hcmv3.HttpFilter {
	return []*hcmv3.HttpFilter{
		compressor(siteconfig.GzipFilter, &gzipv3.Gzip{WindowBits: wrapperspb.UInt32(15)}),
		compressor(siteconfig.BrotliFilter, new(brotliv3.Brotli)),
	}
}

// compressor does nothing unless a host says so. It is idle by its own setting, as
// a filter that the chain disables would be left out of the request that loads the host.
func compressor(name string, library proto.Message) *hcmv3.HttpFilter {
	return httpFilter(name, &compressorv3.Compressor{
		CompressorLibrary: &corev3.TypedExtensionConfig{Name: name, TypedConfig: pack(library)},
		ChooseFirst:       name == siteconfig.BrotliFilter, // browsers list gzip first
		ResponseDirectionConfig: &compressorv3.Compressor_ResponseDirectionConfig{
			CommonConfig: &compressorv3.Compressor_CommonDirectionConfig{
				Enabled:            &corev3.RuntimeFeatureFlag{DefaultValue: wrapperspb.Bool(false)},
				MinContentLength:   wrapperspb.UInt32(minCompressed),
				ContentTypeMatcher: compressibleTypes(),
			},
			WeakenEtagOnCompress:        true,
			UncompressibleResponseCodes: []uint32{http.StatusPartialContent}, // its range counts plain bytes
		},
	})
}

// compressibleTypes differs from Envoy's own list, which has gRPC-Web.
func compressibleTypes() (matchers []*matcherv3.StringMatcher) {
	for _, name := range []string{
		"text/html", "text/css", "text/plain", "text/javascript", "text/xml", "text/csv", "text/markdown",
		"application/javascript", "application/json", "application/xml", "application/wasm",
		"application/ld+json", "application/manifest+json", "application/problem+json",
	} {
		matchers = append(matchers, &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Exact{Exact: name}, IgnoreCase: true})
	}
	// Not "+json" as well, which streams of gRPC and Connect end in.
	return append(matchers, &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_Suffix{Suffix: "+xml"}, IgnoreCase: true})
}
