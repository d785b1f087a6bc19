package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/issuing"
	"github.com/shingle-proxy/shingle/internal/keyfile"
	"github.com/shingle-proxy/shingle/store"
)

// A storeLocation is what the flags say of where the store is.
type storeLocation struct {
	endpoints       []string
	prefix, keyFile string
	credentials     store.Credentials
}

func storeFlags(flags *pflag.FlagSet) *storeLocation {
	l := new(storeLocation)
	flags.StringSliceVar(&l.endpoints, "etcd", nil, "the `addresses` of etcd's members (required)")
	flags.StringVar(&l.prefix, "etcd-prefix", store.DefaultPrefix, "the etcd `key` beneath which the store lives")
	flags.StringVar(&l.credentials.CAFile, "etcd-ca", "", "reach etcd over TLS, and trust the roots in this `FILE`")
	flags.StringVar(&l.credentials.CertFile, "etcd-cert", "", "reach etcd over TLS, and show it the client certificate in this `FILE`")
	flags.StringVar(&l.credentials.KeyFile, "etcd-key", "", "the `FILE` of the private key of --etcd-cert")
	flags.StringVar(&l.credentials.User, "etcd-user", "", "log in to etcd as this `user`")
	flags.StringVar(&l.credentials.PasswordFile, "etcd-password-file", "", "the `FILE` of the password of --etcd-user")
	flags.StringVar(&l.keyFile, "key-file", "", "the `FILE` of the key that seals private keys (required)")
	return l
}

func (l *storeLocation) check() error {
	if len(l.endpoints) == 0 || l.keyFile == "" {
		return cli.UsageError(errors.New("--etcd and --key-file are required"))
	}
	return nil
}

func (l *storeLocation) open(use func(*store.Store) error) error {
	if err := l.check(); err != nil {
		return err
	}
	keyring, err := store.ReadKeyFile(l.keyFile)
	if err != nil {
		return cli.UsageError(err)
	}
	client, err := l.credentials.Dial(l.endpoints)
	if err != nil {
		return cli.UsageError(err)
	}
	defer client.Close()
	return use(store.New(client, l.prefix, keyring))
}

func storeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "store", Short: "Set up and look after a store, directly in etcd"}
	location := storeFlags(cmd.PersistentFlags())

	// Each of these prints one thing.
	add := func(use, short string, get func(context.Context, *store.Store) (string, error)) *cobra.Command {
		sub := &cobra.Command{
			Use:     use,
			Short:   short,
			Example: "  shingle store " + use + " --etcd 127.0.0.1:2379 --key-file shingle.key",
			Args:    cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				return location.open(func(s *store.Store) error {
					text, err := get(cmd.Context(), s)
					if err == nil {
						_, err = fmt.Fprint(cmd.OutOrStdout(), text)
					}
					return err
				})
			},
		}
		cmd.AddCommand(sub)
		return sub
	}
	mint := func(ctx context.Context, s *store.Store) (string, error) {
		token, err := admin.MintOperatorToken(ctx, s, "shingle store")
		return token + "\n", err
	}

	var ifAbsent, noToken bool
	initialise := add("init", "Create a store, and its key file if there is none, and print an operator token",
		func(ctx context.Context, s *store.Store) (string, error) {
			switch err := s.Init(ctx); {
			case ifAbsent && errors.Is(err, store.ErrExists):
				return "", s.Check(ctx)
			case err != nil || noToken:
				return "", err
			}
			return mint(ctx, s)
		})
	initialise.Flags().BoolVar(&ifAbsent, "if-absent", false, "succeed, and change and print nothing, if there is a store that the key opens")
	initialise.Flags().BoolVar(&noToken, "no-token", false, "make no operator token; \"shingle store token\" makes one later")
	initialise.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := location.check(); err != nil {
			return err
		}
		if _, err := os.Stat(location.keyFile); !errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		cmd.PrintErrf("Writing a new key to %s. Keep a copy: the store cannot be opened without it.\n", location.keyFile)
		return keyfile.Create(location.keyFile)
	}
	add("adopt", "Have every shard serve what etcd holds now, after it was restored or replaced",
		func(ctx context.Context, s *store.Store) (string, error) {
			epoch, err := s.Adopt(ctx)
			return fmt.Sprintf("adopted the store as epoch %d; every shard will load it again\n", epoch), err
		})
	add("token", "Print a new operator token, for when the others are lost", mint)
	add("ca", "Print the root certificate of the local CA", func(ctx context.Context, s *store.Store) (string, error) {
		root, err := issuing.NewLocal(s).RootPEM(ctx)
		return string(root), err
	})
	return cmd
}
