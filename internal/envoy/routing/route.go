package routing

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// Follow adds to e what a valid site does with r, whose URL has been normalised.
func Follow(e *shinglev1.Explanation, site *shinglev1.SiteConfig, rules Rules, r Request) {
	rules = rules.OfSite(site)
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		if siteconfig.Drops(name) {
			notef(e, "header %s is dropped before any route sees it", name)
		}
	}
	if len(site.GetEnvoy().GetFields()) > 0 {
		e.Uncertain = true
		notef(e, "the site has raw Envoy fields, which may change the answer")
	}
	if len(site.GetRoutes()) == 0 {
		for only := range site.GetOrigins() {
			route := &shinglev1.Route{Origin: only}
			if r := r.settleSlashes(e, route); !rules.Answer(e, r) {
				forward(e, site, route, r)
			}
		}
		return
	}
	r = r.settleSlashes(e, site.GetRoutes()...)
	for i, route := range site.GetRoutes() {
		raw, reason := route.GetEnvoy().GetFields(), r.passesOver(route)
		if raw["match"] != nil || reason == "" && len(raw) > 0 {
			e.Uncertain = true
			notef(e, "routes[%d] has raw Envoy fields, which may change the answer", i)
		}
		if reason != "" {
			e.SkippedRoutes = append(e.SkippedRoutes, &shinglev1.SkippedRoute{Index: int32(i), Reason: reason})
			continue
		}
		e.MatchedRoute = &shinglev1.MatchedRoute{Index: int32(i), Route: route}
		switch {
		case rules.with(route.GetPolicy(), policy.Route).Answer(e, r):
		case render.RefusesDots(route) && strings.Contains(r.Path, ".."):
			e.Outcome, e.Status, e.Summary = shinglev1.Explanation_BAD_PATH, http.StatusBadRequest, `400, as a capture could make the path's ".." climb`
		case route.GetRedirect() != nil:
			redirect(e, route.GetRedirect(), route.GetMatch(), r.URL)
		case route.GetRespond() != nil:
			e.Outcome, e.Status = shinglev1.Explanation_RESPONDED, cmp.Or(route.GetRespond().GetStatus(), http.StatusOK)
			e.Summary = fmt.Sprintf("%d, a fixed response", e.GetStatus())
		default:
			forward(e, site, route, r)
		}
		return
	}
	if !rules.Answer(e, r) {
		e.Outcome, e.Status, e.Summary = shinglev1.Explanation_NO_ROUTE, http.StatusNotFound, "404, as no route matches"
		NotePage(e, rules.Stack, "404")
	}
}

func notef(e *shinglev1.Explanation, format string, args ...any) {
	e.Notes = append(e.Notes, fmt.Sprintf(format, args...))
}

// FollowRedirect is [Follow] for a domain that only redirects.
func FollowRedirect(e *shinglev1.Explanation, to *shinglev1.DomainRedirect, rules Rules, r Request) {
	route := &shinglev1.Route{Redirect: &shinglev1.Redirect{Hostname: to.GetHostname(), Status: to.GetStatus()}}
	if r = r.settleSlashes(e, route); rules.Answer(e, r) {
		return
	}
	if reason := r.passesOver(route); reason != "" {
		e.Outcome, e.Status, e.Summary = shinglev1.Explanation_NO_ROUTE, http.StatusNotFound, "404, as "+reason
		return
	}
	redirect(e, route.GetRedirect(), nil, r.URL)
}

// redirect adds to e where a redirect sends a visitor of u. It takes u's port for the
// Envoy's public one.
func redirect(e *shinglev1.Explanation, to *shinglev1.Redirect, m *shinglev1.RouteMatch, u URL) {
	u = u.Secure()
	if to.GetDropQuery() {
		u.Query = ""
	}
	e.Outcome, e.Status = shinglev1.Explanation_REDIRECTED, cmp.Or(to.GetStatus(), http.StatusPermanentRedirect)
	e.Location = cmp.Or(to.GetUrl(), "https://"+cmp.Or(to.GetHostname(), u.Host.String())+u.Port+newPath(to, m, u.Path)+u.Query)
	if before, path, after := siteconfig.SplitTarget(to.GetUrl()); siteconfig.NewTemplate(path, m) != nil {
		e.Location = cmp.Or(before, "https://"+u.Host.String()+u.Port) + newPath(&shinglev1.Rewrite{Path: path}, m, u.Path) + after
	}
	e.Summary = fmt.Sprintf("%d, a redirect to %s", e.GetStatus(), e.GetLocation())
}

func newPath(to siteconfig.PathChange, m *shinglev1.RouteMatch, path string) string {
	if template := siteconfig.NewTemplate(to.GetPath(), m); template != nil {
		groups := regexp.MustCompile(template.Regex).FindStringSubmatch(path)
		return template.Expand(func(digit byte) string { return groups[digit-'0'] })
	}
	if to.GetPrefix() != "" {
		return to.GetPrefix() + strings.TrimPrefix(path, cmp.Or(m.GetPrefix(), "/"))
	}
	return cmp.Or(to.GetPath(), path)
}

func forward(e *shinglev1.Explanation, site *shinglev1.SiteConfig, route *shinglev1.Route, r Request) {
	shares := siteconfig.Shares(route)
	if route.GetOrigin() != "" {
		shares = []*shinglev1.WeightedOrigin{{Origin: route.GetOrigin(), Weight: 1}}
	}
	if route.GetSticky() != nil {
		cookie := siteconfig.Cookie(route.GetSticky())
		if i := slices.IndexFunc(shares, func(s *shinglev1.WeightedOrigin) bool { return s.GetOrigin() == r.cookie(cookie) }); i >= 0 {
			shares = shares[i : i+1]
			notef(e, "cookie %s chooses the origin", cookie)
		} else {
			notef(e, "the response sets cookie %s, which keeps the visitor with that origin", cookie)
		}
	}
	var total float64
	for _, s := range shares {
		total += float64(s.GetWeight())
	}
	var names []string
	for _, s := range shares {
		o := site.GetOrigins()[s.GetOrigin()]
		names, e.Origins = append(names, s.GetOrigin()), append(e.Origins, &shinglev1.ExplainedOrigin{
			Name: s.GetOrigin(), Urls: origin.URLs(o), BackupUrls: o.GetBackupUrls(), Share: float64(s.GetWeight()) / total,
			Host: newHost(route.GetRewrite(), o, r.URL), Path: origin.BasePath(o) + newPath(route.GetRewrite(), route.GetMatch(), r.Path) + r.Query,
		})
	}
	e.Outcome, e.Summary = shinglev1.Explanation_FORWARDED, "forwarded to origin "+strings.Join(names, " or ")
}

func newHost(rewrite *shinglev1.Rewrite, o *shinglev1.Origin, u URL) string {
	if !rewrite.GetHostFromUrl() {
		return cmp.Or(rewrite.GetHost(), u.Host.String())
	}
	if primary, backup := origin.Tiers(o); len(primary) == 1 && len(backup) == 0 {
		return primary[0].Authority()
	}
	return ""
}
