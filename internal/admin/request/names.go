package request

import (
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// AnyTenant stands for the caller's own tenant, or if it has none, for whichever.
const AnyTenant = "-"

// A SiteName is one that has been checked.
type SiteName struct{ Tenant, ID string }

// A DomainName is one that has been checked.
type DomainName struct {
	Tenant string // or AnyTenant
	Host   hostname.Name
	Field  string // where the request gave it
	// ServingOnly keeps [AnyTenant] from meaning the tenant of a lone pending claim.
	ServingOnly bool
}

// Split returns what name has in place of the upper-case parts of pattern. Those
// are empty if it has another shape.
func (c *Checker) Split(field, name, pattern string) (first, second string, ok bool) {
	var ids [2]string
	got, want := strings.SplitN(name, "/", 5), strings.Split(pattern, "/")
	ok = len(got) == len(want)
	for i := 0; ok && i < len(want); i += 2 {
		ids[i/2], ok = got[i+1], got[i] == want[i]
	}
	if !ok {
		c.Invalid(field, "must have the form %q", pattern)
		return "", "", false
	}
	return ids[0], ids[1], true
}

// ID checks the id of a tenant or a site, as noun says.
func (c *Checker) ID(field, noun, id string) (ok bool) {
	if ok = model.ValidID(id); !ok {
		c.Invalid(field, "a %s's id must have from 1 to 63 lower-case letters, digits and inner hyphens", noun)
	}
	return ok
}

// resolve returns the tenant that id means to the caller.
func (c *Checker) resolve(id string) string {
	if id == AnyTenant && c.caller.Confined() {
		return c.caller.GetTenant()
	}
	return id
}

// TenantID checks a tenant's id, and that the caller may reach that tenant.
func (c *Checker) TenantID(field, id string) string {
	id = c.resolve(id)
	if id == AnyTenant {
		c.Invalid(field, `must name one tenant; "-" is reserved`)
		return ""
	}
	if c.ID(field, "tenant", id) {
		c.reach(id)
	}
	return id
}

// tenantScope is [Checker.TenantID] where the result may be [AnyTenant].
func (c *Checker) tenantScope(field, id string) string {
	if c.resolve(id) == AnyTenant {
		return AnyTenant
	}
	return c.TenantID(field, id)
}

// TenantName reads "tenants/TENANT", which must be within reach, and returns the id.
func (c *Checker) TenantName(field, name string) string {
	id, _, ok := c.Split(field, name, "tenants/TENANT")
	if !ok {
		return ""
	}
	return c.TenantID(field, id)
}

// ListParent returns the tenant to list, or as the store has it, "" for all.
func (c *Checker) ListParent(name string) string {
	if id, _, ok := c.Split("parent", name, "tenants/TENANT"); ok {
		id = c.tenantScope("parent", id)
		if id != AnyTenant {
			return id
		}
	}
	return ""
}

// SiteName reads the name of a site that must be within reach.
func (c *Checker) SiteName(field, name string) SiteName {
	n, ok := c.SiteReference(field, name)
	if ok {
		c.reach(n.Tenant)
	}
	return n
}

// SiteReference reads the name of a site that is to be used and not read, and so
// may be any tenant's.
func (c *Checker) SiteReference(field, name string) (n SiteName, ok bool) {
	tenant, id, ok := c.Split(field, name, "tenants/TENANT/sites/SITE")
	n = SiteName{c.resolve(tenant), id}
	return n, ok && c.ID(field, "tenant", n.Tenant) && c.ID(field, "site", n.ID)
}

// VersionName reads "tenants/TENANT/sites/SITE/versions/NUMBER".
func (c *Checker) VersionName(field, name string) (SiteName, int64) {
	parts := strings.SplitN(name, "/", 6)
	n, err := strconv.ParseUint(parts[len(parts)-1], 10, 63)
	if len(parts) != 6 || parts[4] != "versions" || err != nil {
		c.Invalid(field, `must have the form "tenants/TENANT/sites/SITE/versions/NUMBER"`)
		return SiteName{}, 0
	}
	return c.SiteName(field, strings.Join(parts[:4], "/")), int64(n)
}

// DomainName reads the name of a domain that must be within reach.
func (c *Checker) DomainName(field, name string) DomainName {
	tenant, host, ok := c.Split(field, name, "tenants/TENANT/domains/HOSTNAME")
	if !ok {
		return DomainName{}
	}
	return c.DomainOf(c.tenantScope(field, tenant), field, host)
}

// DomainOf names a domain of a tenant that has been checked already.
func (c *Checker) DomainOf(tenant, field, text string) DomainName {
	host, err := hostname.Parse(text)
	if err != nil {
		c.Invalid(field, "%v", err)
	}
	return DomainName{Tenant: tenant, Host: host, Field: field}
}

// WebhookName reads the name of a webhook that must be within reach. Its owner may be [AnyTenant].
func (c *Checker) WebhookName(field, name string) (owner, id string) {
	owner, id, ok := c.Split(field, name, "tenants/TENANT/webhooks/WEBHOOK")
	if ok {
		owner = c.tenantScope(field, owner)
		c.ID(field, "webhook", id)
	}
	return owner, id
}

// TokenName returns the id of the token that name means.
func (c *Checker) TokenName(field, name string) string {
	id, _, ok := c.Split(field, name, "tokens/TOKEN")
	if id == "self" {
		return c.caller.GetId()
	}
	if ok && !auth.TokenIDPattern.MatchString(id) {
		c.Invalid(field, `a token's id is 32 hexadecimal digits, or "self"`)
	}
	return id
}
