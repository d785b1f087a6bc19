package render

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// literal keeps a header's value text. To Envoy it is a format string, in which %...%
// reads Envoy's insides, and doubling each % is not enough: Envoy first rewrites three
// obsolete commands by regular expression, escaped or not, and decodes JSON within
// them, so that \u0025 would come out as a live %. Those are broken up by a command
// that expands to nothing.
var literal = strings.NewReplacer(
	"%", "%%",
	"_METADATA(", "_METADATA"+nothing+"(",
	"PER_REQUEST_STATE(", "PER_REQUEST_STATE"+nothing+"(",
)

// nothing is short, so that the longest value that a site may have stays within
// Envoy's 16 KiB.
const nothing = "%FILTER_STATE(unset:PLAIN)%"

// formatHeader sets a header to what a format string gives.
func formatHeader(name, format string) *corev3.HeaderValueOption {
	return &corev3.HeaderValueOption{
		Header:         &corev3.HeaderValue{Key: name, Value: format},
		AppendAction:   corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
		KeepEmptyValue: true,
	}
}

func setHeaders(headers map[string]string) (options []*corev3.HeaderValueOption) {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		options = append(options, formatHeader(name, literal.Replace(headers[name])))
	}
	return options
}

func appendHeaders(headers map[string]string) []*corev3.HeaderValueOption {
	options := setHeaders(headers)
	for _, option := range options {
		option.AppendAction = corev3.HeaderValueOption_APPEND_IF_EXISTS_OR_ADD
	}
	return options
}

func addHeaders(changes *shinglev1.HeaderChanges) []*corev3.HeaderValueOption {
	return append(setHeaders(changes.GetSet()), appendHeaders(changes.GetAdd())...)
}

func hsts(h *shinglev1.Hsts) []*corev3.HeaderValueOption {
	if h == nil {
		return nil
	}
	value := fmt.Sprintf("max-age=%d", siteconfig.DurationOr(h.GetMaxAge(), siteconfig.DefaultHSTSAge)/time.Second)
	if h.GetIncludeSubdomains() {
		value += "; includeSubDomains"
	}
	if h.GetPreload() {
		value += "; preload"
	}
	return setHeaders(map[string]string{siteconfig.HSTSHeader: value})
}
