package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/cli"
)

func pkiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pki",
		Short: "Make or renew the certificates that shards, routers and Envoys show each other",
		Example: `  shingle pki --out pki --api-name shingle.example.net
  shingle shard --tls-dir pki/shard ...
  shingle envoy bootstrap --tls-dir /etc/envoy/shingle ...    # a copy of pki/envoy`,
		Args: cobra.NoArgs,
	}
	var r pki.Request
	flags := cmd.Flags()
	out := flags.String("out", "", "the `DIR` for ca/, shard/, router/ and envoy/; a CA that is there is kept (required)")
	flags.StringSliceVar(&r.APINames, "api-name", nil, "a `NAME_OR_IP` at which clients reach the admin API; may be repeated (default those of the last run)")
	flags.DurationVar(&r.Lifetime, "lifetime", 365*24*time.Hour, "how long the certificates last")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *out == "" {
			return cli.UsageError(errors.New("--out is required"))
		}
		r.Now = time.Now()
		if err := r.Validate(); err != nil {
			return cli.UsageError(err)
		}
		expiry, err := pki.Issue(*out, r)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Wrote shard/, router/ and envoy/ in %s. Run this again before %s.\n", *out, expiry.UTC().Format(time.RFC3339))
		return err
	}
	return cmd
}
