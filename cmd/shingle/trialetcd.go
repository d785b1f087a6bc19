package main

import (
	"errors"
	"net/netip"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
)

func trialEtcdCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trial-etcd",
		Short: "Run an etcd of one member, to try shards with",
		Long: `Run an etcd of one member, to try shards with. It compacts itself. It has no replica, so
the store is lost with its disk.

With --tls-dir it shows a shard's certificate, and admits only those who show one too.`,
		Example: "  shingle trial-etcd --data /var/lib/shingle-etcd",
		Args:    cobra.NoArgs,
	}
	var config etcdembed.Config
	addr := netip.MustParseAddrPort("127.0.0.1:2379")
	flags := cmd.Flags()
	flags.StringVar(&config.Dir, "data", "", "the `DIR` of etcd's data (required)")
	addressFlag(flags, &addr, "listen-addr", "where shards connect")
	etcdQuotaFlag(flags, &config.QuotaBytes)
	logger, secure := logFlags(flags), securityFlags(flags, pki.Shard)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if config.Dir == "" {
			return cli.UsageError(errors.New("--data is required"))
		}
		log := logger(cmd.ErrOrStderr())
		security, err := secure(log)
		if err != nil {
			return err
		}
		l, err := security.Listen("etcd", addr)
		if err != nil {
			return err
		}
		defer l.Close()
		config.Log = log
		etcd, err := etcdembed.Start(cmd.Context(), config)
		if err != nil {
			return err
		}
		defer etcd.Close()
		etcd.Serve(security.PeerListener(l, pki.Shard))
		log.Info("ready", "addr", l.Addr().String())
		return etcd.Maintain(cmd.Context())
	}
	return cmd
}
