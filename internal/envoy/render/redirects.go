package render

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"

	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/redirects"
)

//go:embed redirects.lua
var redirectsScript string

// lackingScript runs in place of redirects.lua if Envoy lacks its annex.
const lackingScript = `function envoy_on_request(handle) handle:respond({ [":status"] = "503", ["x-shingle-error"] = "unavailable" }, "") end`

// Redirects are a list of them, rendered once for all its route tables.
type Redirects struct{ step step }

// NewRedirects renders a valid list as a table in a script. As routes, 20,000 would keep Envoy from
// loading any name for a fifth of a second, and every request would try them all.
func NewRedirects(list *shinglev1.RedirectList) *Redirects {
	index := redirects.NewIndex(list)
	source := fmt.Appendf(nil, "local MAX_PARAMETERS, LIST = %d, {\n", redirects.MaxParameters)
	for _, key := range slices.Sorted(maps.Keys(index)) {
		source = appendLuaString(append(source, '['), key)
		source = appendLuaString(append(source, "]="...), fmt.Sprint(redirects.Status(index[key]), index[key].GetTo()))
		source = append(source, ",\n"...)
	}
	source = append(source, "}\n"+redirectsScript...)
	refusing := &luav3.Lua{DefaultSourceCode: inline([]byte(lackingScript))}
	s := annexStep("", "redirects", shareVM("shingle-redirects", refusing), &luav3.LuaPerRoute{Override: &luav3.LuaPerRoute_SourceCode{SourceCode: inline(source)}})
	return &Redirects{s}
}

// appendLuaString keeps text from ever being read as code.
func appendLuaString(source []byte, text string) []byte {
	source = append(source, '"')
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			source = fmt.Appendf(source, `\%03d`, c)
		} else {
			source = append(source, c)
		}
	}
	return append(source, '"')
}
