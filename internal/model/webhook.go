package model

import (
	"cmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// EveryTenant stands where a tenant's id would, in the name and the keys of a deployment's webhook.
const EveryTenant = "-"

// WebhookName returns a webhook's name in the API, such as "tenants/acme/webhooks/crm".
func WebhookName(owner, id string) string { return TenantName(owner) + "/webhooks/" + id }

// Owner returns the id of w's tenant, or [EveryTenant].
func (w *Webhook) Owner() string { return cmp.Or(w.GetTenant(), EveryTenant) }

// Name returns w's in the API.
func (w *Webhook) Name() string { return WebhookName(w.Owner(), w.GetId()) }

// WebhookEvent returns an event of w, which has been read or put.
func WebhookEvent(action shinglev1.Event_Action, w *Webhook) *Event {
	return &Event{Action: action, Resources: []string{w.Name()}, ResourceUids: []uint64{w.GetMeta().GetUid()}, Tenant: w.GetTenant(), TenantUid: w.GetTenantUid()}
}
