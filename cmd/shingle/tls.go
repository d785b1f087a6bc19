package main

import (
	"errors"
	"log/slog"

	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/cli"
)

var errTLSAndPlaintext = errors.New("give --tls-dir or --insecure-plaintext, not both")

// securityFlags adds the flags that protect a process's connections, and returns the
// function that loads its identity, which must have the given role.
func securityFlags(flags *pflag.FlagSet, role pki.Role) func(*slog.Logger) (pki.Security, error) {
	dir := flags.String("tls-dir", "", "the `DIR` of ca.crt, tls.crt and tls.key, for mutual TLS as "+string(role))
	insecure := flags.Bool("insecure-plaintext", false, "allow other users, and addresses off loopback, without TLS, though private keys then cross the network in the clear")

	return func(log *slog.Logger) (s pki.Security, err error) {
		switch {
		case *dir != "" && *insecure:
			return s, cli.UsageError(errTLSAndPlaintext)
		case *insecure:
			log.Warn("running without TLS; whoever can reach this process can read private keys")
			return pki.Security{Insecure: true}, nil
		case *dir == "":
			return pki.Security{Log: log}, nil
		}
		s.Identity, err = pki.Load(*dir, log)
		if err != nil {
			return s, err
		}
		return s, s.Require(role)
	}
}
