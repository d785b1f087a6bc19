package admin

import (
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/policy"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/rulesdb"
)

// entryPolicies returns the changes that an entry makes to the policies of its tenant, site or domain.
func entryPolicies(c *call, m *shinglev1.Entry, level policy.Level) (changes []ruleChange) {
	for slot, p := range []*shinglev1.Policy{model.PlatformPolicy: m.GetPlatformPolicy(), model.TenantPolicy: m.GetTenantPolicy()} {
		if p != nil {
			changes = append(changes, checkPolicy(c, slotFields[slot], level, model.Slot(slot), p))
		}
	}
	if size := proto.Size(m.GetPlatformPolicy()) + proto.Size(m.GetTenantPolicy()); size > rulesdb.MaxBytes {
		c.check.Invalid("tenant_policy", "comes to %d bytes with platform_policy, and one entry holds %d; remove one, and set it afterwards", size, rulesdb.MaxBytes)
	}
	return changes
}

// rulesEntry is an entry that has only a redirect list, or only the deployment's policy.
func rulesEntry(c *call, m *shinglev1.Entry) *entry {
	if m.GetPlatformPolicy() != nil || m.GetTenantPolicy() != nil {
		c.check.Invalid("platform_policy", "is only for a tenant, a site or a domain, as is tenant_policy")
	}
	var (
		owner  ruleOwner
		change ruleChange
		tenant string
	)
	if list := m.GetRedirects(); list != nil {
		owner = checkListOwner(c, "redirects.resource", list.GetResource())
		change = checkRedirects(c, "redirects.list", owner.domain, list.GetList())
		tenant, _, _ = strings.Cut(strings.TrimPrefix(list.GetResource(), "tenants/"), "/")
	} else {
		owner = checkOwner(c, "deployment_policy", model.DeploymentName)
		change = checkPolicy(c, "deployment_policy", policy.Deployment, model.PlatformPolicy, m.GetDeploymentPolicy())
	}
	if err := c.check.Refusal(); err != nil {
		return &entry{refusal: err}
	}
	return &entry{tenant: tenant, apply: func(tx *store.Tx) (outcome, error) {
		r, e, err := owner.write(c, tx, "", change)
		if e == nil {
			return outcome{kind: shinglev1.EntryResult_UNCHANGED, record: r}, err
		}
		e.Action, e.ChangedFields = shinglev1.Event_IMPORTED, nil
		return outcome{kind: shinglev1.EntryResult_UPDATED, record: r, events: []*model.Event{e}}, err
	}}
}
