package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
	"github.com/shingle-proxy/shingle/internal/node/standalone"
)

const reloadFlag = "reload"

func standaloneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "standalone",
		Short: "Run Shingle in production on one machine: etcd, a shard and Envoy",
		Long: `Run Shingle in production on one machine: an embedded etcd, a shard, and an Envoy that is
restarted if it fails and drained before it stops.

The first start makes a key, DIR/key, of which you must keep a copy, and an operator's token, DIR/token.`,
		Example: "  shingle standalone --config /etc/shingle/shingle.yaml",
		Args:    cobra.NoArgs,
	}
	c := standalone.Config{Name: cmd.Use, Dir: "/var/lib/shingle"}
	c.API.AddrPort = node.DefaultAPI
	c.HTTPS.AddrPort, c.HTTP.AddrPort = netip.MustParseAddrPort("[::]:443"), netip.MustParseAddrPort("[::]:80")
	c.Health.AddrPort = netip.MustParseAddrPort("127.0.0.1:9902")
	serve := machineFlags(cmd.Flags(), &c, netip.AddrPort{}, "acme", "local", "none")
	cmd.Flags().Bool(reloadFlag, false, "have the running service become the shingle and the Envoy that are installed now, with these settings, and refuse no connection")
	cmd.Flags().DurationVar(&c.ReloadDrainTimeout, "reload-drain-timeout", 5*time.Minute, "how long the Envoy that a reload replaces goes on with its connections")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if c.ReloadDrainTimeout < time.Second {
			return cli.UsageError(errors.New("--reload-drain-timeout must be at least 1s"))
		}
		return serve(cmd)
	}
	return cmd
}

// machineFlags adds the flags that standalone and dev share, whose defaults are in c, setup and the
// first of the issuers. The function that it returns checks them, and serves.
func machineFlags(flags *pflag.FlagSet, c *standalone.Config, setup netip.AddrPort, issuers ...string) func(*cobra.Command) error {
	flags.StringVar(&c.Dir, "data", c.Dir, "the `DIR` in which everything is kept")
	flags.StringVar(&c.KeyFile, "key-file", "", "the `FILE` of the key that seals private keys, which is made with a new store if it is missing (default DIR/key)")
	etcdQuotaFlag(flags, &c.EtcdQuota)
	addressFlag(flags, &c.API.AddrPort, "api-addr", "where the admin API listens; off loopback it needs --api-cert-file")
	flags.StringVar(&c.APICert.CertFile, "api-cert-file", "", "serve the admin API over TLS, with the certificate chain in this `FILE`")
	flags.StringVar(&c.APICert.KeyFile, "api-key-file", "", "the `FILE` of that certificate's private key")
	supervisedEnvoyFlags(flags, c)

	shard := &c.Shard
	var probes netip.AddrPort
	addressFlag(flags, &probes, "probe-addr", "where Shingle itself answers GET /healthz and GET /livez")
	addressFlag(flags, &shard.DNS, "dns-addr", "the DNS resolver to ask, such as 10.0.0.2:53 (default the system's)")
	allowOriginsFlag(flags, &shard.Origins.Allow)
	shard.Quota = tenantQuotaFlag(flags)
	retentionFlags(flags, &shard.Retention)
	checkRetention := usageRetentionFlags(flags, &shard.UsageRetention)
	checkOwnership, listenDNS := ownershipFlags(flags, &shard.Edge, &shard.Reserved), challengeFlags(flags, &shard.ChallengeZone)
	checkSetup, listenSetup := setupFlags(flags, &shard.Setup, setup)
	issuer, checkACME := choiceFlag(flags, "issuer", "who issues certificates that are not uploaded", issuers...), acmeFlags(flags)
	checkSSO := ssoFlags(flags)
	logger, openTelemetry := logFlags(flags), telemetryFlags(flags)
	flags.VisitAll(func(f *pflag.Flag) { f.Usage = strings.TrimSuffix(f.Usage, "; give every shard the same") })

	return func(cmd *cobra.Command) (err error) {
		switch {
		case c.Dir == "":
			return cli.UsageError(errors.New("--data is required"))
		case (c.APICert.CertFile == "") != (c.APICert.KeyFile == ""):
			return cli.UsageError(errors.New("--api-cert-file and --api-key-file go together; give both"))
		case c.Workers < 0 || c.DrainTimeout < 0:
			return cli.UsageError(errors.New("--envoy-workers and --drain-timeout must not be negative"))
		case c.MaxConnections == 0:
			return cli.UsageError(errors.New("--max-connections must be at least 1"))
		case !shard.ChallengeZone.IsZero() && !flags.Changed("challenge-addr"):
			return cli.UsageError(errors.New("--challenge-zone needs --challenge-addr and --challenge-ns, as there is no other shard to serve it"))
		}
		if err := errors.Join(c.CheckAddresses(), checkOwnership(), checkRetention(), checkSetup()); err != nil {
			return cli.UsageError(err)
		}
		shard.ACME, err = checkACME(*issuer, shard.Edge)
		if err != nil {
			return err
		}
		shard.SSO, err = checkSSO()
		if err != nil {
			return err
		}
		c.LocalCA, c.Out, shard.Log = *issuer == "local", cmd.OutOrStdout(), logger(cmd.ErrOrStderr())
		c.MaxMemory = maxMemory(c.MaxMemory, c.Settings.Budget)
		if reload, _ := flags.GetBool(reloadFlag); reload { // dev has no such flag
			return standalone.Reload(cmd.Context(), *c)
		}
		shard.Health, err = listenIfSet("probes", probes)
		if err != nil {
			return err
		}
		shard.ChallengeDNS, err = listenDNS()
		if err != nil {
			return err
		}
		defer shard.ChallengeDNS.Close()
		if err := listenSetup(); err != nil {
			return err
		}
		defer shard.Setup.Close()
		shard.Telemetry, err = openTelemetry()
		if err != nil {
			return err
		}
		defer shard.Close()
		return standalone.Run(cmd.Context(), *c)
	}
}

