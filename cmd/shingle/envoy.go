package main

import (
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/internal/render"
)

func envoyCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{Use: "envoy", Short: "Set up an Envoy of your own"}
	cmd.AddCommand(bootstrapCommand(getenv))
	return cmd
}

func bootstrapCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bootstrap",
		Short: "Print the bootstrap file for an Envoy that Shingle serves",
		Example: `  shingle envoy bootstrap --https-addr :443 --http-addr :80 > envoy.json
  envoy -c envoy.json`,
		Args: cobra.NoArgs,
	}
	b := render.Bootstrap{
		XDS:   node.DefaultXDS,
		Admin: netip.MustParseAddrPort("127.0.0.1:9901"),
		Settings: render.Settings{
			HTTPS:  netip.MustParseAddrPort("0.0.0.0:443"),
			HTTP:   netip.MustParseAddrPort("0.0.0.0:80"),
			Tables: render.DefaultTables,
		},
	}
	if addr, err := netip.ParseAddrPort(getenv("SHINGLE_XDS")); err == nil {
		b.XDS = addr
	}
	flags := cmd.Flags()
	flags.StringVar(&b.NodeID, "node-id", "envoy", "the `name` by which Shingle reports on this Envoy")
	addressFlag(flags, &b.XDS, "xds-addr", "where Shingle serves xDS, if not at $SHINGLE_XDS")
	addressFlag(flags, &b.Settings.HTTPS, "https-addr", "where Envoy serves HTTPS")
	addressFlag(flags, &b.Settings.HTTP, "http-addr", `where Envoy redirects HTTP to HTTPS; "" for nowhere`)
	addressFlag(flags, &b.Admin, "admin-addr", `where Envoy's admin interface listens; "" for nowhere`)
	flags.Uint16Var(&b.Settings.PublicHTTPSPort, "public-https-port", 0, "the `port` that visitors are redirected to (default that of --https-addr)")
	flags.StringVar(&b.OriginRoots, "origin-roots", render.DefaultOriginRoots, "the `FILE`, on Envoy's machine, of the roots that verify origins")
	tablesFlag(flags, &b.Settings.Tables)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if b.Settings.PublicHTTPSPort == 0 {
			b.Settings.PublicHTTPSPort = b.Settings.HTTPS.Port()
		}
		file, err := b.JSON()
		if err != nil {
			return cli.UsageError(err)
		}
		_, err = cmd.OutOrStdout().Write(file)
		return err
	}
	return cmd
}
