package routing

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// These stand for values that Envoy fills in.
const (
	someRequestID = "00000000-0000-4000-8000-000000000000"
	someVisitor   = "192.0.2.1"
)

// passesOver says why r does not take a route, or "" if it does.
func (r Request) passesOver(route *shinglev1.Route) string {
	if render.SparesChallenges(route) && strings.HasPrefix(r.Path, model.ChallengePath) {
		return "a challenge is not redirected to another host"
	}
	return r.mismatch(route.GetMatch())
}

// mismatch says which of a match's conditions r is the first to fail, or "" if none.
func (r Request) mismatch(m *shinglev1.RouteMatch) string {
	switch {
	case m.GetExact() != "" && r.Path != m.GetExact():
		return fmt.Sprintf("the path is not %q", m.GetExact())
	case m.GetRegex() != "" && !matchesWhole(m.GetRegex(), r.Path):
		return fmt.Sprintf("the path does not match %#q", m.GetRegex())
	case !strings.HasPrefix(r.Path, m.GetPrefix()):
		return fmt.Sprintf("the path does not start with %q", m.GetPrefix())
	case len(m.GetMethods()) > 0 && !slices.Contains(m.GetMethods(), r.Method):
		return "the method is not " + strings.Join(m.GetMethods(), " or ")
	}
	for _, v := range m.GetHeaders() {
		value, present := r.header(v.GetName())
		if fault := failure(v, value, present, v.GetName() == "host"); fault != "" {
			return "header " + v.GetName() + " " + fault
		}
	}
	for _, v := range m.GetQuery() {
		value, present := r.parameter(v.GetName())
		if fault := failure(v, value, present, false); fault != "" {
			return "query parameter " + v.GetName() + " " + fault
		}
	}
	return ""
}

// failure completes a sentence about a value that fails a condition, and is "" if it passes.
func failure(v *shinglev1.ValueMatch, value string, present, ignoreCase bool) string {
	fold, flags := func(text string) string { return text }, ""
	if ignoreCase {
		fold, flags = strings.ToLower, "(?i)"
	}
	var holds bool
	var does, doesNot, operand string
	switch test := v.GetTest().(type) {
	case *shinglev1.ValueMatch_Exact:
		holds, does, doesNot, operand = fold(value) == fold(test.Exact), "is", "is not", fmt.Sprintf("%q", test.Exact)
	case *shinglev1.ValueMatch_Prefix:
		holds, does, doesNot, operand = strings.HasPrefix(fold(value), fold(test.Prefix)), "starts with", "does not start with", fmt.Sprintf("%q", test.Prefix)
	case *shinglev1.ValueMatch_Regex:
		holds, does, doesNot, operand = matchesWhole(flags+test.Regex, value), "matches", "does not match", fmt.Sprintf("%#q", test.Regex)
	case *shinglev1.ValueMatch_Present:
		switch present {
		case test.Present:
			return ""
		case true:
			return "is present"
		}
	}
	switch {
	case !present && !v.GetNegate():
		return "is missing"
	case holds && v.GetNegate():
		return does + " " + operand
	case !holds && !v.GetNegate():
		return doesNot + " " + operand
	}
	return ""
}

// matchesWhole reads text as bytes, as Envoy has RE2 do.
func matchesWhole(expression, text string) bool {
	re, err := regexp.Compile(expression)
	if err != nil {
		return false // no stored site has such an expression
	}
	var latin1 strings.Builder
	for _, c := range []byte(text) {
		latin1.WriteRune(rune(c))
	}
	re.Longest() // anchors cannot be put around an expression that ends within \Q
	return slices.Equal(re.FindStringIndex(latin1.String()), []int{0, latin1.Len()})
}

// header returns one as routes see it.
func (r Request) header(name string) (value string, present bool) {
	switch name {
	case "host":
		return r.Host.String(), true
	case "x-forwarded-proto":
		if r.Plain {
			return "http", true
		}
		return "https", true
	case "x-forwarded-for":
		if r.Client.IsValid() {
			return r.Client.String(), true
		}
		return cmp.Or(r.Headers[name], someVisitor), true
	case "x-request-id":
		return someRequestID, true
	}
	value, present = r.Headers[name]
	if !present || siteconfig.Drops(name) {
		return "", false
	}
	return value, true
}

// parameter returns the first value of a query parameter, as it is spelled.
func (r Request) parameter(name string) (value string, present bool) {
	for pair := range strings.SplitSeq(strings.TrimPrefix(r.Query, "?"), "&") {
		if key, value, _ := strings.Cut(pair, "="); key == name {
			return value, true
		}
	}
	return "", false
}

// cookie returns the first value of a cookie, or "".
func (r Request) cookie(name string) string {
	for pair := range strings.SplitSeq(r.Headers["cookie"], ";") {
		if key, value, ok := strings.Cut(strings.TrimLeft(pair, " "), "="); ok && key == name {
			if len(value) >= 2 && value[0] == '"' && value[len(value)-1] == '"' {
				return value[1 : len(value)-1]
			}
			return value
		}
	}
	return ""
}
