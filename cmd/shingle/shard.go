package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/issuing"
	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/store"
)

func shardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "shard",
		Short:   "Serve the admin API and Envoy from a store in your own etcd",
		Example: "  shingle shard --etcd 127.0.0.1:2379 --key-file shingle.key --data /var/lib/shingle",
		Args:    cobra.NoArgs,
	}
	var c node.Config
	api, xds := node.DefaultAPI, node.DefaultXDS
	flags := cmd.Flags()
	location := storeFlags(flags)
	flags.StringVar(&c.Dir, "data", "", "the `DIR` in which the shard keeps its copy of the store (required)")
	addressFlag(flags, &api, "api-addr", "where the admin API listens, on loopback")
	addressFlag(flags, &xds, "xds-addr", "where Envoys connect, on loopback")
	issuer := choiceFlag(flags, "issuer", "who issues certificates that are not uploaded", "none", "local")
	allowOriginsFlag(flags, &c.Origins.Allow)
	logger := logFlags(flags)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if c.Dir == "" {
			return cli.UsageError(errors.New("--data is required"))
		}
		return location.open(func(s *store.Store) (err error) {
			c.Store, c.Log = s, logger(cmd.ErrOrStderr())
			if *issuer == "local" {
				c.Issuer = issuing.NewLocal(s)
			}
			if c.API, err = node.Listen("the admin API", api); err != nil {
				return err
			}
			defer c.API.Close()
			if c.XDS, err = node.Listen("xDS", xds); err != nil {
				return err
			}
			defer c.XDS.Close()
			return node.Run(cmd.Context(), c)
		})
	}
	return cmd
}
