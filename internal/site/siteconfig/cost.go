package siteconfig

import (
	"regexp/syntax"
	"slices"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Envoy builds a site's route table on the thread that loads every other name, and a request tries
// the routes in turn. These limits keep the first to some tens of milliseconds, and the second to less than one.
const (
	maxRegexes    = 100
	maxRegexTotal = 5000 // of their sizes
	maxRules      = 2000 // conditions and header changes
	maxRouteBytes = 256 << 10
)

// cost checks a site's totals. To Envoy, a sticky split is a route for each origin
// and one more.
func (r *report) cost(c *shinglev1.SiteConfig) {
	routes, regexes, regexTotal := 0, 0, 0
	rules := changes(c.GetRequestHeaders()) + changes(c.GetResponseHeaders())
	bytes := proto.Size(c.GetRequestHeaders()) + proto.Size(c.GetResponseHeaders()) + proto.Size(c.GetEnvoy())
	for _, route := range c.GetRoutes() {
		copies, m := 1, route.GetMatch()
		if route.GetSticky() != nil {
			copies += len(Shares(route))
		}
		conditions := slices.Concat(m.GetHeaders(), m.GetQuery())
		routes += copies
		texts := []string{m.GetRegex()}
		for _, v := range conditions {
			texts = append(texts, v.GetRegex())
		}
		for _, text := range texts {
			if re, err := syntax.Parse(text, syntax.Perl); text != "" && err == nil {
				regexes, regexTotal = regexes+copies, regexTotal+copies*ProgramSize(re)
			}
		}
		// These two are rendered as small ones.
		if len(m.GetMethods()) > 1 {
			regexes += copies
		}
		if route.GetRewrite().GetPath() != "" && m.GetExact() == "" {
			regexes += copies
		}
		rules += copies * (len(conditions) + changes(route.GetRequestHeaders()) + changes(route.GetResponseHeaders()))
		bytes += copies * proto.Size(route)
	}

	note := ""
	if routes > len(c.GetRoutes()) {
		note = ", and a sticky split counts once more for each origin"
	}
	total := func(n, limit int, of string) {
		if n > limit {
			r.add("", "has %d %s; the limit is %d%s", n, of, limit, note)
		}
	}
	total(routes, maxRoutes, "routes")
	total(regexes, maxRegexes, "regular expressions, counting each list of several methods and each rewritten path")
	total(regexTotal, maxRegexTotal, "as the total size of its regular expressions")
	total(rules, maxRules, "header changes and conditions on headers and queries")
	total(bytes, maxRouteBytes, "bytes of routes, headers and Envoy fields")
}

func changes(h *shinglev1.HeaderChanges) int {
	return len(h.GetSet()) + len(h.GetAdd()) + len(h.GetRemove())
}
