package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/envoyproc"
)

func readyCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ready",
		Short: "Say whether an Envoy is ready, or what is missing",
		Long: `Say whether an Envoy is ready, or what is missing. It exits with 0 only if it is.

This asks Envoy and not Shingle, so it needs no token.`,
		Example: "  shingle envoy ready --wait --timeout 30s",
		Args:    cobra.NoArgs,
	}
	var probe envoyproc.Probe
	flags := cmd.Flags()
	addressFlag(flags, &probe.Health, "health-addr", "Envoy's health port (default $ENVOY_HEALTH, else "+reachable(usualHealth).String()+")")
	addressFlag(flags, &probe.Admin, "admin-addr", `Envoy's admin interface, or "" (default $ENVOY_ADMIN, else `+usualAdmin.String()+")")
	wait := flags.Bool("wait", false, "keep asking until it is ready")
	timeout := flags.Duration("timeout", time.Minute, "how long to keep asking; implies --wait")

	// settle takes an address from its flag, or else from the URL that `shingle dev` exports.
	settle := func(addr *netip.AddrPort, flag, variable string, usual netip.AddrPort) (err error) {
		switch url := getenv(variable); {
		case flags.Changed(flag):
		case url == "":
			*addr = usual
		default:
			if *addr, err = parseAddress(strings.TrimSuffix(strings.TrimPrefix(url, "http://"), "/")); err != nil {
				return fmt.Errorf("%s: %w", variable, err)
			}
		}
		*addr = reachable(*addr)
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(settle(&probe.Health, "health-addr", "ENVOY_HEALTH", usualHealth), settle(&probe.Admin, "admin-addr", "ENVOY_ADMIN", usualAdmin))
		switch {
		case err != nil:
			return cli.UsageError(err)
		case !probe.Health.IsValid():
			return cli.UsageError(errors.New("--health-addr is empty, and only Envoy's health port can say that it is ready"))
		case *timeout <= 0:
			return cli.UsageError(errors.New("--timeout must be more than 0"))
		}
		if *wait || flags.Changed("timeout") && !flags.Changed("wait") {
			err = probe.Wait(cmd.Context(), *timeout)
		} else {
			err = probe.Check(cmd.Context())
		}
		if err != nil {
			return errors.New("this Envoy is not ready:\n  " + strings.ReplaceAll(err.Error(), "\n", "\n  "))
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "ready")
		return err
	}
	return cmd
}

// reachable returns where this machine reaches something that listens on addr.
func reachable(addr netip.AddrPort) netip.AddrPort {
	if addr.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr.Port())
	}
	return addr
}
