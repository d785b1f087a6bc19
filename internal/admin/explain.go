package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/envoy/routing"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

const maxHoldingEnvoys = 100

type explainService struct {
	shinglev1.UnimplementedExplainServiceServer
}

func (explainService) ExplainUrl(ctx context.Context, req *shinglev1.ExplainUrlRequest) (*shinglev1.Explanation, error) { //nolint:revive // The name is generated.
	c := callOf(ctx)
	x := explainer{call: c, request: c.check.Visit(req), tenant: c.caller.GetTenant()}
	if req.GetTenant() != "" {
		x.tenant = c.check.TenantName("tenant", req.GetTenant())
	}
	if err := c.work.View(x.explain); err != nil {
		return nil, err
	}
	if c.caller.SeesEnvoys() {
		x.Envoys = envoysHolding(c, x.request.Host)
	}
	return x.Explanation, nil
}

func envoysHolding(c *call, name hostname.Name) *shinglev1.HoldingEnvoys {
	ctx, cancel := context.WithTimeout(c.ctx, statusWait)
	defer cancel()
	held := c.Cluster.Holding(ctx, name)
	m := &shinglev1.HoldingEnvoys{Count: int32(len(held.Envoys)), Incomplete: held.Incomplete}
	for _, id := range held.Envoys[:min(len(held.Envoys), maxHoldingEnvoys)] {
		m.Ids = append(m.Ids, envoyID(id))
	}
	return m
}

// An explainer follows one request through the records, as a router and then an Envoy would.
type explainer struct {
	*call
	*shinglev1.Explanation
	request routing.Request
	tenant  string // whose claims are of interest, or "" for anyone's
	badPath bool
}

func (x *explainer) conclude(outcome shinglev1.Explanation_Outcome, status int32, format string, args ...any) {
	x.Outcome, x.Status, x.Summary = outcome, status, fmt.Sprintf(format, args...)
}

func (x *explainer) notef(format string, args ...any) {
	x.Notes = append(x.Notes, fmt.Sprintf(format, args...))
}

func (x *explainer) explain(tx *store.Tx) error {
	sent := x.request.URL
	seen, ok := sent.Normalize()
	x.Explanation, x.badPath = &shinglev1.Explanation{Url: seen.String(), Method: x.request.Method}, !ok
	if seen.Path != sent.Path {
		x.notef("Envoy normalises the path %s to %s", sent.Path, seen.Path)
	}
	if strings.HasPrefix(seen.Path, model.ChallengePath) {
		x.notef("Shingle answers ahead of any route if this is a challenge of its own")
	}
	x.request.URL = seen

	d, certified, err := x.choose(tx)
	if err != nil || d == nil {
		return err
	}
	x.Domain, _, err = x.present.domain(tx, d)
	if err != nil || x.GetOutcome() != shinglev1.Explanation_OUTCOME_UNSPECIFIED {
		return err
	}
	s, err := loadSetup(x.caller, tx, d)
	switch {
	case err != nil:
		return err
	case seen.Plain && (s.plainHTTP() || !certified && s.tenant.GetSuspended()):
	case !certified:
		x.unserved(shinglev1.Explanation_PENDING_CERTIFICATE, "%s has no certificate yet", d.GetHostname())
		return nil
	case seen.Plain && strings.HasPrefix(seen.Path, model.ChallengePath):
		x.conclude(shinglev1.Explanation_CHALLENGE, http.StatusPermanentRedirect, "308 to HTTPS, unless it is a challenge of Shingle's own")
		return nil
	case seen.Plain:
		x.request.URL = seen.Secure()
		x.Url, x.HttpsRedirect = x.request.String(), x.request.String()
	}
	if !x.request.Plain && x.GetDomain().GetCertificate().GetExpireTime().AsTime().Before(x.Now()) {
		x.notef("the certificate has expired, so a browser ends the handshake before it sends this request")
	}
	x.serve(d, s)
	return nil
}

// unserved concludes for a name that is not live, given why it is not.
func (x *explainer) unserved(outcome shinglev1.Explanation_Outcome, format string, args ...any) {
	if x.request.Plain {
		x.conclude(outcome, http.StatusNotFound, "404 with a page that says that the site is not live yet, as "+format, args...)
	} else {
		x.conclude(outcome, 0, "the TLS handshake fails, as "+format, args...)
	}
}

// choose returns the domain that answers for the name, and whether it has a certificate to do so with. If
// none does it concludes, and returns the one that comes nearest, or nil.
func (x *explainer) choose(tx *store.Tx) (d *model.Domain, certified bool, err error) {
	host := x.request.Host
	exact, err := domaindb.Serving(tx, host)
	if err != nil {
		return nil, false, err
	}
	wildcard, err := domaindb.Wildcard(tx, host)
	if err != nil {
		return nil, false, err
	}
	choice := model.ChooseDomain(exact, wildcard)
	d = choice.Domain
	if !x.caller.SeesDomain(d) {
		d = nil
	}
	if d != exact || d == nil {
		// What waits to have the name, or had it, says more than a wildcard that does not serve.
		covered := d.Serves() && d.GetCertificate() != nil
		if claim, found, err := x.standby(tx, host, covered); err != nil || found && !covered {
			return claim, false, err
		}
	}
	switch {
	case d == nil:
		return x.nobody(tx, exact != nil && x.caller.SeesDomain(wildcard))
	case !d.Serves() && d.GetShared() && !x.request.Plain:
		x.conclude(shinglev1.Explanation_CERTIFICATE_ONLY, 0, "the TLS handshake fails or the request gets 404, as %s only lends its certificate and the name has no domain of its own", d.GetHostname())
	case !d.Serves():
		x.unserved(shinglev1.Explanation_CERTIFICATE_ONLY, "%s only lends its certificate and the name has no domain of its own", d.GetHostname())
	}
	return d, choice.Served, nil
}

