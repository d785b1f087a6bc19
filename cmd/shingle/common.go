package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/internal/pki"
)

// commonFlags adds the flags that shards and routers share. The function that it returns
// fills in the rest of c, and unless it fails, leaves c for the caller to close.
func commonFlags(flags *pflag.FlagSet, c *node.Common, role pki.Role, defaultID string) func(*cobra.Command) error {
	xds, metrics := node.DefaultXDS, netip.AddrPort{}
	nameFlag(flags, &c.ID, "id", "its name in the cluster, which no other may have (default "+defaultID+")")
	addressFlag(flags, &xds, "xds-addr", "where Envoys connect")
	addressFlag(flags, &metrics, "metrics-addr", "where GET /metrics serves Prometheus, with no authentication")
	addressFlag(flags, &c.DNS, "dns-addr", "the DNS resolver to ask, such as 10.0.0.2:53 (default the system's)")
	allowOriginsFlag(flags, &c.Origins.Allow)
	logger, security := logFlags(flags), securityFlags(flags, role)

	return func(cmd *cobra.Command) (err error) {
		c.Log = logger(cmd.ErrOrStderr())
		if c.Security, err = security(c.Log); err != nil {
			return err
		}
		if c.XDS, err = c.Security.Listen("xDS", xds); err != nil || !metrics.IsValid() {
			return err
		}
		if c.Metrics, err = net.Listen("tcp", metrics.String()); err != nil {
			c.Close()
			return fmt.Errorf("metrics: %w", err)
		}
		return nil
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
