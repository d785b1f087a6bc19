package render

import (
	"cmp"
	"net/http"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// DefaultSuspendedStatus is what a suspended tenant's domains answer unless it is set.
const DefaultSuspendedStatus = http.StatusForbidden

// Unavailable stands in for a site that has no version that Envoy accepts.
var Unavailable = fixed(http.StatusServiceUnavailable, unavailableText)

const unavailableText = "this site is unavailable\n"

// Suspended stands in for the sites of a suspended tenant. A status of 0 is the default.
func Suspended(status int32) *Site {
	return fixed(cmp.Or(status, DefaultSuspendedStatus), "this site is suspended\n")
}

func fixed(status int32, text string) *Site {
	b := siteBuilder{config: &shinglev1.SiteConfig{Routes: []*shinglev1.Route{{Respond: &shinglev1.FixedResponse{Status: status, Body: text}}}}}
	return &Site{Linger: minLinger, Table: siteTable(&routev3.VirtualHost{
		Routes:               b.routes(),
		ResponseHeadersToAdd: setHeaders(map[string]string{"cache-control": "no-store"}),
	})}
}

// labelledTarget stands for the hostname in a request's [Label], which directory.lua puts in a header.
const labelledTarget = "%REQ(x-shingle-redirect)%"

// DomainRedirect stands in for the site of a domain that only redirects. The target is in the
// domain's [Label], so all those with the same status and HSTS share one route table.
func DomainRedirect(r *shinglev1.DomainRedirect) *Site {
	return NewSite(&shinglev1.SiteConfig{
		Routes: []*shinglev1.Route{{Redirect: &shinglev1.Redirect{Hostname: labelledTarget, Status: r.GetStatus()}}},
		Hsts:   r.GetHsts(),
	}, Network{})
}

// respond sends the body as bytes, in which Envoy expands nothing.
func respond(r *shinglev1.FixedResponse) *routev3.Route {
	action := &routev3.DirectResponseAction{Status: uint32(cmp.Or(r.GetStatus(), http.StatusOK))}
	route := &routev3.Route{Action: &routev3.Route_DirectResponse{DirectResponse: action}}
	if r.GetBody() != "" {
		action.Body = inline([]byte(r.GetBody()))
	}
	if r.GetBody() != "" || r.GetContentType() != "" {
		route.ResponseHeadersToAdd = setHeaders(map[string]string{"content-type": cmp.Or(strings.TrimSpace(r.GetContentType()), "text/plain; charset=utf-8")})
	}
	if r.GetStatus() == http.StatusCreated {
		route.ResponseHeadersToRemove = []string{"location"} // Envoy would make one up
	}
	return route
}
