package main

import (
	"errors"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/node"
)

// commonFlags adds the flags that shards and routers share. The function that it returns
// fills in the rest of c, and unless it fails, leaves c for the caller to close.
func commonFlags(flags *pflag.FlagSet, c *node.Common, role pki.Role, defaultID string) func(*cobra.Command) error {
	xds, health := node.DefaultXDS, netip.AddrPort{}
	nameFlag(flags, &c.ID, "id", "its name in the cluster, which no other may have (default "+defaultID+")")
	addressFlag(flags, &xds, "xds-addr", "where Envoys connect")
	addressFlag(flags, &health, "health-addr", "where GET /healthz says whether the process is ready, and GET /livez that it is alive")
	addressFlag(flags, &c.DNS, "dns-addr", "the DNS resolver to ask, such as 10.0.0.2:53 (default the system's)")
	allowOriginsFlag(flags, &c.Origins.Allow)
	openLedger := usageDatabaseFlag(flags)
	logger, security, telemetry := logFlags(flags), securityFlags(flags, role), telemetryFlags(flags)

	return func(cmd *cobra.Command) (err error) {
		c.Log = logger(cmd.ErrOrStderr())
		c.Security, err = security(c.Log)
		if err != nil {
			return err
		}
		c.Telemetry, err = telemetry()
		if err != nil {
			return err
		}
		c.Ledger, err = openLedger()
		if err == nil {
			c.XDS, err = c.Security.Listen("xDS", xds)
		}
		if err == nil {
			c.Health, err = listenIfSet("health", health)
		}
		if err != nil {
			c.Close()
		}
		return err
	}
}

func nameFlag(flags *pflag.FlagSet, target *string, name, usage string) {
	flags.Var(&value{kind: "name", parse: func(text string) error {
		if len(text) > 253 || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return errors.New("want up to 253 printable ASCII characters, with no space")
		}
		*target = text
		return nil
	}}, name, usage)
}
