package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func TestSSOFlags(t *testing.T) {
	secretFile := func(content string) string {
		path := filepath.Join(t.TempDir(), "secret")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return " --oidc-client-secret-file " + path
	}
	const (
		issuer  = "--oidc-issuer https://login.example.net/ "
		client  = issuer + "--oidc-client-id shingle "
		console = client + "--console-url https://shingle.example.net/console/ "
		whole   = console + "--oidc-roles sre=operator "
	)
	for _, tt := range []struct{ line, want string }{
		{"", "<nil>"},
		{whole, "{https://login.example.net/ shingle  https://shingle.example.net groups map[sre:OPERATOR] 8h0m0s}"},
		{whole + "--oidc-roles /Help/Desk=Viewer,billing=provisioner", "map[/Help/Desk:VIEWER billing:PROVISIONER sre:OPERATOR]"},
		{whole + "--console-url http://127.0.0.1:7700", " http://127.0.0.1:7700 "},
		{whole + secretFile("\ufeffs3~cr.et\r\n"), " shingle s3~cr.et https"},
		{whole + secretFile("id: shingle\nsecret: s3cret\n"), "only the secret, on one line"},
		{whole + secretFile("\n"), "only the secret"},
		{"--oidc-client-id shingle", "needs --oidc-issuer"},
		{issuer, "needs --oidc-client-id"},
		{client, "needs --console-url"},
		{console, "needs --oidc-roles"},
		{whole + "--oidc-session 0s", "from 1m to 168h"},
		{"--oidc-issuer http://login.example.net", "http is only for loopback"},
		{"--console-url shingle.example.net", "want an https URL"},
		{"--console-url https://example.net/shingle", "with no path"},
		{"--oidc-roles sre=admin,support=viewer", `not "sre=admin"`},
		{"--oidc-roles customers=tenant", `not "customers=tenant"`},
		{"--oidc-roles cn=operator,dc=example=viewer", `not "dc=example=viewer"`},
		{"--oidc-roles sre=viewer,sre=operator", "two roles"},
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		check := ssoFlags(flags)
		got := fmt.Sprint(flags.Parse(strings.Fields(tt.line)))
		if c, err := check(); got == "<nil>" && err != nil {
			got = err.Error()
		} else if got == "<nil>" {
			got = fmt.Sprint(c)
		}
		if !strings.Contains(got, tt.want) {
			t.Errorf("%s: got %q, want %q", tt.line, got, tt.want)
		}
	}
}
