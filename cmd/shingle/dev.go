package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/dev"
	"github.com/shingle-proxy/shingle/internal/render"
)

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run etcd, a shard, a local CA and Envoy on this machine",
		Long: `Run etcd, a shard, a local CA and Envoy on this machine, until interrupted.

Once all is ready, DIR/env appears. Source it to use the other commands.
An address that is not given gets its usual port, or any if that is taken.`,
		Example: "  shingle dev --data .shingle --envoy bin/envoy",
		Args:    cobra.NoArgs,
	}
	c := dev.Config{Settings: render.Settings{Tables: render.DefaultTables, Budget: render.DefaultBudget, IdleTimeout: render.DefaultIdleTimeout}}
	flags := cmd.Flags()
	flags.StringVar(&c.Dir, "data", ".shingle", "the `DIR` in which data is kept across restarts")
	flags.StringVar(&c.Envoy, "envoy", "", "the `PATH` of Envoy 1.40 or later (default $SHINGLE_ENVOY, else envoy beside shingle or on PATH)")
	flags.IntVar(&c.Workers, "envoy-workers", 2, "Envoy's worker threads; 0 for one a core")
	flags.BoolVar(&c.Sample, "sample", false, "serve a sample domain from a built-in origin")
	addressFlag(flags, &c.API, "api-addr", "where the admin API listens (usually 127.0.0.1:7700)")
	addressFlag(flags, &c.XDS, "xds-addr", "where Envoys connect (usually 127.0.0.1:7701)")
	addressFlag(flags, &c.HTTPS, "https-addr", "where Envoy serves HTTPS (usually 127.0.0.1:8443)")
	addressFlag(flags, &c.HTTP, "http-addr", "where Envoy redirects HTTP (usually 127.0.0.1:8080)")
	addressFlag(flags, &c.Health, "health-addr", "where Envoy answers /ready and /live (usually any port of 127.0.0.1)")
	addressFlag(flags, &c.DNS, "dns-addr", "the DNS resolver to ask; without it, domains' DNS is never checked")
	checkOwnership := ownershipFlags(flags, &c.Edge, &c.Reserved)
	issuer := choiceFlag(flags, "issuer", "who issues certificates that are not uploaded", "local", "acme")
	checkACME := acmeFlags(flags)
	visitorFlags(flags, &c.Settings)
	holdingFlags(flags, &c.Settings)
	allowOriginsFlag(flags, &c.AllowOrigins)
	logger := logFlags(flags)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if err := checkOwnership(); err != nil {
			return err
		}
		if c.ACME, err = checkACME(*issuer, c.Edge); err != nil {
			return err
		}
		if c.ACME != nil && c.Sample {
			return cli.UsageError(errors.New("--sample needs --issuer local, as no CA issues for its name"))
		}
		if !c.Edge.IsZero() && !c.DNS.IsValid() {
			return cli.UsageError(errors.New("--cname-target and --edge-ips need --dns-addr, the resolver to check domains against"))
		}
		c.Out, c.EnvoyLog, c.Log = cmd.OutOrStdout(), cmd.ErrOrStderr(), logger(cmd.ErrOrStderr())
		return dev.Run(cmd.Context(), c)
	}
	return cmd
}
