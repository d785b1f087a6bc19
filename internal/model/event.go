package model

import shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"

// TenantEvent returns an event of t, which has been read or put.
func TenantEvent(action shinglev1.Event_Action, t *Tenant) *Event {
	uid := t.GetMeta().GetUid()
	return &Event{Action: action, Resources: []string{TenantName(t.GetId())}, ResourceUids: []uint64{uid}, Tenant: t.GetId(), TenantUid: uid}
}

// SiteEvent returns an event of the current version of s, a site of t.
func SiteEvent(action shinglev1.Event_Action, t *Tenant, s *Site) *Event {
	e := TenantEvent(action, t)
	e.Resources[0] += "/sites/" + s.GetId()
	e.ResourceUids[0], e.SiteVersion = s.GetMeta().GetUid(), s.GetVersion()
	return e
}

// DomainEvent returns an event of d, which has been read or put.
func DomainEvent(action shinglev1.Event_Action, d *Domain) *Event {
	name := DomainName(d.GetTenant(), d.GetHostname())
	return &Event{Action: action, Resources: []string{name}, ResourceUids: []uint64{d.GetMeta().GetUid()}, Tenant: d.GetTenant(), TenantUid: d.GetTenantUid()}
}

// TokenEvent returns an event of t.
func TokenEvent(action shinglev1.Event_Action, t *Token) *Event {
	e := &Event{Action: action, Resources: []string{"tokens/" + t.GetId()}, Tenant: t.GetTenant(), TenantUid: t.GetTenantUid()}
	return e.Saying("role " + t.GetRole().String())
}

// Saying gives e a detail, which its tenant will read, and returns e.
func (e *Event) Saying(detail string) *Event {
	e.Detail = detail
	return e
}
