// Package secrets takes the secrets out of sites and policies, and puts them back.
//
// What is stored, shown and compared has a random reference in place of each secret. So a
// configuration can be read, edited and sent back by someone who never learns its secrets.
package secrets

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/shingle-proxy/shingle/internal/site/origin"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const prefix = "sealed:"

// A Holder is a message that can have secrets.
type Holder interface {
	*shinglev1.SiteConfig | *shinglev1.Policy
}

// Values are secrets by their references.
type Values = map[string]string

// Hide puts a reference in place of each secret of m, and returns what they stand for. A secret
// that is known keeps its reference, and equal ones share one, so writing m again changes nothing.
func Hide[H Holder](m H, known Values) (hidden Values) {
	for f := range fields(m) {
		reference := cmp.Or(f.referenceIn(known), f.referenceIn(hidden), f.prefix()+strings.ToLower(rand.Text()[:16]))
		if hidden == nil {
			hidden = make(Values)
		}
		hidden[reference] = f.value
		f.set(reference)
	}
	return hidden
}

// Reveal undoes [Hide]. It returns the paths of the fields whose references are not known.
func Reveal[H Holder](m H, known Values) (unknown []string) {
	for f := range fields(m) {
		// A password's reference is of no use in a header, from which its origin would learn the secret.
		if value, ok := known[f.value]; ok && strings.HasPrefix(f.value, f.prefix()) {
			f.set(value)
		} else if IsReference(f.value) {
			unknown = append(unknown, f.path)
		}
	}
	return unknown
}

// Rewrite replaces each secret or reference of m with what to returns, given its path.
func Rewrite[H Holder](m H, to func(path, value string) string) {
	for f := range fields(m) {
		f.set(to(f.path, f.value))
	}
}

// Diverted returns the paths of the references in c to secret headers that it would send to a URL
// where no earlier configuration sent them. Whoever answers at that URL would learn the secret.
func Diverted(c *shinglev1.SiteConfig, earlier ...*shinglev1.SiteConfig) (paths []string) {
	sent := make(map[string][]origin.Endpoint) // by reference
	for _, e := range earlier {
		for _, o := range e.GetOrigins() {
			reference := o.GetSecretHeader().GetValue()
			sent[reference] = append(sent[reference], endpoints(o)...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.GetOrigins())) {
		o := c.GetOrigins()[name]
		reference := o.GetSecretHeader().GetValue()
		isNew := func(e origin.Endpoint) bool { return !slices.Contains(sent[reference], e) }
		if IsReference(reference) && sent[reference] != nil && slices.ContainsFunc(endpoints(o), isNew) {
			paths = append(paths, fmt.Sprintf("origins[%.128q].secret_header.value", name))
		}
	}
	return paths
}

func endpoints(o *shinglev1.Origin) []origin.Endpoint {
	primary, backup := origin.Tiers(o)
	return append(primary, backup...)
}

// IsReference reports whether text has the form of one.
func IsReference(text string) bool { return strings.HasPrefix(text, prefix) }

// Any reports whether m has a secret, or a reference to one.
func Any[H Holder](m H) bool {
	for range fields(m) {
		return true
	}
	return false
}

// A field holds a secret or a reference.
type field struct {
	kind, path, value string
	set               func(string)
}

func (f field) prefix() string { return prefix + f.kind + ":" }

// referenceIn returns the one that values has for f's secret, or "". Of several, it is always the same.
func (f field) referenceIn(values Values) (found string) {
	for reference, value := range values {
		if value == f.value && strings.HasPrefix(reference, f.prefix()) {
			found = max(found, reference)
		}
	}
	return found
}

// fields yields those of m that are set, in a stable order.
func fields[H Holder](m H) iter.Seq[field] {
	var all []field
	switch m := any(m).(type) {
	case *shinglev1.Policy:
		all = passwords("", m)
	case *shinglev1.SiteConfig:
		all = append(ofOrigins(m.GetOrigins()), passwords("policy.", m.GetPolicy())...)
		for i, r := range m.GetRoutes() {
			if r.GetPolicy() != nil {
				all = append(all, passwords(fmt.Sprintf("routes[%d].policy.", i), r.GetPolicy())...)
			}
		}
	}
	return slices.Values(slices.DeleteFunc(all, func(f field) bool { return f.value == "" }))
}

func passwords(path string, p *shinglev1.Policy) (all []field) {
	for _, user := range slices.Sorted(maps.Keys(p.GetPasswords())) {
		all = append(all, field{"password", fmt.Sprintf("%spasswords[%.128q]", path, user), p.GetPasswords()[user], func(v string) { p.Passwords[user] = v }})
	}
	return all
}

func ofOrigins(origins map[string]*shinglev1.Origin) (all []field) {
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		o, path := origins[name], fmt.Sprintf("origins[%.128q]", name)
		all = append(all,
			field{"header", path + ".secret_header.value", o.GetSecretHeader().GetValue(), func(v string) { o.SecretHeader.Value = v }},
			field{"key", path + ".tls.client_key_pem", o.GetTls().GetClientKeyPem(), func(v string) { o.Tls.ClientKeyPem = v }})
	}
	return all
}
