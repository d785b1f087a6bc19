package main

import (
	"cmp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

func TestBadChallengeFlagsAreNamed(t *testing.T) {
	const zone, addr = "--challenge-zone acme.example.com ", "--challenge-addr 127.0.0.1:0 "
	for line, want := range map[string]string{
		zone + addr:                                              "give all of",
		zone + "--challenge-ns ns.example.com":                   "give all of",
		addr + "--challenge-ns ns.example.com":                   "give all of",
		zone + addr + "--challenge-ns ns.acme.example.com":       "is in the zone",
		"--challenge-zone *.example.com":                         "not a wildcard",
		"--challenge-zone " + strings.Repeat("a.", 110) + "test": "leave room",
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		listen := challengeFlags(flags, new(hostname.Name))
		parsing := flags.Parse(strings.Fields(line))
		server, listening := listen()
		server.Close()
		if err := cmp.Or(parsing, listening); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
