package main

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/admin/sso"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// maxSession bounds how long someone whom the provider has removed can go on.
const maxSession = 7 * 24 * time.Hour

// ssoFlags adds the flags of OpenID Connect. The function that it returns checks them, and
// returns nil without an issuer.
func ssoFlags(flags *pflag.FlagSet) func() (*sso.Config, error) {
	c := sso.Config{Roles: make(sso.Roles)}
	add := func(kind, name, usage string, parse func(string) error) {
		flags.Var(&value{kind: kind, parse: parse}, name, usage)
	}
	add("url", "console-url", "where browsers reach the console, such as https://shingle.example.net", func(text string) (err error) {
		c.ConsoleURL, err = parseConsoleURL(text)
		return err
	})
	add("url", "oidc-issuer", "let staff sign in to the console with this OpenID Connect provider", func(text string) error {
		c.Issuer = strings.TrimSuffix(text, "/.well-known/openid-configuration")
		_, err := parseSecureURL(text)
		return err
	})
	flags.StringVar(&c.ClientID, "oidc-client-id", "", "the `ID` that the provider has for Shingle")
	secretFile := flags.String("oidc-client-secret-file", "", "the `FILE` of the secret that goes with --oidc-client-id, unless the client is public")
	flags.StringVar(&c.GroupsClaim, "oidc-groups-claim", sso.DefaultGroupsClaim, "the `CLAIM` that lists a person's groups")
	add("mappings", "oidc-roles", "who may sign in, as GROUP=operator, GROUP=provisioner or GROUP=viewer; a person gets the highest", c.Roles.Set)
	flags.DurationVar(&c.Session, "oidc-session", sso.DefaultSession, "how long a sign-in lasts")

	return func() (*sso.Config, error) {
		var err error
		switch {
		case c.Issuer == "":
			flags.Visit(func(f *pflag.Flag) {
				if strings.HasPrefix(f.Name, "oidc-") {
					err = cli.UsageError(fmt.Errorf("--%s needs --oidc-issuer", f.Name))
				}
			})
			return nil, err
		case c.ClientID == "":
			err = errors.New("--oidc-issuer needs --oidc-client-id")
		case c.ConsoleURL == "":
			err = errors.New("--oidc-issuer needs --console-url, to which the provider sends people back")
		case len(c.Roles) == 0:
			err = errors.New("--oidc-issuer needs --oidc-roles, or nobody could sign in")
		case c.Session < time.Minute || c.Session > maxSession:
			err = errors.New("--oidc-session must be from 1m to 168h")
		case *secretFile != "":
			c.ClientSecret, err = readClientSecret(*secretFile)
		}
		if err != nil {
			return nil, cli.UsageError(err)
		}
		return &c, nil
	}
}

// parseSecureURL refuses a URL by which codes and secrets would cross a network in the clear.
func parseSecureURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?#") {
		return nil, errors.New("want an https URL with no user name, query or fragment")
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	if local := ip.IsLoopback() || u.Hostname() == "localhost"; u.Scheme != "https" && (u.Scheme != "http" || !local) {
		return nil, errors.New("want an https URL, as http is only for loopback")
	}
	return u, nil
}

// parseConsoleURL returns a scheme and host. It takes the console's own path, as a browser shows that.
func parseConsoleURL(text string) (string, error) {
	u, err := parseSecureURL(text)
	if err != nil {
		return "", err
	}
	if path := strings.TrimSuffix(u.Path, "/"); path != "" && path != "/console" && path != sso.CallbackPath {
		return "", errors.New("want a URL with no path, as the console is always at /console/")
	}
	return u.Scheme + "://" + u.Host, nil
}

func readClientSecret(path string) (string, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--oidc-client-secret-file: %w", err)
	}
	text, err := textutil.Decode(file)
	secret := strings.TrimSpace(text)
	if err != nil || secret == "" || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r >= unicode.MaxASCII }) { // RFC 6749, A.2
		return "", fmt.Errorf("--oidc-client-secret-file: %s must hold only the secret, on one line", path)
	}
	return secret, nil
}
