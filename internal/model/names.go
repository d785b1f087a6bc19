package model

// TenantName returns a tenant's name in the API, such as "tenants/acme".
func TenantName(id string) string { return "tenants/" + id }

// SiteName returns a site's name in the API, such as "tenants/acme/sites/web".
func SiteName(tenant, id string) string { return TenantName(tenant) + "/sites/" + id }

// DomainName returns a domain's name in the API, such as "tenants/acme/domains/shop.example.com".
func DomainName(tenant, hostname string) string { return TenantName(tenant) + "/domains/" + hostname }
