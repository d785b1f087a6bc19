package render

import (
	_ "embed"
	"fmt"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// requestFilter is also the namespace of the host's metadata that its script can read.
const requestFilter = "shingle-request"

//go:embed request.lua
var requestScript []byte

// prepareRequest settles a request's repeated slashes, its look-alike headers and whether it may
// be sent again. It needs the host loaded.
func prepareRequest() *hcmv3.HttpFilter {
	return httpFilter(requestFilter, &luav3.Lua{
		DefaultSourceCode: inline(requestScript),
		SharedVmId:        requestFilter, // or each filter chain would have a VM on each worker
		StatPrefix:        "request",
		ClearRouteCache:   wrapperspb.Bool(false),
	})
}

// routeName tells the script which of a site's routes a request takes, and its [siteconfig.Root].
// Raw fields can rewrite a path in any way, so their route has no name, and its slashes are merged.
func routeName(index int, r *shinglev1.Route) string {
	if len(r.GetEnvoy().GetFields()) > 0 {
		return ""
	}
	return fmt.Sprintf("#%d/%d", index, len(siteconfig.Root(r)))
}

// guardHeaders tells the script which request headers a host changes or matches on.
func guardHeaders(host *routev3.VirtualHost) {
	var changed, matched []string
	note := func(added []*corev3.HeaderValueOption, removed []string) {
		for _, option := range added {
			changed = append(changed, option.GetHeader().GetKey())
		}
		changed = append(changed, removed...)
	}
	note(host.GetRequestHeadersToAdd(), host.GetRequestHeadersToRemove())
	for _, route := range host.GetRoutes() {
		note(route.GetRequestHeadersToAdd(), route.GetRequestHeadersToRemove())
		for _, condition := range route.GetMatch().GetHeaders() {
			matched = append(matched, condition.GetName())
		}
	}
	guarded, kept := siteconfig.GuardedHeaders(changed, matched)
	if len(guarded) == 0 {
		return
	}
	if host.GetMetadata().GetFilterMetadata() == nil {
		host.Metadata = &corev3.Metadata{FilterMetadata: make(map[string]*structpb.Struct), TypedFilterMetadata: host.GetMetadata().GetTypedFilterMetadata()}
	}
	host.Metadata.FilterMetadata[requestFilter] = &structpb.Struct{Fields: map[string]*structpb.Value{
		"guarded": structpb.NewStringValue(strings.Join(guarded, " ")),
		"kept":    structpb.NewStringValue(strings.Join(kept, " ")),
	}}
}
