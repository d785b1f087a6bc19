package siteconfig

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	maxMethods    = 8
	maxConditions = 8
	maxMatchValue = 1024
)

var method = regexp.MustCompile(`^[A-Za-z-]{1,20}$`)

func (r *report) match(field string, m *shinglev1.RouteMatch) (ok bool) {
	if m == nil {
		return true
	}
	before := len(*r)
	switch {
	case howMany(m.GetPrefix() != "", m.Exact != nil, m.Regex != nil) > 1:
		r.add(field, "must set at most one of prefix, exact and regex")
	case m.Regex != nil:
		r.regex(field+".regex", m.GetRegex())
	case m.Exact != nil:
		r.literalPath(field+".exact", m.GetExact())
	case m.GetPrefix() != "":
		r.literalPath(field+".prefix", m.GetPrefix())
	}
	if r.fits(field+".methods", len(m.GetMethods()), maxMethods) {
		for i, name := range m.GetMethods() {
			if !method.MatchString(name) {
				r.add(atIndex(field+".methods", i), "must be one method, such as GET, of up to 20 letters and hyphens")
			}
			m.Methods[i] = strings.ToUpper(name)
		}
	}
	if r.fits(field+".headers", len(m.GetHeaders()), maxConditions) {
		for i, v := range m.GetHeaders() {
			r.headerMatch(atIndex(field+".headers", i), v)
		}
	}
	if r.fits(field+".query", len(m.GetQuery()), maxConditions) {
		for i, v := range m.GetQuery() {
			r.queryMatch(atIndex(field+".query", i), v)
		}
	}
	return len(*r) == before
}

func (r *report) literalPath(field, path string) {
	switch {
	case !r.path(field, path):
	case strings.Contains(path, "//"):
		r.add(field, `must not hold "//"; Envoy merges slashes before it routes a request`)
	case strings.HasSuffix(path, "*"):
		r.add(field, `must not end in "*"; a prefix is literal and needs none, as it matches every path that starts with it`)
	}
}

func (r *report) headerMatch(field string, v *shinglev1.ValueMatch) {
	switch {
	case !r.token(field+".name", v.GetName()):
	case reserved(v.GetName()):
		r.add(field+".name", reservedCause)
	case Unseen(strings.ToLower(v.GetName())):
		r.add(field+".name", "is dropped from every request before its route is chosen; the visitor's address is in x-forwarded-for, and the domain in host")
	default:
		v.Name = strings.ToLower(v.GetName())
	}
	r.valueTest(field, v)
}

func (r *report) queryMatch(field string, v *shinglev1.ValueMatch) {
	if name := v.GetName(); name == "" || strings.ContainsAny(name, "&=#") {
		r.add(field+".name", `must be a parameter's name, with no "&", "=" or "#"`)
	} else {
		r.urlText(field+".name", name)
	}
	if v.GetNegate() {
		r.add(field+".negate", "is only for headers; put a route that matches the parameter first, or set present to false")
		return
	}
	if r.valueTest(field, v) {
		r.urlText(field, v.GetExact()+v.GetPrefix())
	}
}

func (r *report) valueTest(field string, v *shinglev1.ValueMatch) (ok bool) {
	before := len(*r)
	switch test := v.GetTest().(type) {
	case *shinglev1.ValueMatch_Exact:
		r.line(field+".exact", test.Exact, maxMatchValue)
	case *shinglev1.ValueMatch_Prefix:
		if test.Prefix == "" {
			r.add(field+".prefix", "is empty; to match any value, set present to true")
		}
		r.line(field+".prefix", test.Prefix, maxMatchValue)
	case *shinglev1.ValueMatch_Regex:
		r.regex(field+".regex", test.Regex)
	case *shinglev1.ValueMatch_Present:
		if v.GetNegate() {
			r.add(field+".negate", "does not go with present; set that to true or false")
		}
	default:
		r.add(field, "must set one of exact, prefix, regex and present")
	}
	return len(*r) == before
}

// hides reports whether it is plain that earlier takes every request that later would.
func hides(earlier, later *shinglev1.Route) bool {
	a, b := earlier.GetMatch(), later.GetMatch()
	aPrefix, aIsPrefix := matchedPrefix(a)
	bPrefix, bIsPrefix := matchedPrefix(b)
	path := aIsPrefix && (strings.HasPrefix(bPrefix, aPrefix) || strings.HasPrefix(b.GetExact(), aPrefix)) ||
		!aIsPrefix && !bIsPrefix && a.GetExact() == b.GetExact() && a.GetRegex() == b.GetRegex()
	methods := len(a.GetMethods()) == 0 ||
		len(b.GetMethods()) > 0 && !slices.ContainsFunc(b.GetMethods(), func(m string) bool { return !slices.Contains(a.GetMethods(), m) })
	return path && methods && among(a.GetHeaders(), b.GetHeaders()) && among(a.GetQuery(), b.GetQuery()) && !hasRawMatch(earlier) && !hasRawMatch(later)
}

// among reports whether all has each of some.
func among(some, all []*shinglev1.ValueMatch) bool {
	for _, v := range some {
		if !slices.ContainsFunc(all, func(other *shinglev1.ValueMatch) bool { return proto.Equal(v, other) }) {
			return false
		}
	}
	return true
}

func hasRawMatch(route *shinglev1.Route) bool { return route.GetEnvoy().GetFields()["match"] != nil }
