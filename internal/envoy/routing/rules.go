package routing

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/redirects"
)

// Rules are what applies to a request besides a site's own configuration.
type Rules struct {
	// Stack has the policies, with their secrets revealed.
	Stack policy.Stack
	// Redirects are the lists by whose they are, "domain" or "site".
	Redirects map[policy.Level]redirects.Index
	// Shared says that the site is the operator's.
	Shared bool
	// MayTry reports whether the caller may learn if a password passes a layer.
	MayTry func(*policy.Layer) bool
}

// with adds a policy of the site's configuration, which may be nil.
func (rules Rules) with(own *shinglev1.Policy, level policy.Level) Rules {
	rules.Stack = rules.Stack.With(&policy.Layer{Policy: own, Level: level, Platform: rules.Shared})
	return rules
}

// OfSite returns the rules with the policy that a site has for all its routes.
func (rules Rules) OfSite(site *shinglev1.SiteConfig) Rules {
	return rules.with(site.GetPolicy(), policy.Site)
}

// Answer adds to e the rules that r meets, in the order in which package render has Envoy apply
// them. It reports whether one of them answers r.
func (rules Rules) Answer(e *shinglev1.Explanation, r Request) bool {
	v := visit{rules, e, r}
	return v.preflight() || v.screen() || v.maintenance() || v.limits() || v.body() || v.passwords() || v.redirect() || v.forwardAuth()
}

// A visit is one request's way through the rules. Each of its methods reports whether it ends there.
type visit struct {
	Rules
	e *shinglev1.Explanation
	r Request
}

func (v visit) meet(format string, args ...any) {
	v.e.Rules = append(v.e.Rules, fmt.Sprintf(format, args...))
}

func (v visit) end(outcome shinglev1.Explanation_Outcome, status int32, format string, args ...any) bool {
	v.meet(format, args...)
	v.e.Outcome, v.e.Status, v.e.Summary = outcome, status, fmt.Sprintf("%d, as %s", status, fmt.Sprintf(format, args...))
	return true
}

// refuse is end for an answer that has a page.
func (v visit) refuse(outcome shinglev1.Explanation_Outcome, status int32, page, format string, args ...any) bool {
	NotePage(v.e, v.Stack, cmp.Or(page, fmt.Sprint(status)))
	return v.end(outcome, status, format, args...)
}

// NotePage says in e whose page a browser is shown for one of [policy.PageKeys], unless it is the built-in one.
func NotePage(e *shinglev1.Explanation, s policy.Stack, key string) {
	if l, found := s.Page(key); l != nil {
		notef(e, "a browser is shown the page %q of %s", found, l)
	}
}

func (v visit) preflight() bool {
	l, origin := v.Stack.CORS(), v.r.Headers["origin"]
	if l == nil || origin == "" {
		return false
	}
	verb := "does not allow"
	if slices.ContainsFunc(l.GetCors().GetAllowOrigins(), func(allowed string) bool { return matchesWhole(policy.OriginPattern(allowed), origin) }) {
		verb = "allows"
	}
	if v.r.Method == http.MethodOptions && v.r.Headers["access-control-request-method"] != "" {
		return v.end(shinglev1.Explanation_PREFLIGHT, http.StatusOK, "this is a preflight request, and %s %s its origin", l, verb)
	}
	v.meet("%s %s the request's origin to read the response", l, verb)
	return false
}

func (v visit) screen() bool {
	for _, l := range v.Stack {
		if !l.Admits(v.r.Client, v.r.Country) {
			return v.refuse(shinglev1.Explanation_DENIED, http.StatusForbidden, "", "%s refuses the visitor's address or country", l)
		}
		if l.Screens() {
			v.meet("%s lets the visitor's address and country in", l)
		}
	}
	return false
}

func (v visit) maintenance() bool {
	for _, l := range v.Stack.Maintenance() {
		if !policy.Addresses(l.GetMaintenanceExcept()).Contains(v.r.Client) {
			return v.refuse(shinglev1.Explanation_MAINTENANCE, http.StatusServiceUnavailable, policy.Maintenance, "%s has maintenance on", l)
		}
		v.meet("%s has maintenance on, and lets the visitor's address through", l)
	}
	return false
}

func (v visit) limits() bool {
	for _, limit := range v.Stack.Limits() {
		rate, beyond := limit.Layer.GetRateLimit(), "gets 429"
		if rate.GetCountOnly() {
			beyond = "is only marked"
		}
		v.meet("%s counts it against %s: %s, beyond which a request %s", limit.Layer, limit.Scope, limit.Scope.In(rate), beyond)
	}
	if n := v.Stack.MaxConcurrent(); n > 0 {
		v.meet("the tenant may have %d requests under way to each origin, beyond which a request gets 503", n)
	}
	return false
}

func (v visit) body() bool {
	limit, l := v.Stack.MaxBody()
	if l == nil {
		return false
	}
	if size, _ := strconv.ParseUint(v.r.Headers["content-length"], 10, 64); size > limit {
		return v.refuse(shinglev1.Explanation_BODY_TOO_LARGE, http.StatusRequestEntityTooLarge, "", "%s limits a body to %s", l, l.GetMaxBody())
	}
	v.meet("%s limits a body to %s", l, l.GetMaxBody())
	return false
}

func (v visit) passwords() bool {
	encoded, given := strings.CutPrefix(v.r.Headers["authorization"], "Basic ")
	decoded, _ := base64.StdEncoding.DecodeString(encoded)
	user, password, _ := strings.Cut(string(decoded), ":")
	for _, l := range v.Stack {
		switch {
		case len(l.GetPasswords()) == 0:
		case given && !v.MayTry(l):
			v.e.Uncertain = true
			v.meet("%s answers 401 unless the password is right, which this token may not try", l)
		case !given || l.GetPasswords()[user] != policy.Digest(password):
			return v.refuse(shinglev1.Explanation_PASSWORD_REQUIRED, http.StatusUnauthorized, "", "%s asks for a password that the request does not have", l)
		default:
			v.meet("%s accepts the password", l)
		}
	}
	return false
}

func (v visit) redirect() bool {
	for _, level := range []policy.Level{policy.Domain, policy.Site} {
		entry, location := v.Redirects[level].Lookup(v.r.Host.String(), v.r.Path, strings.TrimPrefix(v.r.Query, "?"))
		if entry != nil && location != "https://"+v.r.Host.String()+v.r.Path+v.r.Query {
			v.e.Location = location
			return v.end(shinglev1.Explanation_REDIRECTED, redirects.Status(entry), "the %s's list redirects %s to %s", level, entry.GetFrom(), location)
		}
	}
	return false
}

func (v visit) forwardAuth() bool {
	for _, l := range v.Stack {
		if l.GetForwardAuth() != nil {
			v.e.Uncertain = true
			v.meet("%s has a server of forward authentication decide whether it goes on", l)
		}
	}
	return false
}
