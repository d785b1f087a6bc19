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

// connectionHeaders frame a message, or concern one hop of its way.
var connectionHeaders = []string{"connection", "content-length", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"}

func (r *report) headers(field string, h *shinglev1.HeaderChanges) {
	changed := make(map[string]string) // the field that changes each header
	claim := func(field, name string) string {
		name, ok := r.headerName(field, name)
		if earlier, twice := changed[name]; ok && twice {
			r.add(field, "names the same header as %s; names ignore case, and each may be set or removed once", earlier)
		}
		changed[name] = field
		return name
	}

	if set := h.GetSet(); len(set) > 0 && r.fits(field+".set", len(set), maxHeaders) {
		h.Set = make(map[string]string, len(set))
		for _, name := range slices.Sorted(maps.Keys(set)) {
			field := atKey(field+".set", name)
			h.Set[claim(field, name)] = set[name]
			r.headerValue(field, set[name])
		}
	}
	if r.fits(field+".remove", len(h.GetRemove()), maxHeaders) {
		for i, name := range h.GetRemove() {
			field := atIndex(field+".remove", i)
			if h.Remove[i] = claim(field, name); h.GetRemove()[i] == "date" {
				r.add(field, "is the Date header, which cannot be removed; Envoy adds one to every response that has none")
			}
		}
	}
}

// headerName returns name in lower case, if a site may change that header.
func (r *report) headerName(field, name string) (_ string, ok bool) {
	switch lower := strings.ToLower(name); {
	case strings.HasPrefix(name, ":"):
		r.add(field, "is a pseudo-header, which a site cannot change")
	case !httpguts.ValidHeaderFieldName(name), len(name) > maxHeaderName:
		r.add(field, "a header's name must have from 1 to %d letters, digits and any of %s", maxHeaderName, "!#$%&'*+-.^_`|~")
	case lower == "host":
		r.add(field, "is the Host header, which a site cannot change")
	case slices.Contains(connectionHeaders, lower):
		r.add(field, "is a hop-by-hop or framing header, which a site cannot change")
	case strings.HasPrefix(lower, "x-envoy-"), strings.HasPrefix(lower, "x-shingle-"):
		r.add(field, `names that start with "x-envoy-" or "x-shingle-" are reserved; choose another`)
	default:
		return lower, true
	}
	return name, false
}

func (r *report) headerValue(field, value string) {
	switch {
	case len(value) > maxHeaderValue:
		r.add(field, "the value is %d bytes long; the limit is %d", len(value), maxHeaderValue)
	case strings.ContainsFunc(value, unicode.IsControl):
		r.add(field, "the value holds a line break or other control character; write it on one line")
	}
}
