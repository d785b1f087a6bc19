package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func tenants(c *client) resource[*shinglev1.Tenant] {
	api := shinglev1.NewTenantServiceClient(c)
	return resource[*shinglev1.Tenant]{
		client: c, noun: "tenant", placeholder: "ID", example: "acme",
		filterExample: `metadata.plan = "pro"`, searchExample: "acme",

		fullName: func(text, _ string) (string, error) { return tenantName(text) },
		get: func(ctx context.Context, name string) (*shinglev1.Tenant, error) {
			return api.GetTenant(ctx, &shinglev1.GetTenantRequest{Name: name})
		},
		list: func(ctx context.Context, q query) ([]*shinglev1.Tenant, listReply, error) {
			page, err := api.ListTenants(ctx, &shinglev1.ListTenantsRequest{Query: q.text, Filter: q.filter, PageSize: q.pageSize, PageToken: q.pageToken})
			return page.GetTenants(), page, err
		},
		delete: func(ctx context.Context, name string, w *write) (*shinglev1.Tenant, error) {
			if err := c.confirmErasure(ctx, name, w); err != nil {
				return nil, err
			}
			return api.DeleteTenant(ctx, &shinglev1.DeleteTenantRequest{Name: name, Etag: w.etag, ValidateOnly: w.dryRun, AllowMissing: w.ignoreMissing, Force: w.force})
		},

		columns: []column[*shinglev1.Tenant]{
			{"Tenant", func(t *shinglev1.Tenant) string { return short(t.GetName()) }},
			{"Sites", func(t *shinglev1.Tenant) string { return fmt.Sprint(t.GetSiteCount()) }},
			{"Domains", func(t *shinglev1.Tenant) string { return fmt.Sprint(t.GetDomainCount()) }},
			{"Suspended", func(t *shinglev1.Tenant) string { return yesNo(t.GetSuspended()) }},
			{"Display name", (*shinglev1.Tenant).GetDisplayName},
		},
		details: func(t *shinglev1.Tenant) []detail {
			return withHistory(t, suspension(t), describeQuota(t), describeUsageAlert(t.GetUsageAlert()),
				fact("DNS label", t.GetDnsLabel(), "delegation uid: "+t.GetDelegationUid()), fact("Metadata", pairs(t.GetMetadata(), "=")...))
		},
		standing: func(t *shinglev1.Tenant) []detail {
			return []detail{fact("Suspended", yesNo(t.GetSuspended())), suspension(t)}
		},
	}
}

func suspension(t *shinglev1.Tenant) detail {
	if !t.GetSuspended() {
		return detail{}
	}
	return fact("Domains answer", fmt.Sprint(t.GetSuspendedStatus()))
}

func tenantCommand(c *client) *cobra.Command {
	r := tenants(c)
	return c.group("tenant", "Manage the platform's customers",
		createTenantCommand(r),
		r.getCommand(r.printDetails),
		r.listCommand(),
		r.statusCommand(),
		updateTenantCommand(r),
		suspendCommand(r),
		resumeCommand(r),
		relabelCommand(r),
		r.deleteCommand("delete", "Delete a tenant that has no sites or domains, and revoke its tokens", withEtag, withWait, withForce("its domains, deleted ones too, and its sites, for good"), withYes),
	)
}

func addDisplayName(cmd *cobra.Command, to *string) {
	cmd.Flags().StringVar(to, "display-name", "", "a `name` for people")
}

func createTenantCommand(r resource[*shinglev1.Tenant]) *cobra.Command {
	cmd := r.describe("create", "Create a tenant")
	cmd.Example += ` --display-name "Acme, Inc." --metadata plan=pro`
	var tenant shinglev1.Tenant
	addDisplayName(cmd, &tenant.DisplayName)
	addMetadata(cmd, &tenant.Metadata)
	addUsageAlert(cmd, &tenant, addQuota(cmd, &tenant))
	w := newWrite(cmd, withRequestID, withWait)

	r.command(cmd, func(ctx context.Context, name string) error {
		created, err := shinglev1.NewTenantServiceClient(r).CreateTenant(ctx, &shinglev1.CreateTenantRequest{
			TenantId: short(name), Tenant: &tenant, ValidateOnly: w.dryRun, RequestId: w.requestID,
		})
		if err != nil {
			return err
		}
		return r.finish(ctx, w, created)
	})
	cmd.ValidArgsFunction = cobra.NoFileCompletions // the name is a new one
	return cmd
}

func updateTenantCommand(r resource[*shinglev1.Tenant]) *cobra.Command {
	cmd := r.describe("update", "Change a tenant's display name, metadata, quota or usage alert")
	cmd.Example += " --metadata plan=pro --remove-metadata trial\n  shingle tenant update acme --quota domains=unlimited,sites=5,routes=default"
	var tenant shinglev1.Tenant
	addDisplayName(cmd, &tenant.DisplayName)
	edit := addMetadata(cmd, &tenant.Metadata)
	edit.addRemoveFlag(cmd)
	limitPaths := addQuota(cmd, &tenant)
	addUsageAlert(cmd, &tenant, limitPaths)
	w := newWrite(cmd, withEtag, withWait)

	return r.command(cmd, func(ctx context.Context, name string) error {
		mask, err := updateMask(cmd, append(edit.paths(), *limitPaths...)...)
		if err != nil {
			return err
		}
		return updateTenant(ctx, r, w, name, &tenant, mask.GetPaths()...)
	})
}

func suspendCommand(r resource[*shinglev1.Tenant]) *cobra.Command {
	cmd := r.describe("suspend", "Have a tenant's domains answer with an error, and stop its tokens from writing")
	cmd.Example += " --status 402 --wait"
	tenant := &shinglev1.Tenant{Suspended: true}
	cmd.Flags().Var(countFlag(&tenant.SuspendedStatus), "status", "the HTTP `status` to answer with, from 400 to 599 (default the one that is set, else 403)")
	w := newWrite(cmd, withEtag, withWait)
	return r.command(cmd, func(ctx context.Context, name string) error {
		// With no mask, the fields that are set are written.
		if err := updateTenant(ctx, r, w, name, tenant); err != nil {
			return err
		}
		r.noteOpenRequests(w)
		return nil
	})
}

func resumeCommand(r resource[*shinglev1.Tenant]) *cobra.Command {
	cmd := r.describe("resume", "End a tenant's suspension")
	w := newWrite(cmd, withEtag, withWait)
	return r.command(cmd, func(ctx context.Context, name string) error {
		return updateTenant(ctx, r, w, name, new(shinglev1.Tenant), "suspended", "suspended_status")
	})
}

func updateTenant(ctx context.Context, r resource[*shinglev1.Tenant], w *write, name string, t *shinglev1.Tenant, paths ...string) error {
	t.Name, t.Etag = name, w.etag
	updated, err := shinglev1.NewTenantServiceClient(r).UpdateTenant(ctx, &shinglev1.UpdateTenantRequest{
		Tenant: t, UpdateMask: &fieldmaskpb.FieldMask{Paths: paths}, ValidateOnly: w.dryRun,
	})
	if err != nil {
		return err
	}
	return r.finish(ctx, w, updated)
}
