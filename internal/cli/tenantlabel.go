package cli

import (
	"context"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func relabelCommand(r resource[*shinglev1.Tenant]) *cobra.Command {
	cmd := r.describe("relabel", "Give a tenant the DNS label that it once had, so that its customers' records hold again")
	cmd.Example += " --dns-label 2cm3bbyjxctlba5retkz4eo7 --delegation-uid 9f86d081884c7d65"
	var req shinglev1.RelabelTenantRequest
	cmd.Flags().Var(textFlag(&req.DnsLabel), "dns-label", "the first `label` of the tenant's old CNAME target")
	cmd.Flags().Var(textFlag(&req.DelegationUid), "delegation-uid", "the `uid` that its old _acme-challenge records follow from")
	_ = cmd.MarkFlagRequired("dns-label") // it has just been added
	w := newWrite(cmd, withEtag, withWait)
	return r.command(cmd, func(ctx context.Context, name string) error {
		req.Name, req.Etag, req.ValidateOnly = name, w.etag, w.dryRun
		t, err := shinglev1.NewTenantServiceClient(r).RelabelTenant(ctx, &req)
		if err != nil {
			return err
		}
		return r.finish(ctx, w, t)
	})
}
