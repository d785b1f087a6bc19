package cli

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// anyTenant leaves it to the API to find the tenant, or lists across all of them.
const anyTenant = "tenants/-"

// Each kind of name, as people type it or in full. What an id may hold is for
// the API to say.
var (
	tenantPattern     = regexp.MustCompile(`^(?:tenants/)?([^/]+)$`)
	tokenPattern      = regexp.MustCompile(`^(?:tokens/)?([^/]+)$`)
	sitePattern       = regexp.MustCompile(`^(?:tenants/([^/]+)/sites|([^/]+))/([^/]+)$`)
	webhookPattern    = regexp.MustCompile(`^(?:tenants/([^/]+)/webhooks|([^/]+))/([^/]+)$`)
	fullDomainPattern = regexp.MustCompile(`^(tenants/[^/]+)/domains/(.*)$`)
)

func tenantName(text string) (string, error) {
	return expand(tenantPattern, text, "tenants/$1", "a tenant; give one such as acme")
}

func tokenName(text string) (string, error) {
	return expand(tokenPattern, text, "tokens/$1", "a token; give an ID from `shingle token list`, or self")
}

func siteName(text string) (string, error) {
	return expand(sitePattern, text, "tenants/$1$2/sites/$3", "a site; give TENANT/SITE, such as acme/web")
}

// webhookName takes an id alone for the deployment's, or with a tenant's token, for that tenant's.
func webhookName(text string) (string, error) {
	if text != "" && !strings.Contains(text, "/") {
		text = "-/" + text
	}
	return expand(webhookPattern, text, "tenants/$1$2/webhooks/$3", "a webhook; give an ID, or TENANT/ID, from `shingle webhook list`")
}

func expand(pattern *regexp.Regexp, text, template, want string) (string, error) {
	if !pattern.MatchString(text) {
		return "", usagef("%q does not name %s", text, want)
	}
	return pattern.ReplaceAllString(text, template), nil
}

// domainName takes the tenant from a full name, else from the --tenant flag. With
// neither it is [anyTenant].
func domainName(text, flag string) (string, error) {
	var tenant string
	if m := fullDomainPattern.FindStringSubmatch(text); m != nil {
		tenant, text = m[1], m[2]
	}
	if tenant != "" && flag != "" && tenant != flag {
		return "", usagef("the domain's name says %s but --tenant says %s; give one", short(tenant), short(flag))
	}
	host, err := hostname.Parse(text)
	if err != nil {
		return "", UsageError(err)
	}
	return cmp.Or(tenant, flag, anyTenant) + "/domains/" + host.String(), nil
}

// parent returns the full name of the tenant that has a site or domain.
func parent(name string) string { return path.Dir(path.Dir(name)) }

// short returns a full name as people type it.
func short(name string) string {
	parts := strings.Split(name, "/")
	if len(parts) == 4 && (parts[2] == "sites" || parts[2] == "webhooks" && parts[1] != "-") {
		return parts[1] + "/" + parts[3]
	}
	return parts[len(parts)-1]
}
