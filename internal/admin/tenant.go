package admin

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

var tenants = kind[string, *model.Tenant, *shinglev1.Tenant]{
	noun:   "tenant",
	key:    model.TenantKey,
	load:   tenantdb.Get,
	blank:  func(_ *call, id string, meta *model.Meta) *model.Tenant { return &model.Tenant{Meta: meta, Id: id} },
	check:  checkTenant,
	permit: auth.Caller.PermitTenant,
	put:    func(_ *call, tx *store.Tx, t *model.Tenant) error { return tenantdb.Put(tx, t) },
	delete: tenantdb.Delete,
	event:  selfContained(model.TenantEvent),
	show:   (*presenter).tenant,
}

var tenantFields = []filter.Field{
	nameField("name"), {Path: "display_name"}, {Path: "metadata"}, {Path: "suspended"}, {Path: "suspended_status"},
	{Path: "quota"}, {Path: "domain_count"}, {Path: "site_count"}, {Path: "route_count"}, {Path: "origin_count"},
	{Path: "create_time"}, {Path: "update_time"},
}

func checkTenant(c *call, _, path string, _ *model.Tenant, want *shinglev1.Tenant, _ fieldmask.Mask) edit[*model.Tenant] {
	c.check.Text(path+".display_name", want.GetDisplayName(), request.MaxDisplayName)
	c.check.Metadata(path+".metadata", want.GetMetadata())
	limits := c.check.Quota(path+".quota", want.GetQuota())
	status := want.GetSuspendedStatus()
	if status != 0 && (status < 400 || status > 599) {
		c.check.Invalid(path+".suspended_status", "must be from 400 to 599, or unset for %d", render.DefaultSuspendedStatus)
	}
	if want.GetSuspended() {
		status = cmp.Or(status, render.DefaultSuspendedStatus)
	}
	alert := want.GetUsageAlert()
	if min(alert.GetRequests(), alert.GetBytesOut()) < 0 {
		c.check.Invalid(path+".usage_alert", "must not have a negative threshold; give 0 for none")
	} else if proto.Size(alert) == 0 {
		alert = nil
	}
	return func(_ *store.Tx, t *model.Tenant) error {
		t.DisplayName, t.Metadata, t.UsageAlert = want.GetDisplayName(), want.GetMetadata(), alert
		t.Suspended, t.SuspendedStatus, t.Quota = want.GetSuspended(), status, limits
		return nil
	}
}

func (p *presenter) tenant(tx *store.Tx, t *model.Tenant) (*shinglev1.Tenant, model.Position, error) {
	usage, err := usagedb.Get(tx, t.Key())
	m := writableTenant(t)
	m.EffectiveQuota = p.config.quotaOf(t)
	m.DnsLabel, m.DelegationUid = labelOf(tx, t), formatUID(t.Delegate())
	m.SiteCount, m.DomainCount = usage.GetSites(), usage.GetDomains()
	m.RouteCount, m.OriginCount, m.RuleBytes = usage.GetRoutes(), usage.GetOrigins(), usage.GetRuleBytes()
	return m, model.Position{}, err
}

// writableTenant returns a tenant's name, and the fields that a request can set.
func writableTenant(t *model.Tenant) *shinglev1.Tenant {
	return &shinglev1.Tenant{
		Name:            model.TenantName(t.GetId()),
		DisplayName:     t.GetDisplayName(),
		Metadata:        t.GetMetadata(),
		Suspended:       t.GetSuspended(),
		SuspendedStatus: t.GetSuspendedStatus(),
		Quota:           t.GetQuota(),
		UsageAlert:      t.GetUsageAlert(),
	}
}

type tenantService struct {
	shinglev1.UnimplementedTenantServiceServer
}

func (tenantService) CreateTenant(ctx context.Context, req *shinglev1.CreateTenantRequest) (*shinglev1.Tenant, error) {
	c := callOf(ctx)
	return tenants.create(c, c.check.TenantID("tenant_id", req.GetTenantId()), req.GetTenant(), req)
}

func (tenantService) GetTenant(ctx context.Context, req *shinglev1.GetTenantRequest) (*shinglev1.Tenant, error) {
	c := callOf(ctx)
	return tenants.get(c, c.check.TenantName("name", req.GetName()))
}

func (tenantService) ListTenants(ctx context.Context, req *shinglev1.ListTenantsRequest) (*shinglev1.ListTenantsResponse, error) {
	c := callOf(ctx)
	s := search[*shinglev1.Tenant]{fields: tenantFields, shelves: []shelf[*shinglev1.Tenant]{tenantShelf}}
	if c.caller.Confined() {
		s.tenant = c.caller.GetTenant()
	}
	r, err := s.page(c, req)
	return &shinglev1.ListTenantsResponse{Tenants: r.page, NextPageToken: r.next, TotalSize: r.size, TotalSizeEstimated: r.estimated}, err
}

func (tenantService) UpdateTenant(ctx context.Context, req *shinglev1.UpdateTenantRequest) (*shinglev1.Tenant, error) {
	c := callOf(ctx)
	return tenants.update(c, c.check.TenantName("tenant.name", req.GetTenant().GetName()), req.GetTenant(), req)
}

func (tenantService) DeleteTenant(ctx context.Context, req *shinglev1.DeleteTenantRequest) (*shinglev1.Tenant, error) {
	c := callOf(ctx)
	name := c.check.TenantName("name", req.GetName())
	if req.GetForce() {
		return tenants.removeAll(c, name, req, cascadeTenant(c))
	}
	sparing := tenants
	sparing.delete = deleteSparingKeys
	return sparing.remove(c, name, req)
}

// deleteSparingKeys deletes t, unless that would erase a key that could still be restored.
func deleteSparingKeys(tx *store.Tx, t *model.Tenant) error {
	if err := tenantdb.Delete(tx, t); err != nil {
		return err
	}
	k, err := deleteddb.FindUpload(tx, t.GetId())
	if k != nil {
		return apierr.InUse.Errorf("tenant %q has the deleted domain %q, whose uploaded key would be erased; purge such domains first, or delete the tenant by force",
			t.GetId(), k.GetDomain().GetHostname())
	}
	return err
}
