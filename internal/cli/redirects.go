package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/cli/redirectfile"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

func redirectsCommand(c *client) *cobra.Command {
	put := &cobra.Command{
		Use: "put FILE", Short: "Replace the redirects of a domain or a site with those in a CSV file",
		Long: "Replace the redirects of a domain or a site with those in a CSV file, or - for standard input.\n" +
			"Its columns are from, to and status. A file with any fault changes nothing.",
		Example: "  shingle redirects put --domain shop.example.com redirects.csv --wait",
		Args:    oneArgument, SuggestFor: []string{"set", "import", "add"},
	}
	remove := &cobra.Command{
		Use: "delete", Short: "Remove all the redirects of a domain or a site", Example: "  shingle redirects delete --domain shop.example.com --wait",
	}
	return c.group("redirects", "Manage lists of old URLs, and where they have gone",
		setRedirectsCommand(c, put, c.readRedirects),
		getRedirectsCommand(c),
		setRedirectsCommand(c, remove, func(context.Context, string, string) (*shinglev1.RedirectList, error) { return nil, nil }),
	)
}

func (c *client) readRedirects(ctx context.Context, resource, path string) (*shinglev1.RedirectList, error) {
	_, host, _ := strings.Cut(resource, "/domains/")
	domain, _ := hostname.Parse(host) // which is zero for a site
	return parseFile(ctx, c, path, func(file []byte) (*shinglev1.RedirectList, error) { return redirectfile.Parse(file, domain) })
}

// setRedirectsCommand has cmd write the list that read returns, given the command's argument.
func setRedirectsCommand(c *client, cmd *cobra.Command, read func(ctx context.Context, resource, arg string) (*shinglev1.RedirectList, error)) *cobra.Command {
	t, w := addTarget(c, cmd, false), newWrite(cmd, withEtag, withWait)
	cmd.RunE = c.run(func(ctx context.Context, arg string) error {
		name, err := t.name()
		if err != nil {
			return err
		}
		list, err := read(ctx, name, arg)
		if err != nil {
			return err
		}
		set, err := shinglev1.NewRulesServiceClient(c).SetRedirects(ctx, &shinglev1.SetRedirectsRequest{Resource: name, List: list, Etag: w.etag, ValidateOnly: w.dryRun})
		if err != nil {
			return err
		}
		return c.finishRules(ctx, w, set, fmt.Sprintf("%s has %s", describeTarget(set.GetResource()), textutil.Count(set.GetCount(), "redirect")))
	})
	return cmd
}

func getRedirectsCommand(c *client) *cobra.Command {
	cmd := &cobra.Command{
		Use: "get", Short: "Print the redirects of a domain or a site as CSV", SuggestFor: []string{"list", "export"},
		Example: "  shingle redirects get --domain shop.example.com > redirects.csv",
	}
	t := addTarget(c, cmd, false)
	cmd.RunE = c.run(func(ctx context.Context, _ string) error {
		name, err := t.name()
		if err != nil {
			return err
		}
		m, err := shinglev1.NewRulesServiceClient(c).GetRedirects(ctx, &shinglev1.GetRedirectsRequest{Resource: name})
		if err != nil {
			return err
		}
		if c.output == formatJSON {
			return printJSON(c.env.Stdout, m)
		}
		_, err = c.env.Stdout.Write(redirectfile.Format(m.GetList()))
		return err
	})
	return cmd
}
