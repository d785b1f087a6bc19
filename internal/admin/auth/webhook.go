package auth

import (
	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/schema"
)

// Audience returns the caller whose view of things a webhook is sent. A tenant's webhook gets what
// that tenant's token would, whoever created it, as its URL may be the customer's.
func Audience(w *model.Webhook) Caller {
	if w.GetTenant() == "" {
		return Caller{Token: &model.Token{Role: w.GetRole()}}
	}
	return Caller{Token: &model.Token{Id: schema.Number(w.GetTenantUid()), Role: shinglev1.Token_TENANT, Tenant: w.GetTenant(), TenantUid: w.GetTenantUid()}}
}

// ManagesWebhook reports whether the caller may read and change w. Whoever changes the URL gets
// the events, so nobody may who sees less than w does. Nor may a tenant silence the platform's.
func (c Caller) ManagesWebhook(w *model.Webhook) bool {
	if c.Confined() {
		return w.GetTenantUid() == c.GetTenantUid() && w.GetRole() == shinglev1.Token_TENANT
	}
	return c.IsOperator() || !Audience(w).IsOperator()
}
