package siteconfig

import (
	"regexp"
	"slices"
	"strings"
)

// DroppedHeaders matches the headers that an origin, or Envoy, would take for a proxy's word,
// but for X-Forwarded-For, which a trusted proxy may send. To a CGI-style server,
// X_Shingle_Tenant is the tenant, and to some so is X.Shingle.Tenant, so those spellings match too.
const DroppedHeaders = `x[-_.](shingle|envoy)[-_.].*|x[-_.]forwarded[-_.]([^f]|f[^o]|fo[^r]|for.).*|(x[-_.])?forwarded|forwarded[-_.]for|` +
	`((x|true|x[-_.]cluster)[-_.])?client[-_.]ip|x[-_.](real[-_.]ip|request[-_.]id|(original|rewrite)[-_.]url)|proxy|` +
	// These pass only with hyphens.
	`x[_.]forwarded[-_.]for|x-forwarded[_.]for|content[_.]length|transfer[_.]encoding|cdn[_.]loop|` +
	// Some servers take any other mark for a hyphen too, and no ordinary header has one.
	`.*[^a-z0-9:_.-].*`

var dropped = regexp.MustCompile(`^(?:` + DroppedHeaders + `)$`)

// Drops reports whether Envoy takes a header, named in lower case, out of every visitor's request.
func Drops(header string) bool { return dropped.MatchString(header) }

// unseen reports whether no request has a header when its route is chosen. Envoy has by then
// given two of the dropped ones values of its own.
func unseen(header string) bool {
	return Drops(header) && header != "x-forwarded-proto" && header != "x-request-id"
}

// GuardedHeaders takes the request headers that a site changes, and those that it matches on. It
// returns those that a visitor may spell only with hyphens, sorted and spelled so. A site that
// itself matches on another spelling expects to get that.
func GuardedHeaders(changed, matched []string) []string {
	var guarded []string
	for _, name := range changed {
		guarded = append(guarded, fold(name))
	}
	for _, name := range matched {
		respelled := func(other string) bool { return strings.ContainsAny(other, "_.") && fold(other) == fold(name) }
		if !slices.ContainsFunc(matched, respelled) {
			guarded = append(guarded, fold(name))
		}
	}
	slices.Sort(guarded)
	return slices.DeleteFunc(slices.Compact(guarded), func(name string) bool { return !strings.Contains(name, "-") })
}
