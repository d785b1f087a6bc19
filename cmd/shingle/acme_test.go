package main

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
)

func TestACMEFlags(t *testing.T) {
	keyFile := filepath.Join(t.TempDir(), "eab")
	if err := os.WriteFile(keyFile, []byte("+/8=\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	const agreed = "--acme-directory https://ca.example/dir --acme-agree-terms "
	edge := dnscheck.Edge{Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}}
	for _, tt := range []struct {
		issuer, line string
		edge         dnscheck.Edge
		want         string
	}{
		{"acme", agreed + "--acme-eab-key-id id --acme-eab-key-file " + keyFile, edge, "key -_8"},
		{"local", agreed, edge, "needs --issuer acme"},
		{"acme", "--acme-agree-terms", edge, "needs --acme-directory"},
		{"acme", "--acme-directory https://ca.example/dir", edge, "needs --acme-agree-terms"},
		{"acme", "--acme-directory http://ca.example/dir", edge, "want the https URL"},
		{"acme", agreed, dnscheck.Edge{}, "needs --cname-target or --edge-ips"},
		{"acme", agreed + "--acme-eab-key-id id", edge, "go together"},
		{"acme", agreed + "--acme-email nobody", edge, "want an email address"},
		{"acme", agreed + "--acme-ca-file " + keyFile, edge, "--acme-ca-file"},
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		check, got := acmeFlags(flags), ""
		if err := flags.Parse(strings.Fields(tt.line)); err != nil {
			got = err.Error()
		} else if a, err := check(tt.issuer, tt.edge); err != nil {
			got = err.Error()
		} else {
			got = "key " + a.Binding.MACKey
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %q, want %q", tt.line, got, tt.want)
		}
	}
}
