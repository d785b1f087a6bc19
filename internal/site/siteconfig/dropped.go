package siteconfig

import "regexp"

// DroppedHeaders matches the headers that an origin, or Envoy, would take for a proxy's word,
// but for X-Forwarded-For, which a trusted proxy may send.
const DroppedHeaders = `x-(shingle|envoy)-.*|x-forwarded-([^f]|f[^o]|fo[^r]|for.).*|(x-)?forwarded|forwarded-for|` +
	`(x-|true-|x-cluster-)?client-ip|x-real-ip|x-request-id|x-(original|rewrite)-url|proxy|` +
	// To a CGI-style server, X_Shingle_Tenant is the tenant, and to some so is X.Shingle.Tenant.
	`.*[^a-z0-9:-].*`

var dropped = regexp.MustCompile(`^(?:` + DroppedHeaders + `)$`)

// Drops reports whether Envoy takes a header, named in lower case, out of every visitor's request.
func Drops(header string) bool { return dropped.MatchString(header) }

// unseen reports whether no request has a header when its route is chosen. Envoy has by then
// given two of the dropped ones values of its own.
func unseen(header string) bool {
	return Drops(header) && header != "x-forwarded-proto" && header != "x-request-id"
}
