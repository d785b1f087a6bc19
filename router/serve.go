package router

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/policy"
)

// serve joins a domain with its tenant, its site and their rules, and with the certificate in lender, if
// that has one. It subscribes to all of them before it gives up on any, so that they are fetched side by side.
func (j *join) serve(serving, lender *domain) view {
	refs := serving.terms.Value()
	j.serving = serving
	deployment := j.need(model.DeploymentKey)
	tenantRecord, hasTenant := j.follow(refs.tenant)
	tenant := as[*model.Tenant](tenantRecord)
	if tenant.GetSuspended() {
		refs.site = reference{}
	}
	site, hasSite := j.follow(refs.site)
	chain, hasChain := j.follow(lender.terms.Value().chain)
	siteTenant, _, _ := strings.Cut(refs.site.key.ID, "/")
	all, hasRules := j.gather(
		deploymentOwner(deployment),
		owner{policy.Tenant, refs.tenant.key.ID, refs.tenant.uid, idsOf(tenant.GetRules())},
		owner{policy.Site, siteTenant, site.outline.uid, site.outline.rules},
		owner{policy.Domain, refs.tenant.key.ID, serving.uid, refs.rules},
	)
	if !deployment.known || !hasTenant || !hasSite || !hasChain || !hasRules {
		return cannotTell
	}

	v, c := view{known: true, serving: serving}, recipe{deployment: deployment, rules: all}
	stack := stackOf(all)
	plain := site.outline.over(stack).PlainHTTP()
	switch {
	case !lender.Terms().Certified:
		v.schemes = render.OnlyHTTP
	case plain:
		v.schemes = render.BothSchemes
	}
	switch {
	case tenant.GetSuspended():
		c.showing(policy.Suspended, tenant.GetSuspendedStatus(), func(p render.Policies) *render.Site { return p.Suspended(tenant.GetSuspendedStatus()) })
	case v.schemes == render.OnlyHTTP && !plain:
		c.showing(policy.Pending, 0, render.Policies.Pending)
	case serving.redirect != nil:
		c.redirecting(serving.redirect)
	default:
		c.identity, c.site = site.outline.identity, site
		if stack.MaxConcurrent() > 0 {
			c.tenant = refs.tenant.uid
		}
	}
	serving.makeLabel(tenantRecord)
	if v.schemes != render.OnlyHTTP {
		v.lender = lender
		lender.makeSecret(as[*model.Chain](chain))
	}
	v.table = j.router.tableFor(c)
	return v
}

// unclaimed returns the view of [render.PendingName].
func (j *join) unclaimed() view {
	deployment := j.need(model.DeploymentKey)
	all, hasRules := j.gather(deploymentOwner(deployment))
	if !deployment.known || !hasRules {
		return cannotTell
	}
	c := recipe{deployment: deployment, rules: all}
	c.showing(policy.Pending, 0, render.Policies.Pending)
	return view{known: true, serving: nobody, schemes: render.OnlyHTTP, table: j.router.tableFor(c)}
}

// nobody serves the names that have no domain.
var nobody = &domain{label: render.NewLabel("-", 0, "", nil)}

func deploymentOwner(rec *record) owner {
	return owner{level: policy.Deployment, ids: idsOf(as[*model.Deployment](rec).GetRules())}
}

// over returns a stack with as much of the site's own policy as an outline has.
func (o outline) over(s policy.Stack) policy.Stack {
	if !o.setsPlain {
		return s
	}
	return s.With(&policy.Layer{Policy: &shinglev1.Policy{PlainHttp: &o.plain}, Level: policy.Site, Platform: o.shared})
}

// showing makes c the recipe of a table that gives one error. It keeps only the rules that have the page for that.
func (c *recipe) showing(page string, status int32, standIn func(render.Policies) *render.Site) {
	from, _ := stackOf(c.rules).Page(page)
	c.rules = slices.DeleteFunc(c.rules, func(r *rules) bool { return from == nil || r.layer != from })
	c.identity, c.standIn, c.fixed = fmt.Sprint(page, status), standIn, true
	if from != nil {
		c.identity += from.Owner // as a table's name leaves out the rules of its site
	}
}

// redirecting makes c the recipe of the domains that redirect as one does, wherever that is to.
func (c *recipe) redirecting(r *shinglev1.DomainRedirect) {
	hsts, _ := proto.MarshalOptions{Deterministic: true}.Marshal(r.GetHsts()) // which has no text
	c.identity = fmt.Sprintf("redirect %d %t %x", r.GetStatus(), r.GetHsts() != nil, hsts)
	c.standIn = func(p render.Policies) *render.Site { return p.DomainRedirect(r) }
}
