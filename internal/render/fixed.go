package render

import (
	"cmp"
	"net/http"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// DefaultSuspendedStatus is what a suspended tenant's domains answer unless it is set.
const DefaultSuspendedStatus = http.StatusForbidden

// Unavailable stands in for a site that has no version that Envoy accepts.
var Unavailable = fixed(http.StatusServiceUnavailable, "this site is unavailable\n")

// Suspended stands in for the sites of a suspended tenant. A status of 0 is the default.
func Suspended(status int32) *Site {
	return fixed(uint32(cmp.Or(status, DefaultSuspendedStatus)), "this site is suspended\n")
}

func fixed(status uint32, text string) *Site {
	return &Site{Host: encode(&routev3.VirtualHost{Routes: []*routev3.Route{{
		Match:                matchPrefix(""),
		Action:               &routev3.Route_DirectResponse{DirectResponse: &routev3.DirectResponseAction{Status: status, Body: inline([]byte(text))}},
		ResponseHeadersToAdd: setHeaders(map[string]string{"cache-control": "no-store"}),
	}}})}
}

// DomainRedirect stands in for the site of a domain that only redirects.
func DomainRedirect(r *shinglev1.DomainRedirect) *Site {
	return &Site{Host: encode(&routev3.VirtualHost{Routes: []*routev3.Route{{
		Match: matchPrefix(""),
		Action: &routev3.Route_Redirect{Redirect: &routev3.RedirectAction{
			HostRedirect: r.GetHostname(), ResponseCode: routev3.RedirectAction_PERMANENT_REDIRECT,
		}},
	}}})}
}
