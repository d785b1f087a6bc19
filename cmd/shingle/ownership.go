package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
)

// maxEdgeIPs bounds the records that every apex domain is shown with.
const maxEdgeIPs = 16

// ownershipFlags adds the flags for checking domains' DNS. The function that it returns
// fails if they do not agree.
func ownershipFlags(flags *pflag.FlagSet, edge *dnscheck.Edge, reserved *[]hostname.Name) func() error {
	flags.Var(&value{kind: "name", parse: func(text string) (err error) {
		edge.Target, err = exactName(text)
		if err == nil && len(edge.Target.String()) > dnscheck.MaxTarget {
			return fmt.Errorf("want at most %d characters, to leave room for a tenant's label", dnscheck.MaxTarget)
		}
		return err
	}}, "cname-target", "the name, such as edge.platform.example, beneath which each tenant has a CNAME target; it turns on DNS checks")
	listFlag(flags, &edge.Addresses, edgeIP, "ips", "edge-ips", "the edge's public addresses, for A and AAAA records; they turn on DNS checks")
	listFlag(flags, &edge.OldTargets, exactName, "names", "old-cname-targets", "CNAME targets that are no longer given out, but still lead to the edge")
	listFlag(flags, &edge.OldAddresses, edgeIP, "ips", "old-edge-ips", "addresses that are no longer given out, but still lead to the edge")
	listFlag(flags, reserved, exactName, "names", "reserved-names", "names that, with all beneath them, a tenant gets only by being vouched for")

	return func() error {
		switch {
		case edge.IsZero() && len(edge.OldAddresses)+len(edge.OldTargets) > 0:
			return cli.UsageError(errors.New("--old-cname-targets and --old-edge-ips need --cname-target or --edge-ips"))
		case len(edge.Addresses) > maxEdgeIPs:
			return cli.UsageError(fmt.Errorf("--edge-ips takes up to %d addresses; list the rest in --old-edge-ips", maxEdgeIPs))
		}
		slices.SortFunc(edge.Addresses, netip.Addr.Compare) // so that shards agree
		return nil
	}
}

// listFlag may be repeated, and takes commas.
func listFlag[T comparable](flags *pflag.FlagSet, list *[]T, parse func(string) (T, error), kind, name, usage string) {
	flags.Var(&value{kind: kind, parse: func(texts string) error {
		for text := range strings.SplitSeq(texts, ",") {
			item, err := parse(strings.TrimSpace(text))
			if err != nil {
				return err
			}
			if !slices.Contains(*list, item) {
				*list = append(*list, item)
			}
		}
		return nil
	}}, name, usage)
}

func edgeIP(text string) (netip.Addr, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || addr.IsUnspecified() || addr.Zone() != "" {
		return addr, errors.New("want IP addresses with no port, such as 192.0.2.1,2001:db8::1")
	}
	return addr.Unmap(), nil
}
