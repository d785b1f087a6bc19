package routing

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

var (
	// dotParameters are dropped from a dot segment, as some servers would.
	dotParameters = regexp.MustCompile(`(/\.\.?);[^/]*`)
	oneEscape     = regexp.MustCompile(`%..`)
	// escaped also finds an escape whose digits are themselves escaped.
	escaped    = regexp.MustCompile(`%([[:xdigit:]]|%3[0-9]|%[46][1-6]){2}`)
	unreserved = regexp.MustCompile(`^[A-Za-z0-9._~-]$`)
	slashes    = regexp.MustCompile(`//+`)
)

// Normalize returns u as routes see it, but for repeated slashes. It reports false if Envoy refuses the path.
func (u URL) Normalize() (_ URL, ok bool) {
	path := strings.ReplaceAll(dotParameters.ReplaceAllString(u.Path, "$1"), `\`, "/")
	if strings.Contains(path, "%00") {
		return u, false
	}
	u.Path = resolveDots(escape(escaped.ReplaceAllStringFunc(path, unescape), "\"<>^`{|}"))
	return u, !render.Climbs(u.Path + u.Query)
}

// settleSlashes merges the repeated slashes of r's path, unless routes treat it alike either way.
// It follows slashes.lua in package render.
func (r Request) settleSlashes(e *shinglev1.Explanation, routes ...*shinglev1.Route) Request {
	merged := r
	merged.Path = slashes.ReplaceAllString(r.Path, "/")
	if merged.Path == r.Path {
		return r
	}
	taken := r.firstMatch(routes)
	if taken >= 0 && taken == merged.firstMatch(routes) && len(routes[taken].GetEnvoy().GetFields()) == 0 &&
		!strings.HasPrefix(r.Path, siteconfig.Root(routes[taken])+"/") {
		return r
	}
	e.Url = merged.String()
	notef(e, "Envoy merges the slashes of %s, as they could lead past a route", r.Path)
	return merged
}

func (r Request) firstMatch(routes []*shinglev1.Route) int {
	return slices.IndexFunc(routes, func(route *shinglev1.Route) bool { return r.passesOver(route) == "" })
}

// unescape decodes an escape that need not be one, and never makes a new escape.
func unescape(code string) string {
	if len(code) > len("%00") {
		return "%25" + oneEscape.ReplaceAllStringFunc(code[1:], unescape)
	}
	if c, _ := strconv.ParseUint(code[1:], 16, 8); unreserved.Match([]byte{byte(c)}) {
		return string(rune(c))
	}
	return code
}

func resolveDots(path string) string {
	var kept []string
	segments := strings.Split(path[1:], "/")
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}
