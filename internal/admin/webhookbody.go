package admin

import (
	"path"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/webhook"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// compose is a [webhook.Composer]. A message shows what a call by the webhook's audience would.
func (s *server) compose(tx *store.Tx, w *model.Webhook, coming []webhook.Message) func(webhook.Message) (*shinglev1.WebhookData, error) {
	c := &call{server: s, caller: auth.Audience(w)}
	c.present = &presenter{config: &s.Config, caller: c.caller}
	var keys []string
	for _, m := range coming {
		if m.Kind() == "domain" {
			keys = append(keys, domaindb.KeysToShow(m.GetTenant(), path.Base(m.Resource()))...)
		}
	}
	_ = tx.Prefetch(keys...) // it only saves time, and a read that needs one of them fails by itself
	return func(m webhook.Message) (*shinglev1.WebhookData, error) {
		event := showEvent(c.caller, m.Event)
		event.Resources = []string{m.Resource()}
		if uids := event.GetResourceUids(); m.Index < len(uids) {
			event.ResourceUids = uids[m.Index : m.Index+1]
		}
		data := &shinglev1.WebhookData{Event: event}
		if err := showSubject(c, tx, m, data); err != nil && !apierr.IsNotFound(err) {
			return nil, err
		}
		return data, nil
	}
}

// showSubject gives data the present state of what m is about, unless another has its name by now.
func showSubject(c *call, tx *store.Tx, m webhook.Message, data *shinglev1.WebhookData) error {
	if !strings.HasPrefix(m.Resource(), "tenants/") || m.GetTenant() == "" {
		return nil
	}
	t, err := tenantdb.Get(tx, m.GetTenant())
	if err != nil || t.GetMeta().GetUid() != m.GetTenantUid() {
		return err
	}
	same := func(r record, err error) bool {
		uids := m.GetResourceUids()
		return err == nil && (m.Index >= len(uids) || uids[m.Index] == r.GetMeta().GetUid())
	}
	switch id := path.Base(m.Resource()); m.Kind() {
	case "tenant":
		shown, err := tenants.read(c, tx, t)
		data.Resource = &shinglev1.WebhookData_Tenant{Tenant: shown}
		return err
	case "site":
		s, err := sitedb.Get(tx, t.GetId(), id)
		if !same(s, err) {
			return err
		}
		shown, err := sites.read(c, tx, s)
		data.Resource = &shinglev1.WebhookData_Site{Site: shown}
		return err
	case "domain":
		d, err := domaindb.Claim(tx, t.GetId(), id)
		if !same(d, err) {
			return err
		}
		shown, err := domains.read(c, tx, d)
		data.Resource = &shinglev1.WebhookData_Domain{Domain: shown}
		return err
	}
	return nil
}
