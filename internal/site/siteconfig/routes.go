package siteconfig

import (
	"net/http"
	"regexp"
	"slices"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

const (
	maxRoutes = 1000
	// maxWeight keeps the sum of a split within the 32 bits that Envoy gives it.
	maxWeight = 1_000_000
	// maxBody is the most that Envoy takes for a fixed response.
	maxBody = 4 << 10
)

func (r *report) routes(c *shinglev1.SiteConfig) {
	routes := c.GetRoutes()
	if len(routes) == 0 && len(c.GetOrigins()) > 1 {
		r.add("routes", "is empty; a site with several origins needs routes to choose between them")
	}
	if !r.fits("routes", len(routes), maxRoutes) {
		return
	}
	for i, route := range routes {
		field := atIndex("routes", i)
		if r.match(field+".match", route.GetMatch()) {
			if j := slices.IndexFunc(routes[:i], func(earlier *shinglev1.Route) bool { return hides(earlier, route) }); j >= 0 {
				r.add(field, "can never match, as routes[%d] takes all of its requests; put the narrower route first", j)
			}
		}
		r.action(field, route, c.GetOrigins())
		r.responseHeaders(field+".response_headers", route.GetResponseHeaders(), c)
		r.sticky(field+".sticky", c, i)
		r.sparesSecrets(field, c, route)
		r.rawRoute(field+".envoy", route)
	}
}

func (r *report) action(field string, route *shinglev1.Route, origins map[string]*shinglev1.Origin) {
	switch {
	case howMany(route.GetOrigin() != "", len(route.GetSplit()) > 0, route.GetRedirect() != nil, route.GetRespond() != nil) != 1:
		r.add(field, "must set exactly one of origin, split, redirect and respond")
	case route.GetOrigin() != "":
		r.reference(field+".origin", route.GetOrigin(), origins)
		r.forward(field, route)
	case len(route.GetSplit()) > 0:
		r.split(field+".split", route.GetSplit(), origins)
		r.forward(field, route)
	case route.GetRewrite() != nil, route.GetRequestHeaders() != nil, route.GetTimeout() != nil, route.GetIdleTimeout() != nil, route.GetRetry() != nil:
		r.add(field, "goes to no origin, so it can have no rewrite, request_headers, timeout, idle_timeout or retry")
	case route.GetRedirect() != nil:
		r.redirect(field+".redirect", route.GetRedirect(), route.GetMatch())
	default:
		r.respond(field+".respond", route.GetRespond())
	}
}

var authority = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,253}(:[0-9]{1,5})?$`)

func (r *report) forward(field string, route *shinglev1.Route) {
	r.newPath(field+".rewrite", route.GetRewrite(), route.GetMatch())
	switch host := route.GetRewrite().GetHost(); {
	case host == "":
	case route.GetRewrite().GetHostFromUrl():
		r.add(field+".rewrite", "sets both host and host_from_url; keep one")
	case !authority.MatchString(host):
		r.add(field+".rewrite.host", `must be an ASCII hostname with any port, such as "app.example.net:8080"`)
	}
	r.headers(field+".request_headers", route.GetRequestHeaders())
	r.duration(field+".timeout", route.GetTimeout(), time.Millisecond, maxTimeout)
	r.duration(field+".idle_timeout", route.GetIdleTimeout(), time.Millisecond, maxTimeout)
	r.retry(field+".retry", route)
}

func (r *report) respond(field string, response *shinglev1.FixedResponse) {
	switch status := response.GetStatus(); {
	case status/100 == 3:
		r.add(field+".status", "is %d; use redirect for that", status)
	case status != 0 && (status < 200 || status > 599):
		r.add(field+".status", "is %d; it must be from 200 to 599", status)
	case response.GetBody() != "" && (status == http.StatusNoContent || status == http.StatusResetContent):
		r.add(field+".body", "cannot be sent with status %d; remove it", status)
	}
	if size := len(response.GetBody()); size > maxBody {
		r.add(field+".body", "is %d bytes long; the limit is %d, so serve it from an origin", size, maxBody)
	}
	r.line(field+".content_type", response.GetContentType(), maxHeaderName)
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
	if slices.ContainsFunc(split, func(share *shinglev1.WeightedOrigin) bool {
		return origin.BasePath(origins[share.GetOrigin()]) != origin.BasePath(origins[split[0].GetOrigin()])
	}) {
		r.add(field, "has origins whose URLs have different paths, and Envoy gives a route one new path; give them the same")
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

// sparesSecrets refuses changes to a request's headers that would undo an origin's secret header, or be undone by it.
func (r *report) sparesSecrets(field string, c *shinglev1.SiteConfig, route *shinglev1.Route) {
	names := []string{route.GetOrigin()}
	for _, share := range route.GetSplit() {
		names = append(names, share.GetOrigin())
	}
	for _, name := range names {
		header := c.GetOrigins()[name].GetSecretHeader().GetName()
		if header != "" && slices.ContainsFunc([]*shinglev1.HeaderChanges{c.GetRequestHeaders(), route.GetRequestHeaders()}, func(h *shinglev1.HeaderChanges) bool {
			_, adds := h.GetAdd()[header]
			return adds || replaces(h, header)
		}) {
			r.add(field, "has request_headers, of its own or the site's, that change %s, the secret header of origin %.63q; leave that header alone", header, name)
		}
	}
}
