package main

import (
	"errors"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/internal/node/standalone"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

func devCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Try Shingle on this machine, on loopback and with a local CA",
		Long: `Run etcd, a shard, a local CA and Envoy on this machine, until interrupted.

Once all is ready, DIR/env appears. Source it to use the other commands.
An address that is not given gets its default port, or any if that is taken.`,
		Example: "  shingle dev --data .shingle --envoy bin/envoy",
		Args:    cobra.NoArgs,
	}
	c := standalone.Config{Name: cmd.Use, Dir: ".shingle", Workers: 2, Greet: true}
	c.API.AddrPort = node.DefaultAPI
	if pki.KnowsUsers { // elsewhere only a Unix socket keeps other users from the keys
		c.XDS.AddrPort = node.DefaultXDS
	}
	c.HTTPS.AddrPort, c.HTTP.AddrPort = netip.MustParseAddrPort("127.0.0.1:8443"), netip.MustParseAddrPort("127.0.0.1:8080")
	c.Health.AddrPort, c.Admin.AddrPort = standalone.AnyPort, standalone.AnyPort
	c.Shard.Origins.Allow = origin.Loopback()
	flags := cmd.Flags()
	serve := machineFlags(flags, &c, standalone.AnyPort, "local", "acme", "none")
	addressFlag(flags, &c.XDS.AddrPort, "xds-addr", "where further Envoys of the same user connect, on Linux")
	flags.BoolVar(&c.Sample, "sample", false, "serve a sample domain from a built-in origin")
	flags.Lookup("dns-addr").Usage = "the DNS resolver to ask; without it, domains' DNS is never checked"

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case c.Sample && flags.Lookup("issuer").Value.String() != "local":
			return cli.UsageError(errors.New("--sample needs --issuer local, as no other CA issues for its name"))
		case c.Sample && c.APICert.CertFile != "":
			return cli.UsageError(errors.New("--sample needs an API without TLS"))
		case !c.Shard.Edge.IsZero() && !c.Shard.DNS.IsValid():
			return cli.UsageError(errors.New("--cname-target and --edge-ips need --dns-addr, the resolver to check domains against"))
		}
		for name, addr := range map[string]*standalone.Address{"api-addr": &c.API, "xds-addr": &c.XDS, "https-addr": &c.HTTPS, "http-addr": &c.HTTP} {
			addr.OrAny = !flags.Changed(name)
		}
		return serve(cmd)
	}
	return cmd
}
