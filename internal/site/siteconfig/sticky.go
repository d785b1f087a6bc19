package siteconfig

import (
	"cmp"
	"slices"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// maxCookieAge is the longest that browsers keep one.
const maxCookieAge = 400 * day

// Cookie returns the name of a sticky split's cookie.
func Cookie(s *shinglev1.Sticky) string { return cmp.Or(s.GetCookie(), "shingle-origin") }

// Shares returns the parts of a route's split that get requests.
func Shares(route *shinglev1.Route) []*shinglev1.WeightedOrigin {
	shares := slices.DeleteFunc(slices.Clone(route.GetSplit()), func(s *shinglev1.WeightedOrigin) bool { return s.GetWeight() <= 0 })
	slices.SortFunc(shares, func(a, b *shinglev1.WeightedOrigin) int { return cmp.Compare(a.GetOrigin(), b.GetOrigin()) })
	return shares
}

func (r *report) sticky(field string, c *shinglev1.SiteConfig, i int) {
	route := c.GetRoutes()[i]
	sticky := route.GetSticky()
	if sticky == nil {
		return
	}
	if len(route.GetSplit()) == 0 {
		r.add(field, "is only for a split; remove it")
		return
	}
	r.token(field+".cookie", Cookie(sticky))
	r.duration(field+".max_age", sticky.GetMaxAge(), time.Second, maxCookieAge)
	if replaces(c.GetResponseHeaders(), "set-cookie") || replaces(route.GetResponseHeaders(), "set-cookie") {
		r.add(field, "needs set-cookie, which response_headers sets or removes; use add there, or leave that header alone")
	}
	sameOrigin := func(a, b *shinglev1.WeightedOrigin) bool { return a.GetOrigin() == b.GetOrigin() }
	if j := slices.IndexFunc(c.GetRoutes()[:i], func(other *shinglev1.Route) bool {
		return other.GetSticky() != nil && Cookie(other.GetSticky()) == Cookie(sticky) && !slices.EqualFunc(Shares(other), Shares(route), sameOrigin)
	}); j >= 0 {
		r.add(field+".cookie", "is also that of routes[%d], which sends to other origins, so each would overwrite the other's; name another cookie", j)
	}
}
