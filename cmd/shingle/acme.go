package main

import (
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/mail"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// acmeFlags adds the flags of --issuer acme. The function that it returns checks them, and
// returns nil for any other issuer.
func acmeFlags(flags *pflag.FlagSet) func(issuer string, edge dnscheck.Edge) (*issuing.ACME, error) {
	a := issuing.ACME{Limits: schedule.DefaultLimits()}
	add := func(kind, name, usage string, parse func(string) error) {
		flags.Var(&value{kind: kind, parse: parse}, name, usage)
	}
	add("url", "acme-directory", "the CA's ACME directory, such as https://acme-v02.api.letsencrypt.org/directory", func(text string) error {
		a.Directory = text
		return acmeclient.CheckDirectory(text)
	})
	agreed := flags.Bool("acme-agree-terms", false, "agree to the CA's terms of service")
	add("address", "acme-email", "where the CA may write about a new account", func(text string) error {
		if address, err := mail.ParseAddress(text); err != nil || address.Address != text {
			return errors.New("want an email address, such as ops@platform.example")
		}
		a.Email = text
		return nil
	})
	add("file", "acme-ca-file", "the roots that sign the directory's own certificate (default the system's)", func(path string) (err error) {
		a.Roots, err = readRoots(path)
		return err
	})
	flags.StringVar(&a.Binding.KeyID, "acme-eab-key-id", "", "the key `ID` for external account binding, if the CA needs that")
	add("file", "acme-eab-key-file", "the HMAC key that goes with --acme-eab-key-id, in base64", func(path string) (err error) {
		a.Binding.MACKey, err = readMACKey(path)
		return err
	})
	flags.StringVar(&a.Profile, "acme-profile", "", "the `NAME` of the CA's profile to order, such as shortlived")
	flags.Var(&value{kind: "limits", text: a.Limits.String(), parse: a.Limits.Set}, "acme-limits", "the CA's limits, as LIMIT=N/TIME or LIMIT=unlimited; give every shard the same")

	return func(issuer string, edge dnscheck.Edge) (*issuing.ACME, error) {
		var err error
		switch {
		case issuer != "acme":
			flags.Visit(func(f *pflag.Flag) {
				if strings.HasPrefix(f.Name, "acme-") {
					err = cli.UsageError(fmt.Errorf("--%s needs --issuer acme", f.Name))
				}
			})
			return nil, err
		case a.Directory == "":
			err = errors.New("--issuer acme needs --acme-directory")
		case !*agreed:
			err = errors.New("--issuer acme needs --acme-agree-terms; first read the CA's terms of service, which its directory links to")
		case edge.IsZero():
			err = errors.New("--issuer acme needs --cname-target or --edge-ips, as it orders only for names that point there")
		case (a.Binding.KeyID == "") != (a.Binding.MACKey == ""):
			err = errors.New("--acme-eab-key-id and --acme-eab-key-file go together; give both")
		default:
			return &a, nil
		}
		return nil, cli.UsageError(err)
	}
}

func readRoots(path string) (*x509.CertPool, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	roots, err := certs.ParseRoots(file)
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(roots)
	return pool, err
}

// readMACKey returns a key in ACME's form of base64, whichever form the CA gave it in.
func readMACKey(path string) (string, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, err := textutil.Decode(file)
	key := strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(strings.TrimSpace(text))
	if _, bad := base64.RawURLEncoding.DecodeString(key); err != nil || bad != nil || key == "" {
		return "", errors.New("want a file that holds only the key, in base64")
	}
	return key, nil
}
