package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// versions describes a site's versions, which are only ever listed.
func versions(c *client) resource[*shinglev1.SiteVersion] {
	api := shinglev1.NewSiteServiceClient(c)
	return resource[*shinglev1.SiteVersion]{
		client: c, noun: "site_version",
		list: func(ctx context.Context, q query) ([]*shinglev1.SiteVersion, listReply, error) {
			page, err := api.ListSiteVersions(ctx, &shinglev1.ListSiteVersionsRequest{Parent: q.parent, PageSize: q.pageSize, PageToken: q.pageToken})
			return page.GetSiteVersions(), page, err
		},
		columns: []column[*shinglev1.SiteVersion]{
			{"Version", func(v *shinglev1.SiteVersion) string { return fmt.Sprint(v.GetVersion()) }},
			{"State", func(v *shinglev1.SiteVersion) string { return word(v.GetState()) }},
			{"Serving", func(v *shinglev1.SiteVersion) string { return yesNo(v.GetServing()) }},
			{"Created", func(v *shinglev1.SiteVersion) string { return timestamp(v.GetCreateTime()) }},
			{"Author", func(v *shinglev1.SiteVersion) string { return cmp.Or(v.GetPerson(), short(v.GetAuthor())) }},
			{"Rejected for", func(v *shinglev1.SiteVersion) string { return reasonOf(v.GetRejection()) }},
		},
	}
}

func historyCommand(r resource[*shinglev1.Site]) *cobra.Command {
	return r.command(r.describe("history", "List the versions of a site that are kept, newest first"), func(ctx context.Context, name string) error {
		history := versions(r.client)
		return history.printList(history.all(ctx, query{parent: name}, 0))
	})
}

func rollbackCommand(r resource[*shinglev1.Site]) *cobra.Command {
	cmd := r.describe("rollback", "Give a site a new version with the configuration of an earlier one")
	cmd.Example += " --wait\n  shingle site rollback acme/web --to 7"
	var to int64
	cmd.Flags().Var(countFlag(&to), "to", "the `version` to go back to (default the newest good one before the current)")
	w := newWrite(cmd, withEtag, withWait)
	return r.command(cmd, func(ctx context.Context, name string) error {
		s, err := shinglev1.NewSiteServiceClient(r).RollbackSite(ctx, &shinglev1.RollbackSiteRequest{
			Name: name, Version: to, Etag: w.etag, ValidateOnly: w.dryRun,
		})
		if err != nil {
			return err
		}
		return finishSite(ctx, r, w, s)
	})
}
