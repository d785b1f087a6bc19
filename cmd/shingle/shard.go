package main

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/shard/fleet"
	"github.com/shingle-proxy/shingle/store"
)

func shardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "shard",
		Short:   "Hold a share of a store in your own etcd, and serve the admin API and Envoy",
		Example: "  shingle shard --etcd 127.0.0.1:2379 --key-file shingle.key --data /var/lib/shingle",
		Args:    cobra.NoArgs,
	}
	var c node.Shard
	api, link := node.DefaultAPI, node.DefaultLink
	flags := cmd.Flags()
	location := storeFlags(flags)
	common := commonFlags(flags, &c.Common, pki.Shard, "its advertised address")
	flags.StringVar(&c.Dir, "data", "", "the `DIR` in which the shard keeps its copy (required)")
	nameFlag(flags, &c.Zone, "zone", "what the shard may fail together with; a partition's two holders are in different zones")
	checkOwnership := ownershipFlags(flags, &c.Edge, &c.Reserved)
	addressFlag(flags, &api, "api-addr", "where the admin API listens")
	addressFlag(flags, &link, "link-addr", "where routers and other shards connect")
	hostPortFlag(flags, &c.Address, "advertise-addr", "the host and port at which routers and other shards reach --link-addr, if not the same")
	hostPortFlag(flags, &c.FallbackAddress, "advertise-fallback-addr", "a name and port that they try too while etcd is down, for a shard whose address changes when it restarts")
	flags.DurationVar(&c.DropAfter, "drop-after", 5*time.Minute, "how long another shard keeps its partitions once it has stopped")
	flags.DurationVar(&c.ForgetAfter, "forget-after", fleet.DefaultForgetAfter, "how long a router or Envoy that has gone without a goodbye holds up waits")
	flags.DurationVar(&c.HandoverTimeout, "handover-timeout", 20*time.Second, "how long to wait, when told to stop, for others to load partitions that would have no holder")
	c.Quota = tenantQuotaFlag(flags)
	flags.BoolVar(&c.Countries, "countries", false, "let policies name countries, as every Envoy has a --country-database; give every shard the same")
	retentionFlags(flags, &c.Retention)
	checkRetention := usageRetentionFlags(flags, &c.UsageRetention)
	listenDNS := challengeFlags(flags, &c.ChallengeZone)
	checkSetup, listenSetup := setupFlags(flags, &c.Setup, netip.AddrPort{})
	issuer := choiceFlag(flags, "issuer", "who issues certificates that are not uploaded", "none", "local", "acme")
	checkACME, checkSSO := acmeFlags(flags), ssoFlags(flags)

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case c.Dir == "":
			return cli.UsageError(errors.New("--data is required"))
		case c.Address == "" && link.Addr().IsUnspecified():
			return cli.UsageError(errors.New("--link-addr is on every interface, so give --advertise-addr for others to dial"))
		case c.DropAfter <= 0 || c.ForgetAfter <= 0 || c.HandoverTimeout <= 0:
			return cli.UsageError(errors.New("--drop-after, --forget-after and --handover-timeout must be positive"))
		}
		if err := cmp.Or(checkOwnership(), checkRetention(), checkSetup()); err != nil {
			return err
		}
		c.ACME, err = checkACME(*issuer, c.Edge)
		if err != nil {
			return err
		}
		c.SSO, err = checkSSO()
		if err != nil {
			return err
		}
		return location.open(func(s *store.Store) (err error) {
			if err := common(cmd); err != nil {
				return err
			}
			defer c.Close()
			c.API, err = c.Security.Listen("the admin API", api)
			if err != nil {
				return err
			}
			defer c.API.Close()
			c.Link, err = c.Security.Listen("the shard link", link)
			if err != nil {
				return err
			}
			defer c.Link.Close()
			c.ChallengeDNS, err = listenDNS()
			if err != nil {
				return err
			}
			defer c.ChallengeDNS.Close()
			if err := listenSetup(); err != nil {
				return err
			}
			defer c.Setup.Close()

			c.Store, c.Address = s, cmp.Or(c.Address, c.Link.Addr().String())
			c.ID = cmp.Or(c.ID, c.Address)
			if *issuer == "local" {
				c.Issuer = issuing.NewLocal(s)
			}
			return node.RunShard(cmd.Context(), c)
		})
	}
	return cmd
}

func tenantQuotaFlag(flags *pflag.FlagSet) *shinglev1.Quota {
	q := quota.Defaults()
	var defaults []string
	for _, l := range quota.Limits() {
		n, _ := l.In(q)
		defaults = append(defaults, l.String()+"="+l.Format(n))
	}
	flags.Var(&value{kind: "limits", text: strings.Join(defaults, ","), parse: func(text string) error {
		_, err := quota.Parse(text, q)
		return err
	}}, "tenant-quota", "the limits of a tenant that has none of its own, as LIMIT=N or LIMIT=unlimited; give every shard the same")
	return q
}

// hostPortFlag drops brackets that are not needed, which a template adds for an address of either family.
func hostPortFlag(flags *pflag.FlagSet, address *string, name, usage string) {
	flags.Var(&value{kind: "address", parse: func(text string) error {
		host, port, _ := net.SplitHostPort(text)
		*address = net.JoinHostPort(host, port)
		return checkHostPort(text)
	}}, name, usage)
}

func checkHostPort(text string) error {
	if host, port, err := net.SplitHostPort(text); err != nil || host == "" || port == "" || len(text) > 260 {
		return errors.New("want a host and a port, such as shard-0.example.net:7702")
	}
	return nil
}
