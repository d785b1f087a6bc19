package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func moveDomainCommand(r resource[*shinglev1.Domain]) *cobra.Command {
	cmd := r.describe("move", "Give a domain to another site or tenant, with no failed request")
	cmd.Example += " --site acme/blog --wait\n  shingle domain move shop.example.com --to-tenant globex --site globex/web --wait"
	var (
		req        shinglev1.MoveDomainRequest
		keep, drop bool
	)
	flags := cmd.Flags()
	flags.Var(parsedFlag[string]{&req.DestinationTenant, tenantName}, "to-tenant", "the `tenant` that gets the domain (default the one that has it)")
	flags.Var(parsedFlag[string]{&req.DestinationSite, siteName}, "site", "the site that is to serve it, as `TENANT/SITE`")
	flags.BoolVar(&keep, "keep-metadata", false, "let the new tenant have the domain's metadata")
	flags.BoolVar(&drop, "drop-metadata", false, "leave the metadata behind")
	flags.BoolVar(&req.KeepRules, "keep-rules", false, "let the old tenant's policy and redirects go with the domain")
	addMetadata(cmd, &req.Metadata)
	cmd.Flag("metadata").Usage = "a note in place of the present ones, as `KEY=VALUE`; may be repeated"
	cmd.MarkFlagsOneRequired("to-tenant", "site")
	cmd.MarkFlagsMutuallyExclusive("keep-metadata", "drop-metadata", "metadata")
	completeFlag(cmd, "to-tenant", tenants(r.client).complete)
	completeFlag(cmd, "site", sites(r.client).complete)
	w := newWrite(cmd, withEtag, withWait)
	return r.command(cmd, func(ctx context.Context, name string) error {
		req.Name, req.Etag, req.ValidateOnly = name, w.etag, w.dryRun
		if keep {
			req.MetadataPolicy = shinglev1.MoveDomainRequest_KEEP
		} else if drop || len(req.GetMetadata()) > 0 {
			req.MetadataPolicy = shinglev1.MoveDomainRequest_REPLACE
		}
		d, err := shinglev1.NewDomainServiceClient(r).MoveDomain(ctx, &req)
		if e, ok := errors.AsType[*apiError](err); ok && len(e.violations) == 1 {
			switch e.violations[0].GetField() {
			case "metadata_policy":
				return misuse(cmd, errors.New("the domain has metadata, which the new tenant would read; give --keep-metadata, --drop-metadata or --metadata"))
			case "keep_rules":
				return misuse(cmd, errors.New("the domain has its old tenant's policy or redirects; give --keep-rules, or delete those first"))
			}
		}
		if err != nil {
			return err
		}
		defer r.noteOpenRequests(w)
		return r.finish(ctx, w, d)
	})
}

func restoreDomainCommand(r resource[*shinglev1.Domain]) *cobra.Command {
	cmd := r.describe("restore", "Bring back a deleted domain with its certificate")
	cmd.Example += " --tenant acme --wait"
	cmd.SuggestFor = []string{"undelete"}
	var site, uid string
	cmd.Flags().Var(textFlag(&uid), "uid", "the `uid` of the one to restore, where the tenant has several deleted domains of the name")
	cmd.Flags().Var(parsedFlag[string]{&site, siteName}, "site", "a site to serve it in place of what did, as `TENANT/SITE`")
	completeFlag(cmd, "site", sites(r.client).complete)
	w := newWrite(cmd, withEtag, withWait)
	r.command(cmd, func(ctx context.Context, name string) error {
		d, err := shinglev1.NewDomainServiceClient(r).UndeleteDomain(ctx, &shinglev1.UndeleteDomainRequest{
			Name: name, Site: site, Uid: uid, Etag: w.etag, ValidateOnly: w.dryRun,
		})
		if err != nil {
			return err
		}
		return (&domainWrite{resource: r, cmd: cmd, w: w}).finish(ctx, d, false)
	})
	cmd.Flag("tenant").Usage = "the `tenant` that had the domain (default the token's tenant)"
	cmd.ValidArgsFunction = deletedDomains(r).completeArgument
	return cmd
}

// deletedDomains is r with only its deleted domains to list.
func deletedDomains(r resource[*shinglev1.Domain]) resource[*shinglev1.Domain] {
	r.list = func(ctx context.Context, q query) ([]*shinglev1.Domain, listReply, error) {
		page, err := shinglev1.NewDomainServiceClient(r).ListDomains(ctx, &shinglev1.ListDomainsRequest{
			Parent: q.parent, Query: q.text, Filter: q.and("state = DELETED").filter, PageSize: q.pageSize, PageToken: q.pageToken, ShowDeleted: true,
		})
		return page.GetDomains(), page, err
	}
	r.columns = append(r.columns[:3:3],
		column[*shinglev1.Domain]{"Deleted", func(d *shinglev1.Domain) string { return timestamp(d.GetDeleteTime()) }},
		column[*shinglev1.Domain]{"Kept until", func(d *shinglev1.Domain) string { return timestamp(d.GetPurgeTime()) }},
		column[*shinglev1.Domain]{"Certificate", func(d *shinglev1.Domain) string { return word(d.GetCertificate().GetSource()) }},
		column[*shinglev1.Domain]{"UID", (*shinglev1.Domain).GetUid},
	)
	return r
}
