package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/site/sitefile"
)

func sites(c *client) resource[*shinglev1.Site] {
	api := shinglev1.NewSiteServiceClient(c)
	return resource[*shinglev1.Site]{
		client: c, noun: "site", placeholder: "TENANT/SITE", example: "acme/web", owned: true,
		filterExample: "shared = true", searchExample: "web",

		fullName: func(text, _ string) (string, error) { return siteName(text) },
		get: func(ctx context.Context, name string) (*shinglev1.Site, error) {
			return api.GetSite(ctx, &shinglev1.GetSiteRequest{Name: name})
		},
		list: func(ctx context.Context, q query) ([]*shinglev1.Site, listReply, error) {
			page, err := api.ListSites(ctx, &shinglev1.ListSitesRequest{Parent: q.parent, Query: q.text, Filter: q.filter, PageSize: q.pageSize, PageToken: q.pageToken})
			return page.GetSites(), page, err
		},
		delete: func(ctx context.Context, name string, w *write) (*shinglev1.Site, error) {
			return api.DeleteSite(ctx, &shinglev1.DeleteSiteRequest{Name: name, Etag: w.etag, ValidateOnly: w.dryRun, AllowMissing: w.ignoreMissing, Force: w.force})
		},

		columns: []column[*shinglev1.Site]{
			{"Site", func(s *shinglev1.Site) string { return short(s.GetName()) }},
			{"Version", func(s *shinglev1.Site) string { return fmt.Sprint(s.GetVersion()) }},
			{"State", func(s *shinglev1.Site) string { return word(s.GetStatus().GetState()) }},
			{"Shared", func(s *shinglev1.Site) string { return yesNo(s.GetShared()) }},
			{"Domains", func(s *shinglev1.Site) string { return fmt.Sprint(s.GetDomainCount()) }},
			{"Origins", func(s *shinglev1.Site) string { return describeOrigins(s.GetConfig().GetOrigins()) }},
		},
		details: func(s *shinglev1.Site) []detail {
			return withHistory(s, slices.Concat(
				fallback(s), []detail{problemsFact(s.GetStatus()), fact("Allowed ranges", s.GetAllowedOriginRanges()...)}, configDetails(s.GetConfig()),
			)...)
		},
		standing: func(s *shinglev1.Site) []detail {
			return append([]detail{fact("Version", fmt.Sprint(s.GetVersion())), fact("State", word(s.GetStatus().GetState())), problemsFact(s.GetStatus())}, fallback(s)...)
		},
	}
}

// fallback says what is served in view of a rejection, if there has been one.
func fallback(s *shinglev1.Site) []detail {
	status := s.GetStatus()
	if status.GetRejection() == nil {
		return nil
	}
	serving := fmt.Sprint("version ", status.GetServingVersion())
	if status.GetServingVersion() == 0 {
		serving = "503, as no version is good"
	}
	return append(rejectionDetails(status.GetRejection()), fact("Serving", serving))
}

func siteCommand(c *client) *cobra.Command {
	r := sites(c)
	return c.group("site", "Manage origins and the routes to them",
		putSiteCommand(r),
		getSiteCommand(r),
		r.listCommand(),
		r.statusCommand(),
		historyCommand(r),
		diffCommand(r),
		rollbackCommand(r),
		r.deleteCommand("delete", "Delete a site that no domain names", withEtag, withWait, withForce("its domains, other tenants' too if it is shared")),
	)
}

func getSiteCommand(r resource[*shinglev1.Site]) *cobra.Command {
	cmd := r.getCommand(func(s *shinglev1.Site) error {
		if r.output != formatYAML {
			return r.printDetails(s)
		}
		file, err := sitefile.Format(s.GetConfig())
		if err != nil {
			return err
		}
		_, err = r.env.Stdout.Write(file)
		return err
	})
	cmd.Example += "\n  shingle site get acme/web -o yaml > site.yaml"
	addChoice(cmd, cmd.Flags(), &r.output, "output", "o", "the output's `format`", formatTable, formatJSON, formatYAML)
	return cmd
}

func putSiteCommand(r resource[*shinglev1.Site]) *cobra.Command {
	cmd := r.describe("put", "Create a site, or replace its configuration")
	cmd.SuggestFor = []string{"create", "add", "update"}
	cmd.Example += " --origin https://app.example.net\n  shingle site put acme/web -f site.yaml --wait"
	var (
		site         shinglev1.Site
		origin, file string
	)
	cmd.Flags().Var(textFlag(&origin), "origin", "the `URL` of a new site's origin, or the new one of a site that has just one; its routes and all else stay")
	cmd.Flags().VarP(textFlag(&file), "file", "f", "read the configuration from this YAML or JSON `file`, or - for standard input")
	cmd.Flags().BoolVar(&site.Shared, "shared", false, "let every tenant's domains name the site; unchanged if not given")
	cmd.Flags().StringSliceVar(&site.AllowedOriginRanges, "allow-origins", nil,
		"address `ranges` that this site's origins may be in though they are not public, or \"\" for none; unchanged if not given")
	w := newWrite(cmd, withEtag, withWait)

	return r.command(cmd, func(ctx context.Context, name string) (err error) {
		site.Name, site.Etag = name, w.etag
		settings := cmd.Flags().Changed("shared") || cmd.Flags().Changed("allow-origins")
		switch {
		case origin != "" && file != "", origin == "" && file == "" && !settings:
			return misuse(cmd, errors.New("give either --origin URL or -f FILE"))
		case origin != "":
			if err := pointOrigin(ctx, r, &site, origin); err != nil {
				return err
			}
		case file != "":
			site.Config, err = parseFile(ctx, r.client, file, sitefile.Parse)
			if err != nil {
				return err
			}
		}
		mask, err := updateMask(cmd)
		if err != nil {
			return err
		}
		put, err := shinglev1.NewSiteServiceClient(r).UpdateSite(ctx, &shinglev1.UpdateSiteRequest{
			Site: &site, UpdateMask: mask, ValidateOnly: w.dryRun, AllowMissing: site.GetConfig() != nil,
		})
		if err != nil {
			return err
		}
		return finishSite(ctx, r, w, put)
	})
}

// finishSite is [resource.finish] on the terms of [client.awaitSite].
func finishSite(ctx context.Context, r resource[*shinglev1.Site], w *write, s *shinglev1.Site) error {
	s, waitErr := r.awaitSite(ctx, w, s)
	return cmp.Or(r.printWritten(w, s), waitErr)
}
