package render

import (
	"cmp"
	"fmt"
	"net/http"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// Parts of the URL that a visitor asked for, as format strings.
const (
	requestHost  = "%REQ(:authority)%"
	requestPort  = "%METADATA(LISTENER:" + metadataKey + ":port)%"
	requestPath  = "%PATH(NQ:PATH)%"
	pathAndQuery = "%REQ(:path)%"
)

// publicPort is the listener's metadata for requestPort. Envoy has stripped the port
// from the Host before any route sees it, and a site is rendered once for all Envoys.
func publicPort(port uint16) *corev3.Metadata {
	return &corev3.Metadata{FilterMetadata: map[string]*structpb.Struct{
		metadataKey: {Fields: map[string]*structpb.Value{"port": structpb.NewStringValue(portSuffix(port))}},
	}}
}

// portSuffix returns what follows the host in an https URL.
func portSuffix(port uint16) string {
	if port == 443 {
		return ""
	}
	return fmt.Sprintf(":%d", port)
}

var redirectCodes = map[int32]routev3.RedirectAction_RedirectResponseCode{
	http.StatusMovedPermanently:  routev3.RedirectAction_MOVED_PERMANENTLY,
	http.StatusFound:             routev3.RedirectAction_FOUND,
	http.StatusSeeOther:          routev3.RedirectAction_SEE_OTHER,
	http.StatusTemporaryRedirect: routev3.RedirectAction_TEMPORARY_REDIRECT,
	http.StatusPermanentRedirect: routev3.RedirectAction_PERMANENT_REDIRECT,
}

// redirect has Envoy's action rewrite the request's path, and then replaces the
// Location that it made, which lacks the port.
func redirect(to *shinglev1.Redirect, m *shinglev1.RouteMatch) *routev3.Route {
	action := &routev3.RedirectAction{ResponseCode: redirectCodes[cmp.Or(to.GetStatus(), http.StatusPermanentRedirect)]}
	var change siteconfig.PathChange = to
	before, urlPath, after := siteconfig.SplitTarget(to.GetUrl())
	captures := siteconfig.NewTemplate(urlPath, m) != nil
	if captures {
		change = &shinglev1.Rewrite{Path: urlPath}
	}
	if prefix, regex := newPath("", change, m); regex != nil {
		action.PathRewriteSpecifier = &routev3.RedirectAction_RegexRewrite{RegexRewrite: regex}
	} else if prefix != "" {
		action.PathRewriteSpecifier = &routev3.RedirectAction_PrefixRewrite{PrefixRewrite: prefix}
	}
	path := pathAndQuery
	if to.GetDropQuery() {
		path = requestPath
	}
	// A site's hostname has been validated, so it has no format of its own.
	location := cmp.Or(literal.Replace(to.GetUrl()), "https://"+cmp.Or(to.GetHostname(), requestHost)+requestPort+path)
	if captures { // with a host, as a capture could start a path with the "//" that browsers take for one
		location = cmp.Or(literal.Replace(before), "https://"+requestHost+requestPort) + requestPath + literal.Replace(after)
	}
	return &routev3.Route{
		Action:               &routev3.Route_Redirect{Redirect: action},
		ResponseHeadersToAdd: []*corev3.HeaderValueOption{formatHeader("location", location)},
	}
}
