package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sealing"
)

func storeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "store", Short: "Set up and look after a store, directly in etcd"}
	location := storeFlags(cmd.PersistentFlags())
	cmd.PersistentFlags().StringVar(&location.data, "data", "", "in place of --etcd, the `DIR` of a \"shingle standalone\", running or not; --key-file is then DIR/key by default")
	for _, name := range []string{"etcd", "key-file"} {
		flag := cmd.PersistentFlags().Lookup(name)
		flag.Usage = strings.TrimSuffix(flag.Usage, " (required)")
	}
	cmd.AddCommand(backupCommand(location), verifyCommand(location), restoreCommand(location), keyCommand(location))

	// Each of these prints one thing.
	add := func(use, short string, get func(context.Context, *store.Store) (string, error)) *cobra.Command {
		sub := &cobra.Command{
			Use:     use,
			Short:   short,
			Example: "  shingle store " + use + " --etcd 127.0.0.1:2379 --key-file shingle.key",
			Args:    cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error {
				return location.reach(cmd.Context(), func(s *store.Store) error {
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
		if err := checkNoStore(cmd.Context(), location); err != nil {
			return err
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

// checkNoStore keeps a new key, which would open nothing, from passing for one that is missing.
func checkNoStore(ctx context.Context, location *storeLocation) error {
	unknown, err := sealing.ParseKeyring(keyfile.New())
	if err != nil {
		return err
	}
	switch err := location.openWith(unknown, func(s *store.Store) error { return s.Check(ctx) }); {
	case errors.Is(err, store.ErrNoStore):
		return nil
	case errors.Is(err, sealing.ErrWrongKey):
		return fmt.Errorf("there is a store already, and its key file %s is missing; put that back, as no other opens it", location.keyFile)
	default:
		return err
	}
}

func oneArgument(what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return errors.New("want one argument: " + what)
		}
		return nil
	}
}

// nowAndThen returns a function that prints a line of progress, if it has been some seconds.
func nowAndThen(cmd *cobra.Command) func(format string, n int) {
	last := time.Now()
	return func(format string, n int) {
		if time.Since(last) > 5*time.Second {
			last = time.Now()
			cmd.PrintErrf(format+"\n", n)
		}
	}
}
