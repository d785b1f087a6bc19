package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// configDetails outlines a site's configuration. Only its file has all of it.
func configDetails(config *shinglev1.SiteConfig) []detail {
	var routes []string
	for _, route := range config.GetRoutes() {
		routes = append(routes, describeMatch(route.GetMatch())+" -> "+describeAction(route))
	}
	headers := config.GetResponseHeaders()
	details := []detail{
		fact("Routes", routes...),
		fact("Sets headers", pairs(headers.GetSet(), ": ")...),
		fact("Adds headers", pairs(headers.GetAdd(), ": ")...),
		fact("Removes headers", headers.GetRemove()...),
		fact("HSTS", describeHSTS(config.GetHsts())),
	}
	if n := len(siteconfig.Policies(config)); n > 0 {
		details = append(details, fact("Policies", fmt.Sprintf("%d in its file", n)))
	}
	if model.HasRawFields(config) {
		details = append(details, fact("Raw fields", "yes"))
	}
	return details
}

func describeOrigins(origins map[string]*shinglev1.Origin) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		parts = append(parts, name+"="+strings.Join(origin.URLs(origins[name]), "+"))
	}
	return strings.Join(parts, ", ")
}

func describeMatch(m *shinglev1.RouteMatch) string {
	var parts []string
	add := func(label, text string) {
		if text != "" {
			parts = append(parts, label+text)
		}
	}
	add("", strings.Join(m.GetMethods(), "|"))
	add("prefix ", m.GetPrefix())
	add("path ", m.GetExact())
	add("regex ", m.GetRegex())
	for _, header := range m.GetHeaders() {
		add("by header ", header.GetName())
	}
	for _, parameter := range m.GetQuery() {
		add("by query ", parameter.GetName())
	}
	return cmp.Or(strings.Join(parts, ", "), "everything")
}

func describeAction(route *shinglev1.Route) string {
	if to := route.GetRedirect(); to != nil {
		return strings.TrimSpace("redirect " + to.GetUrl() + to.GetHostname() + to.GetPath() + to.GetPrefix())
	}
	if response := route.GetRespond(); response != nil {
		return strings.TrimSpace("respond " + number(response.GetStatus()))
	}
	var shares []string
	for _, share := range route.GetSplit() {
		shares = append(shares, fmt.Sprintf("%s (weight %d)", share.GetOrigin(), share.GetWeight()))
	}
	return cmp.Or(route.GetOrigin(), strings.Join(shares, ", "))
}
