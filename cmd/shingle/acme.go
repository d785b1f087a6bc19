package main

import (
	"cmp"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"net/mail"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/cli/settings"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// acmeFlags adds the flags of --issuer acme. The function that it returns checks them, and
// returns nil for any other issuer.
func acmeFlags(flags *pflag.FlagSet) func(issuer string, edge dnscheck.Edge) (*issuing.ACME, error) {
	first := caFlags(flags, "acme-")
	agreed := flags.Bool("acme-agree-terms", false, "agree to the terms of service of every CA")
	var fallbacks []issuing.CA
	flags.Var(&value{kind: settings.Records, parse: func(list string) error {
		for text := range strings.SplitSeq(list, ";") {
			ca, err := parseFallback(text)
			if err != nil {
				return err
			}
			fallbacks = append(fallbacks, ca)
		}
		return nil
	}}, "acme-fallback", "a CA for the names that those before it stop, as directory=URL,KEY=VALUE,... with the keys "+
		"email, ca-file, eab-key-id, eab-key-file, profile, preferred-chain and limits; repeat it for more")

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
		case first.Directory == "":
			err = errors.New("--issuer acme needs --acme-directory")
		case !*agreed:
			err = errors.New("--issuer acme needs --acme-agree-terms; first read the CA's terms of service, which its directory links to")
		case edge.IsZero():
			err = errors.New("--issuer acme needs --cname-target or --edge-ips, as it orders only for names that point there")
		case halfBound(first):
			err = errors.New("--acme-eab-key-id and --acme-eab-key-file go together; give both")
		case len(fallbacks) >= schedule.MaxCAs:
			err = fmt.Errorf("--acme-fallback gives %d CAs, and the limit is %d", len(fallbacks), schedule.MaxCAs-1)
		default:
			return lineUp(*first, fallbacks)
		}
		return nil, cli.UsageError(err)
	}
}

// caFlags adds the settings of one CA.
func caFlags(flags *pflag.FlagSet, prefix string) *issuing.CA {
	ca := &issuing.CA{Limits: schedule.DefaultLimits()}
	add := func(kind, name, usage string, parse func(string) error) {
		flags.Var(&value{kind: kind, parse: parse}, prefix+name, usage)
	}
	add("url", "directory", "the CA's ACME directory, such as https://acme-v02.api.letsencrypt.org/directory", func(text string) error {
		ca.Directory = text
		return acmeclient.CheckDirectory(text)
	})
	add("address", "email", "where the CA may write about a new account", func(text string) error {
		if address, err := mail.ParseAddress(text); err != nil || address.Address != text {
			return errors.New("want an email address, such as ops@platform.example")
		}
		ca.Email = text
		return nil
	})
	add("file", "ca-file", "the roots that sign the directory's own certificate (default the system's)", func(path string) (err error) {
		ca.Roots, err = readRoots(path)
		return err
	})
	flags.StringVar(&ca.Binding.KeyID, prefix+"eab-key-id", "", "the key `ID` for external account binding, if the CA needs that")
	add("file", "eab-key-file", "the HMAC key that goes with --acme-eab-key-id, in base64", func(path string) (err error) {
		ca.Binding.MACKey, err = readMACKey(path)
		return err
	})
	flags.StringVar(&ca.Profile, prefix+"profile", "", "the `NAME` of the CA's profile to order, such as shortlived")
	flags.StringVar(&ca.PreferredChain, prefix+"preferred-chain", "",
		"which of the CA's chains to serve: "+issuing.ShortestChain+", or the one to the root with this common `NAME` (default the CA's choice)")
	flags.Var(&value{kind: "limits", text: ca.Limits.String(), parse: ca.Limits.Set}, prefix+"limits", "the CA's limits, as LIMIT=N/TIME or LIMIT=unlimited; give every shard the same")
	return ca
}

func halfBound(ca *issuing.CA) bool { return (ca.Binding.KeyID == "") != (ca.Binding.MACKey == "") }

// parseFallback reads one CA of --acme-fallback. A limit is a key too, as limits has commas of its own.
func parseFallback(text string) (issuing.CA, error) {
	keys := pflag.NewFlagSet("", pflag.ContinueOnError)
	ca := caFlags(keys, "")
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		key, value, _ := strings.Cut(item, "=")
		switch {
		case strings.Contains(key, "://"):
			key, value = "directory", item
		case schedule.IsLimit(key):
			key, value = "limits", item
		}
		switch f := keys.Lookup(key); {
		case f == nil:
			return *ca, fmt.Errorf("there is no key %.40q; want directory, email, ca-file, eab-key-id, eab-key-file, profile, preferred-chain or limits", key)
		case f.Changed && key != "limits":
			return *ca, fmt.Errorf("%s is given twice; give each CA by itself", key)
		}
		if err := keys.Set(key, value); err != nil {
			return *ca, fmt.Errorf("%s: %w", key, errors.Unwrap(err))
		}
	}
	switch {
	case ca.Directory == "":
		return *ca, errors.New("want a directory for each CA")
	case halfBound(ca):
		return *ca, errors.New("eab-key-id and eab-key-file go together; give both")
	}
	return *ca, nil
}

// lineUp puts the CAs in order. A fallback has the first's email and preferred chain, unless it has its own.
func lineUp(first issuing.CA, fallbacks []issuing.CA) (*issuing.ACME, error) {
	a := &issuing.ACME{CAs: []issuing.CA{first}}
	for _, ca := range fallbacks {
		if slices.ContainsFunc(a.CAs, func(other issuing.CA) bool { return other.Directory == ca.Directory }) {
			return nil, cli.UsageError(fmt.Errorf("--acme-fallback: the CA at %s is given twice", ca.Directory))
		}
		ca.Email, ca.PreferredChain = cmp.Or(ca.Email, first.Email), cmp.Or(ca.PreferredChain, first.PreferredChain)
		a.CAs = append(a.CAs, ca)
	}
	return a, nil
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
