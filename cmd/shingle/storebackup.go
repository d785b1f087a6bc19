package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/backup"
	"github.com/shingle-proxy/shingle/store/backupfile"
	"github.com/shingle-proxy/shingle/store/sealing"
)

func backupCommand(location *storeLocation) *cobra.Command {
	return &cobra.Command{
		Use:   "backup FILE",
		Short: "Write the whole store to a file, or with - to standard output",
		Long: `Write the store as it is at one moment, while it goes on being used. FILE appears only once it is whole.

Private keys stay sealed, so keep a copy of the key file too, in another place.
The traffic figures of a data folder go to FILE.usage, where a restore looks for them.`,
		Example: "  shingle store backup shingle.backup --etcd 127.0.0.1:2379 --key-file shingle.key\n  shingle store backup shingle.backup --data /var/lib/shingle",
		Args:    oneArgument("the FILE to write"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return location.reach(cmd.Context(), func(s *store.Store) error {
				var info backup.Info
				write := func(w io.Writer) (err error) {
					info, err = backup.Write(cmd.Context(), s, w)
					return err
				}
				report, err := cmd.OutOrStdout(), error(nil)
				if args[0] == "-" {
					report, err = cmd.ErrOrStderr(), write(cmd.OutOrStdout())
				} else {
					err = backupfile.Save(args[0], write)
				}
				if err != nil {
					return err
				}
				fmt.Fprintf(report, "backed up %s; it opens with %s\n", contents(info), keyNames(info.KeyIDs))
				warnOfDamage(cmd, info)
				return backUpUsage(cmd, location, args[0], report)
			})
		},
	}
}

func verifyCommand(location *storeLocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE",
		Short: "Check that a backup is whole, and that a key file opens it",
		Long: `Check a backup, without etcd. FILE may be - for standard input.

With a key file, it also opens every private key. Without one, it says which key is needed.`,
		Example: "  shingle store verify shingle.backup --key-file shingle.key",
		Args:    oneArgument("the FILE of a backup"),
	}
	backupKeys := backupKeysFlag(cmd.Flags(), location)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		keyring, err := backupKeys()
		if err != nil {
			return err
		}
		file := cmd.InOrStdin()
		if args[0] != "-" {
			f, err := os.Open(args[0])
			if err != nil {
				return cli.UsageError(err)
			}
			defer f.Close()
			file = f
		}
		info, err := verify(cmd.Context(), file, keyring)
		if err != nil {
			return err
		}
		keys := "it opens with " + keyNames(info.KeyIDs)
		if keyring == nil {
			keys = "it needs " + keyNames(info.KeyIDs) + ", and was checked without"
		}
		fmt.Fprintf(cmd.OutOrStdout(), "the backup is whole: %s; %s\n", contents(info), keys)
		return info.Damage()
	}
	return cmd
}

func restoreCommand(location *storeLocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Load a backup into an empty etcd or a data folder, and have every shard serve it",
		Long: `Load a backup, and have every shard serve it. FILE may be - for standard input.

Nothing is written until all of it has been checked. If the restore is interrupted, run it again:
until it ends there is no store, and shards go on serving what they had.`,
		Example: "  shingle store restore shingle.backup --etcd 127.0.0.1:2379 --key-file shingle.key\n" +
			"  shingle store restore shingle.backup --data /var/lib/shingle",
		Args: oneArgument("the FILE of a backup"),
	}
	var o backup.RestoreOptions
	cmd.Flags().BoolVar(&o.Replace, "replace", false, "replace the store that is there, and lose all that was written since the backup")
	cmd.Flags().BoolVar(&o.AllTokens, "all-tokens", false, "with --replace, also bring back the tokens that the store no longer has, as after a revocation")
	backupKeys := backupKeysFlag(cmd.Flags(), location)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := location.settle(); err != nil {
			return err
		}
		keyring, err := backupKeys()
		if err != nil {
			return err
		}
		file, err := backupfile.Open(args[0], cmd.InOrStdin())
		if err != nil {
			return cli.UsageError(err)
		}
		defer file.Close()
		info, err := verify(cmd.Context(), file, keyring)
		if err != nil {
			return err
		}
		if _, err := file.Seek(0, io.SeekStart); err != nil {
			return err
		}
		progress := nowAndThen(cmd)
		o.Progress = func(done int) { progress("restored %d%%", 100*done/info.Entries) }
		revoked := 0
		o.Revoked = func() { revoked++ }
		location.restoring = true
		return location.reach(cmd.Context(), func(s *store.Store) error {
			epoch, err := backup.Restore(cmd.Context(), s, file, info, o)
			switch {
			case errors.Is(err, store.ErrExists):
				return fmt.Errorf("%w; to lose it and serve the backup instead, add --replace", err)
			case err != nil:
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "restored %s; every shard will load it, as epoch %d\n", contents(info), epoch)
			if revoked > 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "left out %s, revoked since the backup\n", textutil.Count(revoked, "token"))
			}
			warnOfDamage(cmd, info)
			return restoreUsage(cmd, location, args[0])
		})
	}
	return cmd
}

// backupKeysFlag returns the function that reads all the keys that may open a backup. It
// gives nil if no key file is named.
func backupKeysFlag(flags *pflag.FlagSet, location *storeLocation) func() (*sealing.Keyring, error) {
	others := flags.StringSlice("backup-key-file", nil, "the `FILES` of keys that the backup needs and --key-file lacks, such as one that was retired")
	return func() (all *sealing.Keyring, err error) {
		for _, path := range append([]string{location.keyPath()}, *others...) {
			if path == "" {
				continue
			}
			keyring, err := sealing.ReadKeyFile(path)
			if err != nil {
				return nil, cli.UsageError(err)
			}
			if all != nil {
				keyring = all.With(keyring)
			}
			all = keyring
		}
		return all, nil
	}
}

func verify(ctx context.Context, file io.Reader, keyring *sealing.Keyring) (backup.Info, error) {
	info, err := backup.Verify(ctx, file, keyring)
	if errors.Is(err, sealing.ErrWrongKey) {
		err = fmt.Errorf("%w; name the file that does in --backup-key-file", err)
	}
	return info, err
}

func warnOfDamage(cmd *cobra.Command, info backup.Info) {
	if err := info.Damage(); err != nil {
		cmd.PrintErrf("warning: all was copied as it was, but %v\n", err)
	}
}

func contents(info backup.Info) string {
	return fmt.Sprintf("%s, %s and %s, as of %s",
		textutil.Count(info.Tenants, "tenant"), textutil.Count(info.Sites, "site"), textutil.Count(info.Domains, "domain"), info.Time.UTC().Format(time.RFC3339))
}

func keyNames(ids []string) string {
	if len(ids) == 1 {
		return "key " + ids[0]
	}
	return "keys " + strings.Join(ids, " and ")
}
