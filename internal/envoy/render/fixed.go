package render

import (
	"cmp"
	"net/http"
	"strings"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/policy"
)

// DefaultSuspendedStatus is what a suspended tenant's domains answer unless it is set.
const DefaultSuspendedStatus = http.StatusForbidden

// PendingName is what directory.lua looks up to show a browser the deployment's page for a name that has no domain.
var PendingName = hostname.MustParse("pending.shingle.invalid")

// Unavailable stands in for a site that has no version that Envoy accepts.
var Unavailable = Policies{}.refusing(http.StatusServiceUnavailable, causeUnavailable)

// Suspended stands in for the sites of a suspended tenant. A status of 0 is the default.
func (p Policies) Suspended(status int32) *Site {
	return p.refusing(cmp.Or(status, DefaultSuspendedStatus), policy.Suspended)
}

// Pending stands in for the site of a name that cannot be served yet.
func (p Policies) Pending() *Site { return p.refusing(http.StatusNotFound, policy.Pending) }

// refusing returns a table that gives every request one error. Of the rules, only its page applies.
func (p Policies) refusing(status int32, cause string) *Site {
	b := siteBuilder{site: Site{Linger: minLinger}, onlyPage: cause}
	b.site.Table = siteTable(&routev3.VirtualHost{
		Routes:               []*routev3.Route{refusal(matchPrefix(""), status, cause)},
		TypedPerFilterConfig: runBy(firstOf(b.run(b.pages(p.ruleSet())))),
	})
	return &b.site
}

// labelledTarget stands for the hostname in a request's [Label], which directory.lua puts in a header.
const labelledTarget = "%REQ(x-shingle-redirect)%"

// DomainRedirect stands in for the site of a domain that only redirects. The target is in the
// domain's [Label], so all those with the same status and HSTS share one route table.
func (p Policies) DomainRedirect(r *shinglev1.DomainRedirect) *Site {
	return p.NewSite(&shinglev1.SiteConfig{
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
