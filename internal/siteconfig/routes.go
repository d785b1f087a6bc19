package siteconfig

import (
	"cmp"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	maxRoutes = 64
	maxPrefix = 1024
	// maxWeight keeps the sum of a split within the 32 bits that Envoy gives it.
	maxWeight = 1_000_000
)

func (r *report) routes(routes []*shinglev1.Route, origins map[string]*shinglev1.Origin) {
	if len(routes) == 0 && len(origins) > 1 {
		r.add("routes", "is empty; a site with several origins needs routes to choose between them")
	}
	if !r.fits("routes", len(routes), maxRoutes) {
		return
	}
	for i, route := range routes {
		field := atIndex("routes", i)
		covers := func(earlier *shinglev1.Route) bool { return strings.HasPrefix(prefix(route), prefix(earlier)) }
		if r.prefix(field+".match.prefix", prefix(route)) {
			if j := slices.IndexFunc(routes[:i], covers); j >= 0 {
				r.add(field, "can never match, as routes[%d] takes all of its requests; put the narrower route first", j)
			}
		}
		switch hasOrigin, hasSplit := route.GetOrigin() != "", len(route.GetSplit()) > 0; {
		case hasOrigin == hasSplit:
			r.add(field, "must set exactly one of origin and split")
		case hasOrigin:
			r.reference(field+".origin", route.GetOrigin(), origins)
		default:
			r.split(field+".split", route.GetSplit(), origins)
		}
	}
}

// prefix returns what the paths that a route takes start with.
func prefix(route *shinglev1.Route) string { return cmp.Or(route.GetMatch().GetPrefix(), "/") }

func (r *report) prefix(field, prefix string) (ok bool) {
	switch {
	case !strings.HasPrefix(prefix, "/"):
		r.add(field, `must start with "/"`)
	case len(prefix) > maxPrefix:
		r.add(field, "is %d bytes long; the limit is %d", len(prefix), maxPrefix)
	case strings.ContainsAny(prefix, "?#"):
		r.add(field, `must not hold "?" or "#"; a route matches on the path alone`)
	case strings.HasSuffix(prefix, "*"):
		r.add(field, `must not end in "*"; a prefix is literal and needs none, as it matches every path that starts with it`)
	case strings.ContainsFunc(prefix, func(c rune) bool { return c <= ' ' || c > '~' }):
		r.add(field, "may hold only printable ASCII with no spaces; percent-encode the rest, as a request does")
	default:
		return true
	}
	return false
}

func (r *report) split(field string, split []*shinglev1.WeightedOrigin, origins map[string]*shinglev1.Origin) {
	if !r.fits(field, len(split), maxOrigins) {
		return
	}
	seen, allZero := make(map[string]bool), true
	for i, share := range split {
		field, name := atIndex(field, i), share.GetOrigin()
		if r.reference(field+".origin", name, origins) && seen[name] {
			r.add(field+".origin", "names %.63q again; give each origin one weight", name)
		}
		seen[name] = true
		if share.GetWeight() < 0 || share.GetWeight() > maxWeight {
			r.add(field+".weight", "is %d; it must be from 0 to %d", share.GetWeight(), maxWeight)
		}
		allZero = allZero && share.GetWeight() == 0
	}
	if allZero {
		r.add(field, "has only weights of 0; give at least one origin a share")
	}
}

func (r *report) reference(field, name string, origins map[string]*shinglev1.Origin) (ok bool) {
	if _, ok = origins[name]; !ok {
		r.add(field, "there is no origin %.63q; name one of the site's origins", name)
	}
	return ok
}
