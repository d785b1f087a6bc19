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

// Unseen reports whether a route cannot match on a header, as it is dropped from every request.
// Two of those are given values of Envoy's own, on which it can.
func Unseen(header string) bool {
	return Drops(header) && header != "x-forwarded-proto" && header != "x-request-id"
}

// GuardedHeaders takes the request headers that a site changes, and those that it matches on. It
// returns them spelled with hyphens, as a visitor may send no look-alike of one. The exceptions
// are kept: look-alikes that the site itself matches on, and so expects.
func GuardedHeaders(changed, matched []string) (guarded, kept []string) {
	for _, name := range changed {
		guarded = append(guarded, Fold(name))
	}
	for _, name := range matched {
		if name != Fold(name) && !slices.Contains(guarded[:len(changed)], Fold(name)) {
			kept = append(kept, name)
		}
		guarded = append(guarded, Fold(name))
	}
	guarded = slices.DeleteFunc(guarded, func(name string) bool { return !strings.Contains(name, "-") })
	slices.Sort(guarded)
	slices.Sort(kept)
	return slices.Compact(guarded), slices.Compact(kept)
}