// nobody concludes for a name that has no domain within the caller's sight. If it is
// shadowed, the caller's own wildcard would serve it but for another tenant's domain.
func (x *explainer) nobody(tx *store.Tx, shadowed bool) (d *model.Domain, certified bool, err error) {
	if above, ok := x.request.Host.Wildcard(); ok {
		if claim, found, err := x.standby(tx, above, false); err != nil || found {
			return claim, false, err
		}
	}
	if x.caller.Confined() {
		x.conclude(shinglev1.Explanation_NO_DOMAIN, 0, "no domain of tenant %s serves this name", x.tenant)
	} else {
		x.unserved(shinglev1.Explanation_NO_DOMAIN, "no domain has this name and no wildcard covers it")
	}
	if shadowed { // as a dry run of creating it would tell
		x.notef("the wildcard above it gives way to a name that is taken")
	}
	if x.tenant == "" {
		x.notef("a deleted domain is found only if its tenant is given")
	}
	return nil, false, nil
}

// standby looks for a pending claim on name, which it returns, or else a deleted domain,
// which it shows. It concludes on what it finds, or only notes it if the name is covered.
func (x *explainer) standby(tx *store.Tx, name hostname.Name, covered bool) (claim *model.Domain, found bool, err error) {
	tenant := x.tenant
	if tenant == "" {
		claimants, err := domaindb.Claimants(tx, name, 2)
		if len(claimants) == 0 {
			return nil, false, err
		}
		tenant = claimants[0]
		if len(claimants) > 1 {
			x.notef("several tenants claim %s; give one to see its claim", name)
		}
	}
	outcome, why := shinglev1.Explanation_PENDING_VERIFICATION, "is not verified"
	var deleted *model.DeletedDomain
	claim, err = domaindb.Get(tx, tenant, name)
	if apierr.IsNotFound(err) {
		outcome, why = shinglev1.Explanation_DELETED, "has been deleted"
		deleted, err = deleteddb.Get(tx, tenant, name)
	}
	switch {
	case apierr.IsNotFound(err), claim.Verified():
		return nil, false, nil
	case err != nil:
		return nil, false, err
	case covered:
		x.notef("tenant %s's domain %s %s, so the wildcard serves the name", tenant, name, why)
		return claim, true, nil
	case deleted != nil:
		x.Domain, err = showDeleted(deleted, false)
	}
	x.conclude(outcome, 0, "tenant %s's domain %s %s, so it is not served", tenant, name, why)
	return claim, true, err
}

// serve concludes for a request that gets as far as the host of d.
func (x *explainer) serve(d *model.Domain, s *setup) {
	switch ref, t := d.GetSite(), s.tenant; {
	case x.badPath:
		x.conclude(shinglev1.Explanation_BAD_PATH, http.StatusBadRequest, `400, as the path has a hidden ".." or a NUL`)
	case t.GetSuspended():
		status := cmp.Or(t.GetSuspendedStatus(), render.DefaultSuspendedStatus)
		x.conclude(shinglev1.Explanation_SUSPENDED, status, "%d, as tenant %s is suspended", status, t.GetId())
		routing.NotePage(x.Explanation, s.rules.Stack, policy.Suspended)
	case ref == nil:
		routing.FollowRedirect(x.Explanation, d.GetRedirect(), s.rules, x.request)
	case x.caller.Sees(ref.GetTenant()):
		x.route(s.site, s.config, s.rules)
	case !s.rules.OfSite(s.config).Answer(x.Explanation, x.request):
		x.conclude(shinglev1.Explanation_SHARED_SITE, 0, "answered by the shared site %s, whose routes this token cannot read", ref.Key().ID)
	}
}

// route takes the served version's config with its secrets.
func (x *explainer) route(s *model.Site, config *shinglev1.SiteConfig, rules routing.Rules) {
	v := s.ServedVersion()
	switch {
	case v == nil:
		x.conclude(shinglev1.Explanation_NO_GOOD_VERSION, http.StatusServiceUnavailable, "503, as Envoy rejected version %d of the site and there is no good one", s.GetVersion())
		return
	case s.Current().Withheld():
		x.notef("Envoy rejected version %d of the site, so the last good one is served", s.GetVersion())
	case v.Untried():
		x.notef("no Envoy has tried version %d of the site; if the first rejects it, the last good one is served", v.GetVersion())
	case !v.Good():
		x.notef("an Envoy has rejected version %d of the site, and it alone does not serve it", v.GetVersion())
	}
	x.SiteVersion = v.GetVersion()
	routing.Follow(x.Explanation, config, rules, x.request)
	if m := x.GetMatchedRoute(); m != nil {
		m.Route = v.GetConfig().GetRoutes()[m.GetIndex()] // which has no secrets
	}
}
