package siteconfig

import (
	"cmp"
	"regexp"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const maxPath = 1024

// urlText reports whether text can stand in a URL as it is.
func (r *report) urlText(field, text string) (ok bool) {
	switch {
	case len(text) > maxPath:
		r.add(field, "is %d bytes long; the limit is %d", len(text), maxPath)
	case strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' || c == '\\' }):
		r.add(field, "may hold only printable ASCII with no spaces or backslashes; percent-encode the rest, as a request does")
	default:
		return true
	}
	return false
}

func (r *report) path(field, path string) (ok bool) {
	switch {
	case !strings.HasPrefix(path, "/"):
		r.add(field, `must start with "/"`)
	case strings.ContainsAny(path, "?#"):
		r.add(field, `must not hold "?" or "#"; it is the path alone`)
	case strings.Contains(path, "/./"), strings.Contains(path, "/../"):
		r.add(field, `must not have "." or ".." as a segment; Envoy resolves those in a request before it is routed`)
	default:
		return r.urlText(field, path)
	}
	return false
}

// A PathChange replaces a path or its prefix, in a rewrite or a redirect.
type PathChange interface {
	GetPath() string
	GetPrefix() string
}

var badEscape = regexp.MustCompile(`%[[:xdigit:]]?([^[:xdigit:]]|$)`)

func (r *report) newPath(field string, to PathChange, match *shinglev1.RouteMatch) {
	path, prefix := to.GetPath(), to.GetPrefix()
	matched, isPrefix := matchedPrefix(match)
	switch {
	case path != "" && prefix != "":
		r.add(field, "sets both path and prefix; keep one")
	case badEscape.MatchString(path + prefix):
		r.add(field, `has a "%%" without two hex digits, which servers refuse; write it as "%%25"`)
	case path != "":
		r.path(field+".path", path)
		r.captures(field+".path", path, match)
	case prefix == "", !r.path(field+".prefix", prefix):
	case highestCapture(prefix) > 0:
		r.noCaptures(field+".prefix", prefix, "use path with a match.regex")
	case !isPrefix:
		r.add(field+".prefix", "needs a route that matches on a prefix; use path to replace the whole path")
	case strings.HasSuffix(prefix, "/") != strings.HasSuffix(matched, "/"):
		// With "/app" replaced by "/files/", "/app../key" would become "/files/../key".
		r.add(field+".prefix", `replaces %.63q, so either both must end in "/" or neither; else a slash is doubled or lost`, matched)
	}
}

// matchedPrefix returns the prefix of a match that is neither exact nor by regex.
func matchedPrefix(m *shinglev1.RouteMatch) (_ string, ok bool) {
	return cmp.Or(m.GetPrefix(), "/"), m == nil || m.Exact == nil && m.Regex == nil
}

// Root returns the start of a visitor's path that a route's origin gets as the first "/".
func Root(r *shinglev1.Route) string {
	if r.GetRewrite().GetPrefix() == "/" && r.GetMatch().GetPrefix() != "" {
		return r.GetMatch().GetPrefix()
	}
	return "/"
}
