package admin

import (
	"strconv"
	"strings"

	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// anyTenant stands for the caller's own tenant, or if it has none, for whichever.
const anyTenant = "-"

type siteName struct{ tenant, id string }

type domainName struct {
	tenant string // or anyTenant
	host   hostname.Name
	field  string // where the request gave it
	// servingOnly keeps anyTenant from meaning the tenant of a lone pending claim.
	servingOnly bool
}

func formatTenant(id string) string         { return "tenants/" + id }
func formatSite(tenant, id string) string   { return formatTenant(tenant) + "/sites/" + id }
func formatDomain(tenant, id string) string { return formatTenant(tenant) + "/domains/" + id }

// nameField lets a filter give the tenant or site at path by its full name, or by
// the short one that people type: "acme", or "acme/web".
func nameField(path string) filter.Field {
	return filter.Field{Path: path, Form: func(text, name string) string {
		short := strings.Replace(strings.TrimPrefix(name, "tenants/"), "/sites/", "/", 1)
		// Trying both forms would have "t*" match every name.
		full := strings.HasPrefix(text, "tenants/") || strings.HasPrefix(text, "*/") || strings.Contains(text, "/sites/")
		if full && text != short { // a tenant may be called "tenants"
			return name
		}
		return short
	}}
}

// split returns what name has in place of the upper-case parts of pattern. Those
// are empty if it has another shape.
func (c *call) split(field, name, pattern string) (first, second string, ok bool) {
	var ids [2]string
	got, want := strings.SplitN(name, "/", 5), strings.Split(pattern, "/")
	ok = len(got) == len(want)
	for i := 0; ok && i < len(want); i += 2 {
		ids[i/2], ok = got[i+1], got[i] == want[i]
	}
	if !ok {
		c.invalid(field, "must have the form %q", pattern)
		return "", "", false
	}
	return ids[0], ids[1], true
}

func (c *call) checkID(field, noun, id string) (ok bool) {
	if ok = model.ValidID(id); !ok {
		c.invalid(field, "a %s's id must have from 1 to 63 lower-case letters, digits and inner hyphens", noun)
	}
	return ok
}

// resolve returns the tenant that id means to the caller.
func (c *call) resolve(id string) string {
	if id == anyTenant && c.confined() {
		return c.caller.GetTenant()
	}
	return id
}

// tenantID checks a tenant's id, and that the caller may reach that tenant.
func (c *call) tenantID(field, id string) string {
	if id = c.resolve(id); id == anyTenant {
		c.invalid(field, `must name one tenant; "-" is reserved`)
		return ""
	}
	if c.checkID(field, "tenant", id) {
		c.reach(id)
	}
	return id
}

// tenantScope is tenantID where the result may be anyTenant.
func (c *call) tenantScope(field, id string) string {
	if c.resolve(id) == anyTenant {
		return anyTenant
	}
	return c.tenantID(field, id)
}

func (c *call) tenantName(field, name string) string {
	id, _, ok := c.split(field, name, "tenants/TENANT")
	if !ok {
		return ""
	}
	return c.tenantID(field, id)
}

// listParent returns the tenant to list, or as the store has it, "" for all.
func (c *call) listParent(name string) string {
	if id, _, ok := c.split("parent", name, "tenants/TENANT"); ok {
		if id = c.tenantScope("parent", id); id != anyTenant {
			return id
		}
	}
	return ""
}

func (c *call) siteName(field, name string) siteName {
	n, ok := c.siteReference(field, name)
	if ok {
		c.reach(n.tenant)
	}
	return n
}

// siteReference reads the name of a site that is to be used and not read, and so
// may be any tenant's.
func (c *call) siteReference(field, name string) (n siteName, ok bool) {
	tenant, id, ok := c.split(field, name, "tenants/TENANT/sites/SITE")
	n = siteName{c.resolve(tenant), id}
	return n, ok && c.checkID(field, "tenant", n.tenant) && c.checkID(field, "site", n.id)
}

// versionName reads "tenants/TENANT/sites/SITE/versions/NUMBER".
func (c *call) versionName(field, name string) (siteName, int64) {
	parts := strings.SplitN(name, "/", 6)
	n, err := strconv.ParseUint(parts[len(parts)-1], 10, 63)
	if len(parts) != 6 || parts[4] != "versions" || err != nil {
		c.invalid(field, `must have the form "tenants/TENANT/sites/SITE/versions/NUMBER"`)
		return siteName{}, 0
	}
	return c.siteName(field, strings.Join(parts[:4], "/")), int64(n)
}

func (c *call) domainName(field, name string) domainName {
	tenant, host, ok := c.split(field, name, "tenants/TENANT/domains/HOSTNAME")
	if !ok {
		return domainName{}
	}
	return c.domainOf(c.tenantScope(field, tenant), field, host)
}

// domainOf names a domain of a tenant that has been checked already.
func (c *call) domainOf(tenant, field, text string) domainName {
	host, err := hostname.Parse(text)
	if err != nil {
		c.invalid(field, "%v", err)
	}
	return domainName{tenant: tenant, host: host, field: field}
}

// tokenName returns the id of the token that name means.
func (c *call) tokenName(field, name string) string {
	id, _, ok := c.split(field, name, "tokens/TOKEN")
	if id == "self" {
		return c.caller.GetId()
	}
	if ok && !tokenID.MatchString(id) {
		c.invalid(field, `a token's id is 32 hexadecimal digits, or "self"`)
	}
	return id
}
