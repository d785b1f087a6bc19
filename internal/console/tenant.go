package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

func listTenants(v *visit) error {
	term, choices := filterOf(v, []choice{{"", "All tenants", ""}, {"suspended", "Suspended", "suspended = true"}})
	fetch := func(size int32, token string) (batch[*pb.Tenant], error) {
		return v.fetchTenants(&pb.ListTenantsRequest{Query: strings.TrimSpace(v.Query("q")), Filter: term, PageSize: size, PageToken: token})
	}
	l, err := newList(v, fetch, []column[*pb.Tenant]{
		{"Tenant", "name", false, by((*pb.Tenant).GetName)},
		{"Status", "status", false, by(func(t *pb.Tenant) string { return statusOf(t).Text })},
		{"Domains", "domains", false, by((*pb.Tenant).GetDomainCount)},
		{"Sites", "sites", true, by((*pb.Tenant).GetSiteCount)},
		{"Created", "created", true, byTime((*pb.Tenant).GetCreateTime)},
	}...)
	if err != nil {
		return err
	}
	v.Title = "Tenants"
	return v.render("tenants", listPage[*pb.Tenant]{l, choices})
}

func newTenant(v *visit) error {
	v.Title = "Create a tenant"
	return v.render("new-tenant", nil)
}

func createTenant(v *visit) error {
	t, err := v.api.CreateTenant(v.ctx, &pb.CreateTenantRequest{TenantId: v.Form.Get("tenant_id"), Tenant: &pb.Tenant{DisplayName: v.Form.Get("display_name")}})
	if err != nil {
		return err
	}
	return v.done(link(t.GetName()), "created", "")
}

// A gauge is how much of one limit is used. Its limit is negative if there is none.
type gauge struct {
	Label, Text string
	Used, Limit int32
}

func tenantOverview(v *visit) error {
	t, q := v.Tenant, v.Tenant.GetEffectiveQuota()
	of := func(label string, used, limit int32, format func(int32) string) gauge {
		if limit == quota.Unlimited {
			return gauge{label, format(used) + ", with no limit", used, limit}
		}
		return gauge{label, format(used) + " of " + format(limit), used, limit}
	}
	count, size := func(n int32) string { return number(n) }, func(n int32) string { return humanize.IBytes(uint64(n)) }
	v.Title = "Overview"
	return v.render("tenant", []gauge{
		of("Domains", t.GetDomainCount(), q.GetDomains(), count), of("Sites", t.GetSiteCount(), q.GetSites(), count),
		of("Routes", t.GetRouteCount(), q.GetRoutes(), count), of("Origins", t.GetOriginCount(), q.GetOrigins(), count),
		of("Policies and redirects", t.GetRuleBytes(), q.GetRuleBytes(), size),
	})
}

func tenantSettings(v *visit) error {
	var limits []field
	for _, l := range quota.Limits() {
		own := ""
		if n, set := l.In(v.Tenant.GetQuota()); set {
			own = l.Format(n)
		}
		effective, _ := l.In(v.Tenant.GetEffectiveQuota())
		in := v.Form.Field("text", l.Field(), capital(strings.ReplaceAll(l.Field(), "_", " ")), own)
		if own == "" {
			in.Example = l.Format(effective)
		}
		limits = append(limits, in)
	}
	v.Title = "Settings"
	return v.render("tenant-settings", limits)
}

func (v *visit) updateTenant(changes *pb.Tenant, notice string, fields ...string) error {
	changes.Name = v.Name()
	t, err := v.api.UpdateTenant(v.ctx, &pb.UpdateTenantRequest{Tenant: changes, UpdateMask: &fieldmaskpb.FieldMask{Paths: fields}})
	if err != nil {
		return err
	}
	return v.done(v.With(), notice, t.GetChangeToken())
}

func saveTenant(v *visit) error {
	changes := &pb.Tenant{Etag: v.Form.Get("base"), DisplayName: v.Form.Get("display_name"), Quota: new(pb.Quota)}
	if !v.User.IsPlatform() { // whose form has no limits
		return v.updateTenant(changes, "saved", "display_name")
	}
	for _, l := range quota.Limits() {
		if text := v.Form.Get(l.Field()); text != "" {
			if named, err := quota.Parse(l.String()+"="+text, changes.GetQuota()); err != nil || !slices.Equal(named, []quota.Limit{l}) {
				return refuse(l.Field(), "give a whole number with no separators, or unlimited")
			}
		}
	}
	return v.updateTenant(changes, "saved", "display_name", "quota")
}

func suspendTenant(v *visit) error {
	t, err := v.api.GetTenant(v.ctx, &pb.GetTenantRequest{Name: v.Name()})
	if err != nil {
		return err
	}
	if ok, err := v.confirmed("Suspend "+short(v.Name())+"?", "Suspend",
		fmt.Sprintf("Visitors to its %s will get an error page.", textutil.Count(t.GetDomainCount(), "domain")),
		"Its tokens will be able to read but not write, and no certificate will be renewed.",
		"Nothing is deleted, and you can resume it at any time."); !ok {
		return err
	}
	return v.updateTenant(&pb.Tenant{Suspended: true}, "suspended", "suspended")
}

func resumeTenant(v *visit) error { return v.updateTenant(new(pb.Tenant), "resumed", "suspended") }

// deleteTenant never uses force, so that no click erases a customer's domains and keys.
func deleteTenant(v *visit) error {
	if _, err := v.api.DeleteTenant(v.ctx, &pb.DeleteTenantRequest{Name: v.Name(), ValidateOnly: !v.Form.checked("confirmed")}); err != nil {
		return err
	}
	if ok, err := v.confirmed("Delete "+short(v.Name())+"?", "Delete",
		"Its tokens, webhooks and policies will be erased, and so will its deleted domains.", "None of that can be restored."); !ok {
		return err
	}
	return v.done(Root+"tenants", "deleted", "")
}
