package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/node"
)

func routerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "router",
		Short:   "Relay between Envoys and the shards, and serve what is cached while those are down",
		Example: "  shingle router --shards 127.0.0.1:7702 --xds-addr 127.0.0.1:7711 --cache-file cache.db --cache-key-file cache.key",
		Args:    cobra.NoArgs,
	}
	var c node.Router
	flags := cmd.Flags()
	common := commonFlags(flags, &c.Common, pki.Router, "the machine's name")
	flags.StringSliceVar(&c.Shards, "shards", nil, "the link `addresses` of some shards, which tell of the rest (required)")
	flags.IntVar(&c.Cache.Idle, "cache-records", 100_000, "how many records to keep that no Envoy is using; a name takes one or two")
	flags.StringVar(&c.Cache.Path, "cache-file", "", "the `FILE` in which the cache outlasts a restart")
	flags.StringVar(&c.Cache.KeyFile, "cache-key-file", "", "the `FILE` of the key that seals the cache, which is made if it is missing")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		switch {
		case len(c.Shards) == 0:
			return cli.UsageError(errors.New("--shards is required"))
		case (c.Cache.Path == "") != (c.Cache.KeyFile == ""):
			return cli.UsageError(errors.New("--cache-file and --cache-key-file go together"))
		case c.Cache.Idle < 0:
			return cli.UsageError(errors.New("--cache-records must not be negative"))
		}
		for _, address := range c.Shards {
			if err := checkHostPort(address); err != nil {
				return cli.UsageError(fmt.Errorf("--shards %q: %w", address, err))
			}
		}
		if c.ID == "" {
			c.ID, err = os.Hostname()
			if err != nil {
				return fmt.Errorf("give --id: %w", err)
			}
		}
		if err := common(cmd); err != nil {
			return err
		}
		defer c.Close()
		return node.RunRouter(cmd.Context(), c)
	}
	return cmd
}
