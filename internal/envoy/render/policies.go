package render

import (
	"net/netip"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/policy"
)

// Policies are all that applies to a route table besides a site's own configuration. The zero
// Policies have nothing.
type Policies struct {
	// Rules are widest first, and the platform's come ahead of the tenant's on one level.
	Rules []*Rules
	// Redirects are in the order in which they are looked up.
	Redirects []*Redirects
	// Site tells the site from all others, and Shared says that it is the operator's.
	Site   string
	Shared bool
	// Tenant is the uid of the one tenant that the table serves. It is set if any rules cap its requests.
	Tenant uint64
	// Addresses are those of the servers of forward authentication, as in a [Network].
	Addresses map[string][]netip.Addr
}

// Rules are one policy, with the parts of it that are rendered once for all its route tables.
type Rules struct {
	layer               *policy.Layer
	screen, maintenance step
	pages               map[string]Cluster // by key
}

// NewRules renders a policy, whose secrets have been revealed.
func NewRules(l *policy.Layer) *Rules {
	r := &Rules{layer: l, pages: make(map[string]Cluster)}
	if l.Screens() {
		r.screen = screen(l)
	}
	if l.GetMaintenance() {
		r.maintenance = maintenance(l)
	}
	for key, html := range l.GetPages() {
		r.pages[key] = pageAnnex(html)
	}
	return r
}

// ruleSet is the rules of one route, or of all a site's routes that have none of their own.
type ruleSet struct {
	stack policy.Stack
	rules []*Rules
}

func (p Policies) ruleSet() (s ruleSet) {
	for _, r := range p.Rules {
		s = s.with(r)
	}
	return s
}

func (s ruleSet) with(r *Rules) ruleSet {
	return ruleSet{s.stack.With(r.layer), append(slices.Clip(s.rules), r)}
}

// withOwn adds a policy of a site's configuration, which may be nil.
func (s ruleSet) withOwn(own *shinglev1.Policy, level policy.Level, owner string, shared bool) ruleSet {
	if own == nil {
		return s
	}
	return s.with(NewRules(&policy.Layer{Policy: own, Level: level, Owner: owner, Platform: shared}))
}

func (s ruleSet) of(l *policy.Layer) *Rules {
	return s.rules[slices.IndexFunc(s.rules, func(r *Rules) bool { return r.layer == l })]
}
