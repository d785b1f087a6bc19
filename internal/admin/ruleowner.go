package admin

import (
	"cmp"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/rulesdb"
)

// A ruled record is the deployment, a tenant, a site or a domain.
type ruled interface {
	record
	GetRules() *model.RuleRefs
}

// A ruleOwner is a resource that a request for rules names.
type ruleOwner struct {
	level  policy.Level
	domain hostname.Name // if it is one
	load   func(*store.Tx) (ruled, error)
	// permit judges a change to the record, and put writes one and returns its event.
	permit func(ruled) error
	put    func(*store.Tx, ruled) (*model.Event, error)
}

// checkOwner returns the resource with a name, if the caller may reach it.
func checkOwner(c *call, field, name string) ruleOwner {
	switch {
	case name == model.DeploymentName:
		c.check.ReachDeployment()
		return ruleOwner{
			load:   func(tx *store.Tx) (ruled, error) { return rulesdb.Deployment(tx) },
			permit: func(ruled) error { return nil },
			put: func(tx *store.Tx, r ruled) (*model.Event, error) {
				return &model.Event{Action: shinglev1.Event_UPDATED, Resources: []string{name}}, rulesdb.PutDeployment(tx, r.(*model.Deployment))
			},
		}
	case strings.Contains(name, "/domains/"):
		n := c.check.DomainName(field, name)
		o := ownerOf(c, &domains, n, policy.Domain)
		o.domain = n.Host
		return o
	case strings.Contains(name, "/sites/"):
		return ownerOf(c, &sites, c.check.SiteName(field, name), policy.Site)
	}
	return ownerOf(c, &tenants, c.check.TenantName(field, name), policy.Tenant)
}

// checkListOwner is [checkOwner] for a redirect list.
func checkListOwner(c *call, field, name string) ruleOwner {
	o := checkOwner(c, field, name)
	if o.level < policy.Site {
		c.check.Invalid(field, "must be a site or a domain, as only those have redirects")
	}
	return o
}

func ownerOf[N any, R ruled, M resource](c *call, k *kind[N, R, M], name N, level policy.Level) ruleOwner {
	return ruleOwner{
		level:  level,
		load:   func(tx *store.Tx) (ruled, error) { return k.load(tx, name) },
		permit: func(r ruled) error { return k.permit(c.caller, r.(R), r.(R)) },
		put: func(tx *store.Tx, r ruled) (*model.Event, error) {
			if err := k.put(c, tx, r.(R)); err != nil {
				return nil, err
			}
			return k.event(tx, shinglev1.Event_UPDATED, r.(R))
		},
	}
}

// write makes a change to the owner's rules. It returns the owner as it then is, and the event to
// record, which is nil if nothing has changed.
func (o ruleOwner) write(c *call, tx *store.Tx, wantEtag string, change ruleChange) (ruled, *model.Event, error) {
	r, err := o.load(tx)
	if err == nil {
		err = cmp.Or(o.permit(r), matchEtag(o.level.String(), r, wantEtag))
	}
	if err != nil {
		return nil, nil, err
	}
	before := r.GetRules()
	if err := applyRules(c, tx, r, change); err != nil || r.GetRules() == before {
		return r, nil, err
	}
	e, err := o.put(tx, r)
	if err != nil {
		return nil, nil, err
	}
	e.ChangedFields = []string{slotFields[change.slot]}
	return r, e, nil
}

// applyRules makes changes to the rules of r, which it leaves to be written.
func applyRules(c *call, tx *store.Tx, r ruled, changes ...ruleChange) (err error) {
	_, tenant, refs := rulesOf(r)
	for _, change := range changes {
		if *refs, err = change.apply(c, tx, tenant, *refs); err != nil {
			return err
		}
	}
	return nil
}

// rulesOf returns a record's name in the API, the tenant that its rules count for, and its field for them.
func rulesOf(r ruled) (name, tenant string, refs **model.RuleRefs) {
	switch r := r.(type) {
	case *model.Tenant:
		return model.TenantName(r.GetId()), r.GetId(), &r.Rules
	case *model.Site:
		return model.SiteName(r.GetTenant(), r.GetId()), r.GetTenant(), &r.Rules
	case *model.Domain:
		return model.DomainName(r.GetTenant(), r.GetHostname()), r.GetTenant(), &r.Rules
	}
	return model.DeploymentName, "", &r.(*model.Deployment).Rules
}
