package admin

import (
	"fmt"
	"runtime/debug"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
)

// entryMask is the field of an entry that holds its mask.
const entryMask = "update_fields"

// An entry is one of an import's, checked as far as it can be without the store.
type entry struct {
	refusal error
	// These are set unless it is refused.
	tenant string       // empty for the deployment's policy
	draft  model.Record // tells the store what to preload; nil if the entry has only rules
	apply  func(*store.Tx) (outcome, error)
}

// importTerms are what all the entries of a request share.
type importTerms struct {
	keepCertificates bool
	owners           labelOwners
}

// An outcome is what an entry that did not fail has led to.
type outcome struct {
	kind          shinglev1.EntryResult_Outcome
	record        record
	events        []*model.Event // of what was written
	warning       string
	tenantCreated bool
}

func checkEntry(c *call, m *shinglev1.Entry, parser *certs.Parser, terms importTerms) (e *entry) {
	defer func() { // the interceptor guards only the call's own goroutine
		if p := recover(); p != nil {
			e = &entry{refusal: fmt.Errorf("panic: %s\n%s", textutil.Scrub(fmt.Sprint(p)), debug.Stack())}
		}
	}()
	if m.GetDomain().GetCertificateUpload() == nil && m.GetAcmeDirectory()+m.GetAcmeAccount() != "" {
		c.check.Invalid("acme_directory", "is only for a domain with a certificate_upload")
	}
	if m.GetTenant() == nil && m.GetDnsLabel()+m.GetDelegationUid() != "" {
		c.check.Invalid("dns_label", "is only for a tenant, as is delegation_uid")
	}
	if _, known := shinglev1.Domain_Proof_name[int32(m.GetProof())]; !known {
		c.check.Invalid("proof", "is of a kind that this server does not know")
	} else if m.GetProof() != unproved && !m.GetDomain().GetVouched() {
		c.check.Invalid("proof", "is only for a domain that is vouched for")
	}
	switch {
	case m.GetTenant() != nil:
		return tenantEntry(c, m, terms.owners)
	case m.GetSite() != nil:
		return siteEntry(c, m)
	case m.GetDomain() != nil:
		return domainEntry(c, m, parser, terms.keepCertificates)
	case m.GetRedirects() != nil, m.GetDeploymentPolicy() != nil:
		return rulesEntry(c, m)
	}
	c.check.Invalid("resource", "is required; give a tenant, a site, a domain, redirects or a deployment_policy")
	return &entry{refusal: c.check.Refusal()}
}

func tenantEntry(c *call, m *shinglev1.Entry, owners labelOwners) *entry {
	want, label, policies := m.GetTenant(), checkRelabeling(c, m), entryPolicies(c, m, policy.Tenant)
	id, masked := c.check.TenantName("tenant.name", want.GetName()), c.check.MaskAt(entryMask, m.GetUpdateFields(), want.ProtoReflect())
	if err := c.check.Refusal(); err != nil {
		return &entry{refusal: err}
	}
	plan := tenants.planImport(c, id, want, policies, func(t *model.Tenant) *shinglev1.Tenant { return fieldmask.Merge(writableTenant(t), want, masked) })
	return &entry{tenant: id, draft: plan.blank, apply: func(tx *store.Tx) (outcome, error) {
		return plan.apply(tx, func(_, next *model.Tenant) error { return label.apply(tx, next, owners) })
	}}
}

func siteEntry(c *call, m *shinglev1.Entry) *entry {
	want, paths, policies := m.GetSite(), m.GetUpdateFields(), entryPolicies(c, m, policy.Site)
	name, masked := c.check.SiteName("site.name", want.GetName()), c.check.MaskAt(entryMask, paths, want.ProtoReflect())
	if err := c.check.Refusal(); err != nil {
		return &entry{refusal: err}
	}
	plan := sites.planImport(c, name, want, policies, func(s *model.Site) *shinglev1.Site { return fieldmask.Merge(writableSite(s), want, masked) })
	draft := &model.Site{Tenant: name.Tenant, Id: name.ID}
	if plan.createErr == nil { // and so of a bounded size
		draft.Config = want.GetConfig()
	}
	return &entry{tenant: name.Tenant, draft: draft, apply: func(tx *store.Tx) (outcome, error) { return plan.apply(tx, nil) }}
}

// An importPlan says how to make a record match an entry, whether or not it exists.
type importPlan[N any, R ruled, M resource] struct {
	*kind[N, R, M]
	call *call
	name N
	// Most records of an import are new, so that case is checked before it is their turn.
	blank     R
	create    edit[R]
	createErr error
	policies  []ruleChange
	// revised returns the resource as it is to be, given the record that exists.
	revised func(R) M
}

func (k *kind[N, R, M]) planImport(c *call, name N, want M, policies []ruleChange, revised func(R) M) *importPlan[N, R, M] {
	p, fresh := &importPlan[N, R, M]{kind: k, call: c, name: name, policies: policies, revised: revised}, c.fork()
	p.blank = k.blank(fresh, name, new(model.Meta))
	p.create = k.check(fresh, name, k.noun, p.blank, want, nil)
	p.createErr = fresh.check.Refusal()
	return p
}

// apply writes the record unless it is so already. finish, if not nil, has the last word
// on next, which started as a copy of base.
func (p *importPlan[N, R, M]) apply(tx *store.Tx, finish func(base, next R) error) (outcome, error) {
	base, err := p.load(tx, p.name)
	change, kind := p.create, shinglev1.EntryResult_CREATED
	if apierr.IsNotFound(err) {
		base, err = p.blank, p.createErr
	} else if err == nil {
		c := p.call.fork()
		change, kind = p.check(c, p.name, p.noun, base, p.revised(base), nil), shinglev1.EntryResult_UPDATED
		err = c.check.Refusal()
	}
	if err != nil {
		return outcome{}, err
	}
	_, next, changed, err := p.propose(p.call, tx, base, func(tx *store.Tx, next R) error {
		if err := applyRules(p.call, tx, next, p.policies...); err != nil {
			return err
		}
		if err := change(tx, next); err != nil || finish == nil {
			return err
		}
		return finish(base, next)
	})
	if err != nil || !changed {
		return outcome{kind: shinglev1.EntryResult_UNCHANGED, record: base}, err
	}
	if err := p.put(p.call, tx, next); err != nil {
		return outcome{}, err
	}
	e, err := p.event(tx, shinglev1.Event_IMPORTED, next)
	return outcome{kind: kind, record: next, events: []*model.Event{e}}, err
}
