package apply

import (
	"fmt"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
)

// A kind is a type of resource. Each relies only on earlier kinds, so they are written in this
// order and deleted in the reverse. Webhooks come early, to hear of the sites and domains.
type kind int

const (
	deploymentKind kind = iota
	tenantKind
	webhookKind
	siteKind
	domainKind
	kinds
)

// The keys of a resource that are not fields of its message, as they are spelled there.
const (
	nameKey         = "name"
	tenantKey       = "tenant"
	policyKey       = "policy"
	tenantPolicyKey = "tenant_policy"
	redirectsKey    = "redirects"
	verifiedKey     = "verified" // the command line's word for vouched
)

var nouns = [kinds]string{"deployment", "tenant", "webhook", "site", "domain"}

// keys are those that a resource of each kind may have in a file.
var keys = [kinds][]string{
	tenantKind:  {nameKey, "display_name", "metadata", "suspended", "suspended_status", "quota", "usage_alert", policyKey, tenantPolicyKey},
	webhookKind: {nameKey, tenantKey, "url", "event_types", "disabled", "metadata"},
	siteKind:    {nameKey, "config", "shared", "allowed_origin_ranges", policyKey, tenantPolicyKey, redirectsKey},
	domainKind: {
		nameKey, tenantKey, "site", "redirect", "certificate_only", "shared", verifiedKey, "hand_over", "metadata", policyKey, tenantPolicyKey, redirectsKey,
	},
}

func (k kind) String() string { return nouns[k] }

// list returns the key of the kind's list in a file, which is also its collection in the API.
func (k kind) list() string { return nouns[k] + "s" }

// noTenant is the tenant of the deployment's webhooks.
const noTenant = "-"

// A name identifies a resource.
type name struct {
	kind   kind
	tenant string // empty for the deployment
	id     string // of a webhook or site, or a domain's hostname
}

// parseName reads a name as the API gives it.
func parseName(full string) name {
	parts := strings.Split(full, "/")
	if len(parts) == 2 {
		return tenantName(parts[1])
	}
	for k := webhookKind; k < kinds && len(parts) == 4; k++ {
		if parts[2] == k.list() {
			return name{k, parts[1], parts[3]}
		}
	}
	return name{}
}

func tenantName(id string) name { return name{kind: tenantKind, tenant: id} }

// full returns n as the API spells it.
func (n name) full() string {
	switch n.kind {
	case deploymentKind:
		return model.DeploymentName
	case tenantKind:
		return model.TenantName(n.tenant)
	}
	return model.TenantName(n.tenant) + "/" + n.kind.list() + "/" + n.id
}

// short returns n as a file spells it.
func (n name) short() string {
	switch n.kind {
	case tenantKind:
		return n.tenant
	case siteKind:
		return n.tenant + "/" + n.id
	}
	return n.id
}

// String returns n as it reads in a sentence.
func (n name) String() string {
	switch {
	case n.kind == deploymentKind:
		return "the deployment's policy"
	case n.kind == tenantKind, n.kind == siteKind, n.tenant == noTenant:
		return n.kind.String() + " " + n.short()
	}
	return fmt.Sprintf("%s %s of tenant %s", n.kind, n.id, n.tenant)
}
