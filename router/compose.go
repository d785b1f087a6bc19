package router

import (
	"fmt"
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/site/siteconfig"
)

// A stream renders a table in its own loop if it has no more routes than this, and no more bytes of
// rules, or ranges of addresses, that have not been rendered yet. Each takes about a millisecond.
const (
	quickRoutes    = 100
	quickRuleBytes = 8 << 10
	quickRanges    = 500
)

// large reports whether some policies are too much for that.
func large(policies ...*shinglev1.Policy) bool {
	var lists [][]string
	size := 0
	for _, p := range policies {
		lists, size = append(lists, policy.Lists(p)...), size+proto.Size(p)
	}
	return size > quickRuleBytes || policy.ExceedCIDRs(quickRanges, lists...)
}

// An outline is what the hosts of a site depend on. Most edits leave it as it is.
type outline struct {
	uid      uint64
	identity string
	rules    ruleIDs
	shared   bool
	// plain is the plain_http of its own policy, if setsPlain.
	plain, setsPlain bool
}

func outlineOf(s *model.Site) outline {
	own := s.ServedVersion().GetConfig().GetPolicy()
	return outline{
		uid: s.GetMeta().GetUid(), identity: fmt.Sprintf("%s %x", s.Key(), s.GetMeta().GetUid()), rules: idsOf(s.GetRules()),
		shared: s.GetShared(), plain: own.GetPlainHttp(), setsPlain: own != nil && own.PlainHttp != nil,
	}
}

// compose gathers the addresses that a table needs, and readies it to be rendered if it has them all.
// Until then it waits, and no other table does.
func (r *Router) compose(t *table) {
	if t.site == nil && t.standIn == nil {
		return
	}
	r.markTable(t.name)
	defer r.contain(t.culprit())
	t.served, t.fallback = nil, unavailable // unless this gets to its end
	c := composer{router: r, recipe: t.recipe}
	defer func() { r.setLookups(t, c.lookups) }()
	if t.site == nil {
		t.served = c.version(nil, t.standIn)
		return
	}
	content := as[*model.Site](t.site)
	served, fallback := c.ofSite(content.ServedVersion()), unavailable
	switch {
	case content.Current().Withheld(): // the last good version is the one served, and has nothing behind it
	case t.rejected:
		fallback = c.ofSite(content.GetLastGood())
	default:
		fallback = nil
	}
	t.served, t.fallback = served, fallback
}

// A composer makes the versions of one table.
type composer struct {
	router *Router
	recipe
	lookups []*lookup
}

// ofSite returns the table with a version of its site, or nil if that waits for DNS.
func (c *composer) ofSite(stored *model.SiteVersion) *version {
	if stored == nil {
		return unavailable
	}
	site, values, config := as[*model.Site](c.site), c.site.secrets, stored.GetConfig()
	network := render.Network{Allowed: site.Ranges(), Tenant: site.GetTenant()}
	var located bool
	network.Addresses, located = c.locate(origin.Endpoints(config), network.Allowed)
	v := c.version(siteconfig.Policies(config), func(p render.Policies) *render.Site {
		p.Shared = site.GetShared()
		return p.NewSite(revealed(config, values), network)
	})
	if v == nil || !located {
		return nil
	}
	// What a tenant has set must not count against a version that other tenants share.
	if len(c.rules) == 0 || model.HasRawFields(config) {
		v.from = model.Version{Key: c.site.key, UID: site.GetMeta().GetUid(), Number: stored.GetVersion()}
	}
	v.untried, v.slow = stored.Untried(), v.slow || len(config.GetRoutes()) > quickRoutes || large(siteconfig.Policies(config)...)
	return v
}

// version returns what finish makes of the table's rules, or nil if it waits for DNS. It also
// takes the policies that finish has itself.
func (c *composer) version(own []*shinglev1.Policy, finish func(render.Policies) *render.Site) *version {
	for _, l := range stackOf(c.rules) {
		own = append(own, l.Policy)
	}
	var servers []origin.Endpoint
	for _, p := range own {
		if e, _, err := origin.ParseTarget(p.GetForwardAuth().GetUrl()); err == nil && !c.fixed {
			servers = append(servers, e)
		}
	}
	addresses, located := c.locate(servers, nil)
	if !located {
		return nil
	}
	c.router.locations++
	p, all := render.Policies{Site: c.identity, Tenant: c.tenant, Addresses: addresses}, c.rules
	return &version{
		lazy:    newLazy(c.router, c.culprit(), func() *render.Site { return finish(renderAll(p, all)) }),
		located: c.router.locations,
		slow:    slices.ContainsFunc(all, (*rules).slow),
	}
}

// locate returns the addresses of some endpoints by host, and whether DNS has answered for all.
func (c *composer) locate(endpoints []origin.Endpoint, allowed []netip.Prefix) (addresses map[string][]netip.Addr, located bool) {
	addresses, located = make(map[string][]netip.Addr), true
	for _, e := range endpoints {
		// An address that the policy has come to refuse since it was stored is left out.
		switch {
		case e.Name != "":
			l := c.router.lookup(e.Name, allowed)
			c.lookups = append(c.lookups, l)
			addresses[e.Host()], located = l.Addresses, located && l.located > 0
		case c.router.resolver.Allows(e.Addr, allowed):
			addresses[e.Host()] = []netip.Addr{e.Addr}
		}
	}
	return addresses, located
}
