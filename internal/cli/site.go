package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/sitefile"
)

func sites(c *client) resource[*shinglev1.Site] {
	api := shinglev1.NewSiteServiceClient(c)
	return resource[*shinglev1.Site]{
		client: c, noun: "site", placeholder: "TENANT/SITE", example: "acme/web", owned: true,
		filterExample: "shared = true",

		fullName: func(text, _ string) (string, error) { return siteName(text) },
		get: func(ctx context.Context, name string) (*shinglev1.Site, error) {
			return api.GetSite(ctx, &shinglev1.GetSiteRequest{Name: name})
		},
		list: func(ctx context.Context, q query) ([]*shinglev1.Site, string, error) {
			page, err := api.ListSites(ctx, &shinglev1.ListSitesRequest{Parent: q.parent, Filter: q.filter, PageSize: q.pageSize, PageToken: q.pageToken})
			return page.GetSites(), page.GetNextPageToken(), err
		},
		delete: func(ctx context.Context, name string, w *write) (*shinglev1.Site, error) {
			return api.DeleteSite(ctx, &shinglev1.DeleteSiteRequest{Name: name, Etag: w.etag, ValidateOnly: w.dryRun, AllowMissing: w.ignoreMissing})
		},

		columns: []column[*shinglev1.Site]{
			{"Site", func(s *shinglev1.Site) string { return short(s.GetName()) }},
			{"Shared", func(s *shinglev1.Site) string { return yesNo(s.GetShared()) }},
			{"Domains", func(s *shinglev1.Site) string { return fmt.Sprint(s.GetDomainCount()) }},
			{"Origins", func(s *shinglev1.Site) string { return describeOrigins(s.GetConfig().GetOrigins()) }},
		},
		details: func(s *shinglev1.Site) []detail {
			headers := s.GetConfig().GetResponseHeaders()
			return withHistory(s,
				fact("Routes", describeRoutes(s.GetConfig().GetRoutes())...),
				fact("Sets headers", pairs(headers.GetSet(), ": ")...),
				fact("Removes headers", headers.GetRemove()...),
			)
		},
	}
}

func describeOrigins(origins map[string]*shinglev1.Origin) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(origins)) {
		parts = append(parts, name+"="+origins[name].GetUrl())
	}
	return strings.Join(parts, ", ")
}

func describeRoutes(routes []*shinglev1.Route) []string {
	var lines []string
	for _, route := range routes {
		match, to := "everything", route.GetOrigin()
		if prefix := route.GetMatch().GetPrefix(); prefix != "" {
			match = "prefix " + prefix
		}
		for _, share := range route.GetSplit() {
			to += fmt.Sprintf(", %s (weight %d)", share.GetOrigin(), share.GetWeight())
		}
		lines = append(lines, match+" -> "+strings.TrimPrefix(to, ", "))
	}
	return lines
}

func siteCommand(c *client) *cobra.Command {
	r := sites(c)
	return c.group("site", "Manage origins and the routes to them",
		putSiteCommand(r),
		getSiteCommand(r),
		r.listCommand(),
		r.deleteCommand("delete", "Delete a site that no domain names", withEtag, withWait),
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
	cmd.Flags().Var(textFlag(&origin), "origin", "send every request to this `URL`")
	cmd.Flags().VarP(textFlag(&file), "file", "f", "read the configuration from this YAML or JSON `file`, or - for standard input")
	cmd.Flags().BoolVar(&site.Shared, "shared", false, "let every tenant's domains name the site; unchanged if not given")
	w := newWrite(cmd, withEtag, withWait)

	return r.command(cmd, func(ctx context.Context, name string) (err error) {
		switch {
		case (origin == "") == (file == ""):
			return misuse(cmd, errors.New("give either --origin URL or -f FILE"))
		case origin != "":
			site.Config = &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": {Url: origin}}}
		default:
			if site.Config, err = parseFile(ctx, r.client, file, sitefile.Parse); err != nil {
				return err
			}
		}
		mask, err := updateMask(cmd)
		if err != nil {
			return err
		}
		site.Name, site.Etag = name, w.etag
		put, err := shinglev1.NewSiteServiceClient(r).UpdateSite(ctx, &shinglev1.UpdateSiteRequest{
			Site: &site, UpdateMask: mask, ValidateOnly: w.dryRun, AllowMissing: true,
		})
		if err != nil {
			return err
		}
		return r.finish(ctx, w, put)
	})
}
