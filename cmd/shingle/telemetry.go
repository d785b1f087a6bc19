package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/telemetry"
)

// gRPC's logger can be set safely only before anything has used gRPC.
func init() { telemetry.CaptureLogs() }

// telemetryFlags adds the flags for metrics and profiles. The function that it returns
// reads the OTEL_ variables and opens the ports, and unless it fails, leaves its result
// for the caller to close.
func telemetryFlags(flags *pflag.FlagSet) func() (telemetry.Config, error) {
	var metrics, profiles netip.AddrPort
	addressFlag(flags, &metrics, "metrics-addr", "where GET /metrics serves Prometheus, with no authentication")
	addressFlag(flags, &profiles, "pprof-addr", "where /debug/pprof/ serves Go's profiles, with no authentication; keep it private")

	return func() (telemetry.Config, error) {
		c, prometheus, err := telemetry.FromEnvironment()
		if err != nil {
			return c, cli.UsageError(err)
		}
		if prometheus != "" && !metrics.IsValid() {
			metrics, err = parseAddress(prometheus)
			if err != nil {
				return c, cli.UsageError(errors.New("OTEL_EXPORTER_PROMETHEUS_HOST: want an IP address or localhost"))
			}
		}
		c.Metrics, err = listenIfSet("metrics", metrics)
		if err != nil {
			return c, err
		}
		c.Profiles, err = listenIfSet("pprof", profiles)
		if err != nil {
			c.Close()
		}
		return c, err
	}
}

// listenIfSet returns nil for the zero address.
func listenIfSet(what string, addr netip.AddrPort) (net.Listener, error) {
	if !addr.IsValid() {
		return nil, nil
	}
	l, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	return l, nil
}
