package admin

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/rulesdb"
)

// A declaration is one that has been checked in both its meanings, as only the store can tell which holds.
type declaration struct {
	owner       ruleOwner
	fingerprint string
	// whole is for the manager's own resource, and partial for any other.
	whole, partial declaredForm
}

type declaredForm struct {
	*entry
	redirects []ruleChange // one or none
}

func checkDeclaration(c *call, m *shinglev1.Declaration, parser *certs.Parser) (*declaration, error) {
	e, name := entryOf(m)
	whole := widen(c.caller, proto.CloneOf(e))
	d := &declaration{fingerprint: m.GetFingerprint()}
	if m.GetDomain().GetCertificateUpload() != nil {
		c.check.Invalid("domain.certificate_upload", "cannot be declared, as it is never read back; upload it by itself")
		return nil, c.check.Refusal()
	}
	d.partial.entry, d.whole.entry = checkEntry(c.fork(), e, parser, importTerms{}), checkEntry(c.fork(), whole, parser, importTerms{})
	if err := cmp.Or(d.partial.refusal, d.whole.refusal); err != nil {
		return nil, err
	}
	if m.GetRedirects() == nil {
		d.owner, d.whole.redirects = checkOwner(c, "resource", name), []ruleChange{{slot: model.RedirectList}}
		return d, c.check.Refusal()
	}
	d.owner = checkListOwner(c, "redirects", name)
	list := checkRedirects(c, "redirects", d.owner.domain, m.GetRedirects())
	if size := proto.Size(list.rules) + proto.Size(m.GetPlatformPolicy()) + proto.Size(m.GetTenantPolicy()); size > rulesdb.MaxBytes {
		c.check.Invalid("redirects", "come to %d bytes with the policies, and one declaration holds %d; shorten one of them", size, rulesdb.MaxBytes)
	}
	d.whole.redirects, d.partial.redirects = []ruleChange{list}, []ruleChange{list}
	return d, c.check.Refusal()
}

// entryOf returns m but for its redirects, and the name of its resource.
func entryOf(m *shinglev1.Declaration) (e *shinglev1.Entry, name string) {
	e = &shinglev1.Entry{UpdateFields: m.GetUpdateFields(), PlatformPolicy: m.GetPlatformPolicy(), TenantPolicy: m.GetTenantPolicy()}
	switch {
	case m.GetTenant() != nil:
		e.Resource, name = &shinglev1.Entry_Tenant{Tenant: m.GetTenant()}, m.GetTenant().GetName()
	case m.GetSite() != nil:
		e.Resource, name = &shinglev1.Entry_Site{Site: m.GetSite()}, m.GetSite().GetName()
	case m.GetDomain() != nil:
		e.Resource, name = &shinglev1.Entry_Domain{Domain: m.GetDomain()}, m.GetDomain().GetName()
	case m.GetDeploymentPolicy() != nil:
		e.Resource, name = &shinglev1.Entry_DeploymentPolicy{DeploymentPolicy: m.GetDeploymentPolicy()}, model.DeploymentName
	}
	return e, name
}

// widen has e clear what it leaves out. It spares what the caller may not change, and what other
// systems set in the course of a day: a file that is silent must not resume a tenant, or
// withdraw the proof of a live domain.
func widen(caller auth.Caller, e *shinglev1.Entry) *shinglev1.Entry {
	var (
		resource                     proto.Message
		anyone, platforms, operators []string
	)
	switch {
	case e.GetTenant() != nil:
		resource, anyone, platforms = e.GetTenant(), []string{"display_name"}, []string{"metadata", "quota", "usage_alert"}
	case e.GetSite() != nil:
		resource, anyone, operators = e.GetSite(), []string{"config"}, []string{"shared", "allowed_origin_ranges"}
	case e.GetDomain() != nil:
		resource, anyone, platforms, operators = e.GetDomain(), []string{"site", "redirect", "certificate_only"}, []string{"metadata"}, []string{"shared"}
	default:
		return e
	}
	if len(e.GetUpdateFields()) == 0 {
		for field := range resource.ProtoReflect().Range {
			e.UpdateFields = append(e.UpdateFields, field.TextName())
		}
	}
	if caller.Confined() {
		e.TenantPolicy, platforms = cmp.Or(e.GetTenantPolicy(), new(shinglev1.Policy)), nil
	} else {
		e.PlatformPolicy = cmp.Or(e.GetPlatformPolicy(), new(shinglev1.Policy))
	}
	if !caller.IsOperator() {
		operators = nil
	}
	e.UpdateFields = slices.Concat(e.GetUpdateFields(), anyone, platforms, operators)
	return e
}

// ownFields returns the declaration of r without its rules.
func ownFields(r ruled) *shinglev1.Declaration {
	m := new(shinglev1.Declaration)
	switch r := r.(type) {
	case *model.Tenant:
		m.Resource = &shinglev1.Declaration_Tenant{Tenant: writableTenant(r)}
	case *model.Site:
		m.Resource = &shinglev1.Declaration_Site{Site: writableSite(r)}
	case *model.Domain:
		m.Resource = &shinglev1.Declaration_Domain{Domain: writableDomain(r)}
	}
	return m
}

// declarationOf returns all that can be declared of r, or nil if that is nil.
func declarationOf(tx *store.Tx, r ruled) (*shinglev1.Declaration, error) {
	if r == nil {
		return nil, nil
	}
	m := ownFields(r)
	policies, err := showPolicies(tx, r)
	_, tenant, _ := rulesOf(r)
	if tenant == "" {
		m.Resource = &shinglev1.Declaration_DeploymentPolicy{DeploymentPolicy: policies.GetPlatformPolicy()}
		return m, err
	}
	m.PlatformPolicy, m.TenantPolicy = policies.GetPlatformPolicy(), policies.GetTenantPolicy()
	if err == nil && r.GetRules().GetRedirects() != nil {
		m.Redirects, err = storedRedirects(tx, tenant, r.GetRules())
	}
	return m, err
}
