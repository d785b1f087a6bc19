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
	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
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
	flags := cmd.Flags()
	find := probeFlags(flags, getenv)
	wait := flags.Bool("wait", false, "keep asking until it is ready")
	timeout := flags.Duration("timeout", time.Minute, "how long to keep asking; implies --wait")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		probe, err := find()
		switch {
		case err != nil:
			return err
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

func liveCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "live",
		Short: "Say whether an Envoy is working, for a liveness probe",
		Long: `Say whether an Envoy is working, for a liveness probe. It exits with 0 only if it is.

One that is waiting for Shingle is, though its health port is closed: a restart would not help it.`,
		Example: "  shingle envoy live",
		Args:    cobra.NoArgs,
	}
	find := probeFlags(cmd.Flags(), getenv)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		probe, err := find()
		if err != nil {
			return err
		}
		if err := probe.Live(cmd.Context()); err != nil {
			return fmt.Errorf("this Envoy is not live: %w", err)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "live")
		return err
	}
	return cmd
}

func drainCommand(getenv func(string) string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain",
		Short: "Take an Envoy out of service, so that stopping it loses no request",
		Long: `Take an Envoy out of service, so that stopping it loses no request.

It fails /ready, waits for load balancers to notice, closes the HTTPS and HTTP ports, and
waits for the requests that are open, and then for Envoy's next report of its traffic. It exits
with 0 only if both came about. Envoy goes on running, and takes no visitor until it is restarted.`,
		Example: "  shingle envoy drain --delay 15s --timeout 1m",
		Args:    cobra.NoArgs,
	}
	var d envoyproc.Drain
	flags := cmd.Flags()
	admin := envoyAddressFlag(flags, getenv, "admin-addr", "Envoy's admin interface", "ENVOY_ADMIN", usualAdmin)
	flags.DurationVar(&d.Delay, "delay", 15*time.Second, "how long Envoy goes on accepting visitors after /ready has begun to fail")
	flags.DurationVar(&d.Timeout, "timeout", time.Minute, "how long their requests then have to end")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		d.Admin, err = admin()
		switch {
		case err != nil:
			return cli.UsageError(err)
		case !d.Admin.IsValid():
			return cli.UsageError(errors.New("--admin-addr is empty, and only Envoy's admin interface can drain it"))
		case d.Delay < 0 || d.Timeout < 0:
			return cli.UsageError(errors.New("--delay and --timeout must not be negative"))
		}
		if err := d.Run(cmd.Context()); err != nil {
			return fmt.Errorf("this Envoy has not drained: %w", err)
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "drained")
		return err
	}
	return cmd
}

// probeFlags adds the flags that say where an Envoy is, and returns the function that reads them.
func probeFlags(flags *pflag.FlagSet, getenv func(string) string) func() (envoyproc.Probe, error) {
	health := envoyAddressFlag(flags, getenv, "health-addr", "Envoy's health port", "ENVOY_HEALTH", usualHealth)
	admin := envoyAddressFlag(flags, getenv, "admin-addr", `Envoy's admin interface, or ""`, "ENVOY_ADMIN", usualAdmin)
	return func() (p envoyproc.Probe, err error) {
		p.Health, err = health()
		if err != nil {
			return p, cli.UsageError(err)
		}
		p.Admin, err = admin()
		if err != nil {
			return p, cli.UsageError(err)
		}
		if !p.Health.IsValid() {
			return p, cli.UsageError(errors.New("--health-addr is empty, and only Envoy's health port can say how it is"))
		}
		return p, nil
	}
}

// envoyAddressFlag takes an address from its flag, or else from the URL that `shingle dev` exports.
func envoyAddressFlag(flags *pflag.FlagSet, getenv func(string) string, name, usage, variable string, usual netip.AddrPort) func() (netip.AddrPort, error) {
	var addr netip.AddrPort
	addressFlag(flags, &addr, name, fmt.Sprintf("%s (default $%s, else %s)", usage, variable, reachable(usual)))
	return func() (_ netip.AddrPort, err error) {
		switch url := getenv(variable); {
		case flags.Changed(name):
		case url == "":
			addr = usual
		default:
			addr, err = parseAddress(strings.TrimSuffix(strings.TrimPrefix(url, "http://"), "/"))
			if err != nil {
				return addr, fmt.Errorf("%s: %w", variable, err)
			}
		}
		return reachable(addr), nil
	}
}

// reachable returns where this machine reaches something that listens on addr.
func reachable(addr netip.AddrPort) netip.AddrPort {
	if addr.Addr().IsUnspecified() {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), addr.Port())
	}
	return addr
}
