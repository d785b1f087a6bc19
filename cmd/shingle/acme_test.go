package main

import (
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli/settings"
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
		{"none", "--acme-fallback https://b.example", edge, "needs --issuer acme"},
		{"acme", agreed + "--acme-fallback https://ca.example/dir", edge, "given twice"},
		{"acme", agreed + "--acme-fallback directory=https://b.example,directory=https://c.example", edge, "directory is given twice"},
		{"acme", agreed + "--acme-fallback profile=short", edge, "want a directory"},
		{"acme", agreed + "--acme-fallback https://b.example,eab-key-id=id", edge, "go together"},
		{"acme", agreed + "--acme-fallback https://b.example,order=1/1h", edge, `no key "order"`},
		{"acme", agreed + "--acme-fallback https://b.example,orders=many", edge, `orders is "many"`},
		{"acme", agreed + strings.Repeat("--acme-fallback https://b.example ", 8), edge, "the limit is 7"},
		{"acme", agreed + "--acme-ca-file " + keyFile, edge, "--acme-ca-file"},
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		check, got := acmeFlags(flags), ""
		if err := flags.Parse(strings.Fields(tt.line)); err != nil {
			got = err.Error()
		} else if a, err := check(tt.issuer, tt.edge); err != nil {
			got = err.Error()
		} else {
			got = "key " + a.CAs[0].Binding.MACKey
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %q, want %q", tt.line, got, tt.want)
		}
	}
}

func TestFallbacksAreTheSameFromFlagsTheEnvironmentAndAFile(t *testing.T) {
	write := func(content string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	read := func(variable string, args ...string) (got string) {
		cmd := &cobra.Command{Use: "shard"}
		check := acmeFlags(cmd.Flags())
		cmd.RunE = func(*cobra.Command, []string) error {
			a, err := check("acme", dnscheck.Edge{Addresses: []netip.Addr{netip.MustParseAddr("192.0.2.1")}})
			if err != nil {
				return err
			}
			for _, ca := range a.CAs[1:] {
				got += fmt.Sprintln(ca.Directory, ca.Email, ca.Binding, ca.PreferredChain, ca.Limits.Orders, ca.Limits.CountRenewals)
			}
			return nil
		}
		settings.Commands{Servers: []*cobra.Command{cmd}}.Bind(func(name string) string { return map[string]string{"SHINGLE_ACME_FALLBACK": variable}[name] })
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		cmd.SetArgs(append(strings.Fields("--acme-directory https://a.example --acme-agree-terms --acme-email ops@a.example --acme-preferred-chain shortest"), args...))
		if err := cmd.Execute(); err != nil {
			return err.Error()
		}
		return got
	}
	key := write("a2V5")
	second, third := "directory=https://b.example,eab-key-id=id,eab-key-file="+key+",limits=orders=9/1h,renewals=counted", "https://c.example/?a=b, preferred-chain=Root X2"
	file := `acme-fallback:
  - eab-key-id: id
    eab-key-file: ` + key + `
    directory: https://b.example
    limits: {orders: 9/1h, renewals: counted}
  - {directory: "https://c.example/?a=b", preferred-chain: Root X2}
`
	const want = "https://b.example ops@a.example {id a2V5} shortest {9 1h0m0s} true\nhttps://c.example/?a=b ops@a.example { } Root X2 {300 3h0m0s} false\n"
	for _, got := range []string{read("", "--acme-fallback", second, "--acme-fallback", third), read(second + "; " + third), read("", "--config", write(file))} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if got := read("", "--config", write(file+"    # a third\n  - directory: http://d.example\n")); !strings.Contains(got, "the item on line 8") || !strings.Contains(got, "want the https URL") {
		t.Errorf("a bad item gives %q", got)
	}
}
