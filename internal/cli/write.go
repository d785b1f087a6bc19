package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A write holds the flags that say how a change is made.
type write struct {
	dryRun        bool
	wait          bool
	ignoreMissing bool
	purge, force  bool
	confirmed     bool
	etag          string
	requestID     string
}

// A writeFlag adds a flag that only some writes take.
type writeFlag func(*write, *pflag.FlagSet)

func newWrite(cmd *cobra.Command, more ...writeFlag) *write {
	w := new(write)
	cmd.Flags().BoolVar(&w.dryRun, "dry-run", false, "check the change and print its result, but write nothing")
	for _, add := range more {
		add(w, cmd.Flags())
	}
	return w
}

func withWait(w *write, flags *pflag.FlagSet) {
	flags.BoolVar(&w.wait, "wait", false, "return once the change is in effect on every Envoy")
}

func withIgnoreMissing(w *write, flags *pflag.FlagSet) {
	flags.BoolVar(&w.ignoreMissing, "ignore-missing", false, "succeed if it does not exist")
}

func withPurge(w *write, flags *pflag.FlagSet) {
	flags.BoolVar(&w.purge, "purge", false, "keep nothing to restore, even if it is deleted already")
}

func withForce(what string) writeFlag {
	return func(w *write, flags *pflag.FlagSet) { flags.BoolVar(&w.force, "force", false, "first delete "+what) }
}

func withEtag(w *write, flags *pflag.FlagSet) {
	flags.Var(textFlag(&w.etag), "etag", "fail if it has changed since it had this `etag`")
}

func withRequestID(w *write, flags *pflag.FlagSet) {
	flags.Var(textFlag(&w.requestID), "request-id", "a unique `id` that makes the command safe to repeat")
}

// waits reports whether there is a wish to wait, and something to wait for.
func (w *write) waits() bool { return w.wait && !w.dryRun }

// finish waits for the write that returned m, if asked to, and prints m. It does
// so even if the wait fails, as the write stands.
func (r resource[M]) finish(ctx context.Context, w *write, m M) error {
	waitErr := r.await(ctx, w, m)
	return cmp.Or(r.printWritten(w, m), waitErr)
}
