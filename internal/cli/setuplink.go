package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func setupLinkCommand(r resource[*shinglev1.Domain]) *cobra.Command {
	cmd := r.describe("setup-link", "Print a link to a page that walks the domain's owner through DNS")
	cmd.Example += "\n  shingle domain setup-link example.com --with-www --ttl 1h --embed-origin https://app.example.net"
	var ttl time.Duration
	req := &shinglev1.CreateSetupLinkRequest{Brand: new(shinglev1.Brand)}
	flags := cmd.Flags()
	flags.BoolVar(&req.WithWww, "with-www", false, "show an apex and its www together")
	flags.Var(durationFlag(&ttl), "ttl", "the `duration` for which the link works, up to 30d (default 7d)")
	flags.Var(textFlag(&req.Brand.DisplayName), "brand-name", "the platform's `name` on the page (default the deployment's)")
	flags.Var(textFlag(&req.Brand.LogoUrl), "brand-logo", "the HTTPS `URL` of its logo (default the deployment's)")
	flags.Var(textFlag(&req.Brand.Color), "brand-color", "its `color`, such as 0a66c2 (default the deployment's)")
	flags.StringSliceVar(&req.EmbedOrigins, "embed-origin", nil, "an `origin` that may show the page in a frame; may be repeated")
	return r.command(cmd, func(ctx context.Context, name string) error {
		if req.Name = name; ttl != 0 {
			req.Ttl = durationpb.New(ttl)
		}
		link, err := shinglev1.NewSetupServiceClient(r).CreateSetupLink(ctx, req)
		if err != nil {
			return err
		}
		if r.output == formatJSON {
			return printJSON(r.env.Stdout, link)
		}
		if _, err := fmt.Fprintln(r.env.Stdout, printable(link.GetUrl())); err != nil {
			return err
		}
		return printFacts(r.env.Stderr, []detail{ // for the person, not for $(...)
			fact("Shows", link.GetHostnames()...), fact("Expires", timestamp(link.GetExpireTime())),
		})
	})
}
