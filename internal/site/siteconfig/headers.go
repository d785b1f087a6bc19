package siteconfig

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/http/httpguts"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	maxHeaders     = 32
	maxHeaderName  = 128
	maxHeaderValue = 4 << 10
)

// HSTSHeader is the header that a site's hsts sets.
const HSTSHeader = "strict-transport-security"

// connectionHeaders frame a message, or concern one hop of its way.
var connectionHeaders = []string{"connection", "content-length", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}

func (r *report) headers(field string, h *shinglev1.HeaderChanges) {
	changed := make(map[string]string) // the field that changes each header
	claim := func(field, name string) string {
		name, ok := r.headerName(field, name)
		if earlier, twice := changed[name]; ok && twice {
			r.add(field, "names the same header as %s; names ignore case, and each may be changed once", earlier)
		}
		changed[name] = field
		return name
	}

	values := func(field string, given map[string]string) map[string]string {
		if !r.fits(field, len(given), maxHeaders) {
			return given
		}
		clean := make(map[string]string, len(given))
		for _, name := range slices.Sorted(maps.Keys(given)) {
			field := atKey(field, name)
			clean[claim(field, name)] = strings.Trim(given[name], " ") // HTTP/2 forbids spaces there
			r.line(field, given[name], maxHeaderValue)
		}
		return clean
	}
	if h == nil {
		return
	}
	h.Set, h.Add = values(field+".set", h.GetSet()), values(field+".add", h.GetAdd())
	if r.fits(field+".remove", len(h.GetRemove()), maxHeaders) {
		for i, name := range h.GetRemove() {
			h.Remove[i] = claim(atIndex(field+".remove", i), name)
		}
	}
}

// responseHeaders also refuses changes that Envoy or the rest of the site would undo,
// or that would undo them.
func (r *report) responseHeaders(field string, h *shinglev1.HeaderChanges, c *shinglev1.SiteConfig) {
	r.headers(field, h)
	if i := slices.Index(h.GetRemove(), "date"); i >= 0 {
		r.add(atIndex(field+".remove", i), "is the Date header, which cannot be removed; Envoy adds one to every response that has none")
	}
	_, adds := h.GetAdd()[HSTSHeader]
	if _, sets := h.GetSet()[HSTSHeader]; c.GetHsts() != nil && (sets || adds) {
		r.add(field, "has %s, which the site's hsts sets too; keep one", HSTSHeader)
	}
}

// replaces reports whether h takes away what values a header had.
func replaces(h *shinglev1.HeaderChanges, name string) bool {
	_, sets := h.GetSet()[name]
	return sets || slices.Contains(h.GetRemove(), name)
}

// headerName returns name in lower case, if a site may change that header.
func (r *report) headerName(field, name string) (_ string, ok bool) {
	if !r.token(field, name) {
		return name, false
	}
	switch lower, folded := strings.ToLower(name), Fold(name); {
	case folded == "host":
		r.add(field, "is the Host header; change it with a route's rewrite.host")
	case slices.Contains(connectionHeaders, folded):
		r.add(field, "is a hop-by-hop or framing header, which a site cannot change")
	case folded == "forwarded", folded == "x-real-ip", strings.HasPrefix(folded, "x-forwarded-"):
		r.add(field, "tells origins about the visitor, so a site cannot change it; choose another name")
	case folded == "cdn-loop":
		r.add(field, "stops a request from going round in circles, so a site cannot change it")
	case reserved(name):
		r.add(field, reservedCause)
	default:
		return lower, true
	}
	return name, false
}

// token reports whether name is a header's.
func (r *report) token(field, name string) (ok bool) {
	switch {
	case strings.HasPrefix(name, ":"):
		r.add(field, "is a pseudo-header; a route has settings of its own for the method, host and path")
	case !httpguts.ValidHeaderFieldName(name), len(name) > maxHeaderName:
		r.add(field, "a name must have from 1 to %d letters, digits and any of %s", maxHeaderName, "!#$%&'*+-.^_`|~")
	default:
		return true
	}
	return false
}

// Fold spells a header's name as CGI and its heirs see it, to which "_" and "." are "-".
func Fold(name string) string { return hyphens.Replace(strings.ToLower(name)) }

var hyphens = strings.NewReplacer("_", "-", ".", "-")

const reservedCause = `names that start with "x-envoy-" or "x-shingle-" are reserved; choose another`

func reserved(name string) bool {
	return strings.HasPrefix(Fold(name), "x-envoy-") || strings.HasPrefix(Fold(name), "x-shingle-")
}

// line checks text that goes in a header, or is compared with one.
func (r *report) line(field, value string, limit int) {
	switch {
	case len(value) > limit:
		r.add(field, "the value is %d bytes long; the limit is %d", len(value), limit)
	case strings.ContainsFunc(value, unicode.IsControl):
		r.add(field, "the value holds a line break or other control character; write it on one line")
	}
}
