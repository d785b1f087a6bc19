package main

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/acme/challenge/respond"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// challengeFlags adds the flags of the zone for DNS-01. The function that it returns
// opens the zone's server, which is nil if this process has none, for the caller to close.
func challengeFlags(flags *pflag.FlagSet, zone *hostname.Name) func() (*respond.DNS, error) {
	var addr netip.AddrPort
	var servers []hostname.Name
	flags.Var(&value{kind: "name", parse: func(text string) (err error) {
		*zone, err = exactName(text)
		if err == nil && len(zone.String()) > challenge.MaxZone {
			return fmt.Errorf("want at most %d characters, to leave room for the names in it", challenge.MaxZone)
		}
		return err
	}}, "challenge-zone", "the DNS zone, such as acme.platform.example, that turns on DNS-01; give every shard the same")
	addressFlag(flags, &addr, "challenge-addr", "where --challenge-zone is served, over UDP and TCP")
	listFlag(flags, &servers, exactName, "names", "challenge-ns", "the name servers of --challenge-zone, as its parent lists them, with commas between")

	return func() (*respond.DNS, error) {
		switch {
		case !addr.IsValid() && len(servers) == 0:
			return nil, nil
		case !addr.IsValid() || len(servers) == 0 || zone.IsZero():
			return nil, cli.UsageError(errors.New("to serve the challenge zone, give all of --challenge-zone, --challenge-addr and --challenge-ns"))
		}
		for _, server := range servers {
			if strings.HasSuffix("."+server.String(), "."+zone.String()) {
				return nil, cli.UsageError(fmt.Errorf("--challenge-ns %s is in the zone, which has no addresses; use a name outside it", server))
			}
		}
		return respond.ListenDNS(respond.Zone{Name: *zone, Servers: servers}, addr)
	}
}

func exactName(text string) (hostname.Name, error) {
	name, err := hostname.Parse(strings.TrimSpace(text))
	if err == nil && name.IsWildcard() {
		return hostname.Name{}, errors.New("want a name that is not a wildcard")
	}
	return name, err
}
