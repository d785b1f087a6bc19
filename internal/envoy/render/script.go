package render

import (
	"cmp"
	_ "embed"
	"fmt"
	"regexp"
	"strings"

	"github.com/cespare/xxhash/v2"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// The names of the filters that run scripts. A script reads only the metadata that is named for its filter.
const (
	DirectoryFilter  = siteconfig.LabelKey
	lookalikesFilter = "shingle-lookalikes"
	slashesFilter    = "shingle-slashes"
)

var (
	//go:embed share.lua
	shareScript string
	//go:embed directory.lua
	directoryScript string
	//go:embed lookalikes.lua
	lookalikesScript []byte
	//go:embed slashes.lua
	slashesScript []byte
)

// scripts returns the filters that take a request from the entry table to its site's.
//
// Envoy chooses a route for a script only once between two of its calls to a cluster. So what
// needs a second look has a script of its own, which an ordinary request does not run.
func scripts(s Settings) []*hcmv3.HttpFilter {
	slashes := script(slashesFilter, &luav3.Lua{DefaultSourceCode: inline(slashesScript)})
	slashes.Disabled = true // but by the entry table
	return []*hcmv3.HttpFilter{
		script(DirectoryFilter, &luav3.Lua{DefaultSourceCode: inline(directorySource(s))}),
		script(lookalikesFilter, &luav3.Lua{SourceCodes: map[string]*corev3.DataSource{lookalikesFilter: inline(lookalikesScript)}}),
		slashes,
	}
}

func script(name string, config *luav3.Lua) *hcmv3.HttpFilter {
	return httpFilter(name, shareVM(name, config))
}

func scriptStep(name string, config *luav3.Lua) step { return inlineStep(name, shareVM(name, config)) }

// shareVM keeps each copy of a filter from having a VM on each worker, and from counting shares by itself.
func shareVM(name string, config *luav3.Lua) *luav3.Lua {
	config.SharedVmId, config.StatPrefix = name, strings.TrimPrefix(name, "shingle-")
	config.ClearRouteCache = wrapperspb.Bool(false)
	return config
}

// directorySource gives the script its settings, and leaves out its comments, as each filter chain has a copy.
func directorySource(s Settings) []byte {
	settings := fmt.Sprintf("local BUCKETS, FALLBACK, PENDING, PORT, LOGGING, COUNTING, max_requests = %d, %q, %q, %q, %t, %t, %d\n",
		s.Tables, s.Fallback, PendingName, portSuffix(s.PublicHTTPSPort), s.AccessLog != "", s.UsageInterval != 0, cmp.Or(s.MaxRequests, DefaultMaxConnections))
	source := settings + luaComment.ReplaceAllString(shareScript+directoryScript, "")
	// A gauge outlives a change of the listener, whereas another script counts the workers afresh.
	return fmt.Appendf(nil, "local WORKERS_GAUGE = \"workers_%x\"\n%s", xxhash.Sum64String(source), source)
}

var luaComment = regexp.MustCompile(`(?m)^ *-- .*\n`)

// runLookalikes returns the entry table's typed_per_filter_config. That script has no default source, so
// it runs only for a request that directory.lua has sent back there.
func runLookalikes() map[string]*anypb.Any {
	return map[string]*anypb.Any{lookalikesFilter: pack(&luav3.LuaPerRoute{Override: &luav3.LuaPerRoute_Name{Name: lookalikesFilter}})}
}

// routeName tells slashes.lua which of a site's routes a request takes, and its [siteconfig.Root].
// Raw fields can rewrite a path in any way, so their route has no name, and its slashes are merged.
func routeName(index int, r *shinglev1.Route) string {
	if len(r.GetEnvoy().GetFields()) > 0 {
		return ""
	}
	return fmt.Sprintf("#%d/%d", index, len(siteconfig.Root(r)))
}

// guardHeaders tells lookalikes.lua which request headers a host changes or matches on, besides some that its rules change.
func guardHeaders(host *routev3.VirtualHost, changed []string) {
	var matched []string
	keep := func(added []*corev3.HeaderValueOption, removed []string) {
		for _, option := range added {
			changed = append(changed, option.GetHeader().GetKey())
		}
		changed = append(changed, removed...)
	}
	keep(host.GetRequestHeadersToAdd(), host.GetRequestHeadersToRemove())
	for _, route := range host.GetRoutes() {
		keep(route.GetRequestHeadersToAdd(), route.GetRequestHeadersToRemove())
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
	host.Metadata.FilterMetadata[lookalikesFilter] = &structpb.Struct{Fields: map[string]*structpb.Value{
		"guarded": structpb.NewStringValue(strings.Join(guarded, " ")),
		"kept":    structpb.NewStringValue(strings.Join(kept, " ")),
	}}
}
