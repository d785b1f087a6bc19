package routing

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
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

// Normalize returns u as routes see it. It reports false if Envoy refuses the path.
func (u URL) Normalize() (_ URL, ok bool) {
	path := strings.ReplaceAll(dotParameters.ReplaceAllString(u.Path, "$1"), `\`, "/")
	if strings.Contains(path, "%00") {
		return u, false
	}
	path = resolveDots(escape(escaped.ReplaceAllStringFunc(path, unescape), "\"<>^`{|}"))
	// Slashes are merged last, so a ".." can undo an empty segment.
	u.Path = slashes.ReplaceAllString(path, "/")
	if u.Path == "/" && path != "/" {
		u.Path = "//" // Envoy keeps both the first slash and the last
	}
	return u, !render.Climbs(u.Path + u.Query)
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
