package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/cli"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/rotation"
)

const ignoreAwayUsage = "go on though a shard is away; it will need the present key file, and may have to load its copy again"

func keyCommand(location *storeLocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "key",
		Short: "Replace the key that seals private keys, with no downtime",
		Long: `Replace the key that seals private keys, with no downtime: add a key, give the key file
to every shard, rotate to the new key, and then remove the old one.`,
	}
	cmd.AddCommand(keyStatusCommand(location), keyAddCommand(location), keyRotateCommand(location), keyRemoveCommand(location))
	return cmd
}

func keyAddCommand(location *storeLocation) *cobra.Command {
	return &cobra.Command{
		Use:     "add",
		Short:   "Add a new key to the key file, and print its id; nothing uses it yet",
		Example: "  shingle store key add --key-file shingle.key",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if location.keyPath() == "" {
				return cli.UsageError(errors.New("--key-file or --data is required"))
			}
			id, err := keyfile.Add(location.keyPath())
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), id)
				cmd.PrintErrf("Keep a copy of %s and give it to every shard. Then run `shingle store key rotate %s`.\n", location.keyPath(), id)
			}
			return err
		},
	}
}

func keyRotateCommand(location *storeLocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rotate ID",
		Short: "Have a key seal from now on, and seal everything again with it",
		Long: `Have a key seal from now on, and seal everything again with it.

It starts once every shard has the key, and ends once no shard's copy needs another.
If it is interrupted, run it again.`,
		Example: "  shingle store key rotate 630dcd29 --etcd 127.0.0.1:2379 --key-file shingle.key",
		Args:    oneArgument("the ID that `shingle store key add` printed"),
	}
	var r rotation.Rotation
	cmd.Flags().IntVar(&r.PerSecond, "rate", 2000, "the most secrets to seal again in a second")
	cmd.Flags().DurationVar(&r.Patience, "timeout", 2*time.Minute, "how long to wait for shards to have the key, and again for their copies")
	cmd.Flags().BoolVar(&r.IgnoreAway, "ignore-away", false, ignoreAwayUsage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if r.PerSecond < 1 || r.Patience < 0 {
			return cli.UsageError(errors.New("--rate must be at least 1, and --timeout not negative"))
		}
		progress, done := nowAndThen(cmd), 0
		r.KeyID = args[0]
		r.Waiting = func(why string) { cmd.PrintErrln("waiting:", why) }
		r.Progress = func(n int) { done = n; progress("sealed %d secrets again", n) }
		return location.reach(cmd.Context(), func(s *store.Store) error {
			r.IgnoreAway = r.IgnoreAway || location.stopped // its one shard will read this same key file
			err := rotation.Rotate(cmd.Context(), s, r)
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "sealed %s again; the store needs only key %s\n", textutil.Count(done, "secret"), r.KeyID)
			}
			return err
		})
	}
	return cmd
}

func keyRemoveCommand(location *storeLocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "remove ID",
		Short:   "Move a key that nothing needs out of the key file, and into one for old backups",
		Example: "  shingle store key remove 630dcd29 --etcd 127.0.0.1:2379 --key-file shingle.key",
		Args:    oneArgument("the ID of a key"),
	}
	ignoreAway := cmd.Flags().Bool("ignore-away", false, ignoreAwayUsage)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return location.reach(cmd.Context(), func(s *store.Store) error {
			status, err := rotation.StatusWithCount(cmd.Context(), s)
			if err != nil {
				return err
			}
			if uses := status.Uses(args[0], *ignoreAway); len(uses) > 0 && slices.Contains(status.Held, args[0]) {
				return fmt.Errorf("key %s is still needed: %s", args[0], strings.Join(uses, "; "))
			}
			kept, err := keyfile.Retire(location.keyPath(), args[0])
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "moved key %s to %s; keep that for as long as the backups from before the rotation\n", args[0], kept)
			}
			return err
		})
	}
	return cmd
}

func keyStatusCommand(location *storeLocation) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "status",
		Short:   "Show which keys are in use, and which shards have them",
		Example: "  shingle store key status --etcd 127.0.0.1:2379 --key-file shingle.key",
		Args:    cobra.NoArgs,
	}
	count := cmd.Flags().Bool("count", false, "also open every secret, and count those of each key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		read := rotation.Status
		if *count {
			read = rotation.StatusWithCount
		}
		return location.reach(cmd.Context(), func(s *store.Store) error {
			status, err := read(cmd.Context(), s)
			if err != nil {
				return err
			}
			return printKeys(cmd.OutOrStdout(), status)
		})
	}
	return cmd
}

func printKeys(w io.Writer, status rotation.KeyStatus) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KEY\tSECRETS\tSHARDS\tNEEDED")
	for _, id := range status.IDs() {
		secrets, shards := "-", 0
		if status.SecretCount != nil {
			secrets = strconv.Itoa(status.Secrets[id])
		}
		for _, shard := range status.Shards {
			if slices.Contains(shard.GetKeyIds(), id) {
				shards++
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%d of %d\t%s\n", id, secrets, shards, len(status.Shards), cmp.Or(strings.Join(status.Uses(id, false), "; "), "no"))
	}
	err := table.Flush()
	for _, problem := range status.Problems() {
		fmt.Fprintln(w, "problem:", problem)
	}
	return err
}
