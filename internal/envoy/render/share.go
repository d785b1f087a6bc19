package render

import (
	"cmp"
	_ "embed"
	"fmt"

	"github.com/cespare/xxhash/v2"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// shareFilter has the name of the label's namespace, as a script sees only the metadata
// that is named for its filter.
const shareFilter = siteconfig.LabelKey

//go:embed share.lua
var shareScript string

// tenantShare bounds each tenant's share of the requests under way, and so of the files and
// memory that they hold. It needs the host loaded.
//
// Circuit breakers cannot do that: they count for one cluster, of which a tenant has many
// and shares some, and they start from zero whenever it changes.
func tenantShare(s Settings) *hcmv3.HttpFilter {
	// A gauge outlives a change of the listener, whereas another script counts the workers afresh.
	gauge := fmt.Sprintf("workers_%x", xxhash.Sum64String(shareScript))
	source := fmt.Appendf(nil, "local max_requests, workers_gauge = %d, %q\n%s", cmp.Or(s.MaxRequests, DefaultMaxConnections), gauge, shareScript)
	return httpFilter(shareFilter, &luav3.Lua{
		DefaultSourceCode: inline(source),
		SharedVmId:        shareFilter, // or each filter chain would count by itself
		StatPrefix:        "share",
		ClearRouteCache:   wrapperspb.Bool(false),
	})
}

// outsideShare returns the typed_per_filter_config of a host that answers however many
// requests its tenant has under way.
func outsideShare() map[string]*anypb.Any {
	return map[string]*anypb.Any{shareFilter: pack(&luav3.LuaPerRoute{Override: &luav3.LuaPerRoute_Disabled{Disabled: true}})}
}
