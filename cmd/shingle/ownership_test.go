package main

import (
	"io"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/cli"
)

func TestBadOwnershipFlagsAreRefusedBeforeAnythingStarts(t *testing.T) {
	for line, want := range map[string]string{
		"shard --edge-ips 127.0.0.1:443":                           "with no port",
		"shard --edge-ips ::":                                      "want IP addresses",
		"shard --cname-target *.platform.test":                     "not a wildcard",
		"shard --cname-target " + strings.Repeat("a.", 115) + "io": "at most 228",
		"shard --reserved-names a.test,,b.test":                    "is empty",
		"shard --old-edge-ips 127.0.0.1":                           "need --cname-target or --edge-ips",
		"dev --edge-ips 127.0.0.1":                                 "need --dns-addr",
	} {
		var stderr strings.Builder
		args := append(strings.Fields(line), "--data", t.TempDir())
		code := run(t.Context(), args, cli.Env{Stdout: io.Discard, Stderr: &stderr, Getenv: func(string) string { return "" }})
		if code != 2 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: got exit %d and %q, want %q", line, code, stderr.String(), want)
		}
	}
}