func supervisedEnvoyFlags(flags *pflag.FlagSet, c *standalone.Config) {
	c.Settings = render.Settings{Tables: render.DefaultTables, Budget: render.DefaultBudget, IdleTimeout: render.DefaultIdleTimeout}
	flags.StringVar(&c.Envoy, "envoy", "", "the `PATH` of Envoy 1.40 or later (default envoy beside shingle, else on PATH)")
	flags.IntVar(&c.Workers, "envoy-workers", c.Workers, "Envoy's worker threads; 0 for one a core")
	addressFlag(flags, &c.HTTPS.AddrPort, "https-addr", "where Envoy serves HTTPS")
	addressFlag(flags, &c.HTTP.AddrPort, "http-addr", "where Envoy answers ACME challenges and redirects HTTP, or off")
	addressFlag(flags, &c.Health.AddrPort, "health-addr", "where Envoy answers /ready and /live")
	addressFlag(flags, &c.Admin.AddrPort, "admin-addr", "a loopback address for Envoy's admin interface, open to every user of the machine; without one it is at DIR/sockets/admin")
	flags.Uint16Var(&c.Settings.PublicHTTPSPort, "public-https-port", 0, "the `port` that visitors are redirected to (default that of --https-addr)")
	flags.StringVar(&c.OriginRoots, "origin-roots", "", "the `FILE` of the roots that verify origins (default the system's)")
	flags.Uint32Var(&c.MaxConnections, "max-connections", render.DefaultMaxConnections, "the `number` of visitors' connections that Envoy accepts at once")
	flags.DurationVar(&c.DrainTimeout, "drain-timeout", 10*time.Second, "how long Envoy's last requests get when it is told to stop")
	memoryFlag(flags, &c.MaxMemory)
	visitorFlags(flags, &c.Settings)
	tlsFlags(flags, &c.Settings)
	placeFlags(flags, &c.Settings)
	usageIntervalFlag(flags, &c.Settings)
	holdingFlags(flags, &c.Settings)
}

func etcdQuotaFlag(flags *pflag.FlagSet, quota *int64) {
	*quota = etcdembed.DefaultQuota
	flags.Var(&value{kind: "size", text: fmt.Sprintf("%dGiB", *quota>>30), parse: func(text string) error {
		size := parseSize(text)
		*quota = int64(size)
		if size < 16<<20 || size > 1<<40 {
			return errors.New("want a size from 16MiB to 1TiB, such as 8GiB")
		}
		return nil
	}}, "etcd-quota", "how large the embedded etcd's database may grow")
}
