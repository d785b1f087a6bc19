// Package policy decides what the policies of several levels mean together. Envoy's
// configuration and the API's explanations both follow it.
package policy

import (
	"cmp"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A Level is what a policy is set on. Later ones are more specific.
type Level int

// The levels.
const (
	Deployment Level = iota
	Tenant
	Site
	Route
	Domain
)

func (l Level) String() string {
	return [...]string{"deployment", "tenant", "site", "route", "domain"}[l]
}

// A Layer is a valid policy, and where it was set.
type Layer struct {
	*shinglev1.Policy
	Level Level
	// Owner tells the resource that it is set on from all others.
	Owner string
	// Platform says that no tenant can have written it.
	Platform bool
}

// String names l in a sentence.
func (l *Layer) String() string {
	if l.Platform && l.Level != Deployment {
		return "the platform's policy for the " + l.Level.String()
	}
	return "the " + l.Level.String() + "'s policy"
}

// A Stack has the layers that apply to a request, widest first.
type Stack []*Layer

// With returns s with another layer, after any others of its level. An empty policy adds none.
func (s Stack) With(l *Layer) Stack {
	if l.Policy == nil {
		return s
	}
	s = append(slices.Clip(s), l)
	slices.SortStableFunc(s, func(a, b *Layer) int { return cmp.Compare(a.Level, b.Level) })
	return s
}

// OfPlatform returns the layers that no tenant can have written.
func (s Stack) OfPlatform() Stack {
	return slices.DeleteFunc(slices.Clone(s), func(l *Layer) bool { return !l.Platform })
}

// last returns the most specific layer that sets something, or nil.
func (s Stack) last(sets func(*Layer) bool) *Layer {
	for _, l := range slices.Backward(s) {
		if sets(l) {
			return l
		}
	}
	return nil
}

// deciding returns the most specific of the platform's layers that sets something, and the most
// specific of all. So a tenant can add to what the platform has set, and take nothing away.
func (s Stack) deciding(sets func(*Layer) bool) Stack {
	both := Stack{s.OfPlatform().last(sets), s.last(sets)}
	return slices.DeleteFunc(slices.Compact(both), func(l *Layer) bool { return l == nil })
}

// Maintenance returns the layers whose maintenance is on. A visitor must be an exception to each.
func (s Stack) Maintenance() Stack {
	deciding := s.deciding(func(l *Layer) bool { return l.Maintenance != nil })
	return slices.DeleteFunc(deciding, func(l *Layer) bool { return !l.GetMaintenance() })
}

// PlainHTTP reports whether requests are served without TLS.
func (s Stack) PlainHTTP() bool {
	deciding := s.deciding(func(l *Layer) bool { return l.PlainHttp != nil })
	return len(deciding) > 0 && !slices.ContainsFunc(deciding, func(l *Layer) bool { return !l.GetPlainHttp() })
}

// CORS returns the layer whose CORS rules hold, or nil. They can only let more pages in, so the
// platform's hold if it has any.
func (s Stack) CORS() *Layer {
	if deciding := s.deciding(func(l *Layer) bool { return l.GetCors() != nil }); len(deciding) > 0 {
		return deciding[0]
	}
	return nil
}

// MaxBody returns the least limit on a request's body and its layer, or 0 and nil.
func (s Stack) MaxBody() (limit uint64, from *Layer) {
	for _, l := range s {
		if n, err := ParseSize(l.GetMaxBody()); err == nil && (from == nil || n < limit) {
			limit, from = n, l
		}
	}
	return limit, from
}

// MaxConcurrent returns the least cap on a tenant's requests to an origin, or 0.
func (s Stack) MaxConcurrent() (limit int32) {
	for _, l := range s {
		if n := l.GetMaxConcurrentRequests(); n > 0 && (limit == 0 || n < limit) {
			limit = n
		}
	}
	return limit
}
