// Package cli is the shingle command line: a client of the admin API, and the
// frame in which the server commands run.
//
// A [resource] describes tenants, sites, domains or tokens to the commands that
// they all have. Their own files add the commands that create and change them.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
)

// An Env is the process that a command runs in. Every field must be set.
type Env struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Getenv         func(string) string
}

// Run runs the command that args name, which do not include the program's name,
// and returns the exit code. It prints any error to env.Stderr. Cancelling ctx
// interrupts the command.
//
// The server commands in more get none of the client's flags. One with no Args
// takes no arguments. One named version is also run by --version.
func Run(ctx context.Context, args []string, env Env, more ...*cobra.Command) int {
	stdout := &watchedWriter{w: env.Stdout}
	env.Stdout = stdout
	root := Root(env, more...)
	args = append([]string{}, args...) // given nil, cobra reads os.Args
	if len(args) > 0 && args[0] == "--version" && slices.ContainsFunc(more, isVersion) {
		args[0] = "version"
	}
	root.SetArgs(args)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		err = unknownCommand(cmd) // cobra heeds --help before it looks at the arguments
	}
	if failure := stdout.failure.Load(); failure != nil {
		err = fmt.Errorf("write to standard output: %w", *failure)
	}
	if err == nil {
		return exitOK
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || statusCode(err) == codes.Canceled) {
		err = interrupted(err)
	}
	fmt.Fprintf(env.Stderr, "shingle: %s\n", printableLines(explain(cmd, err)))
	return exitCode(err)
}

func isVersion(cmd *cobra.Command) bool { return cmd.Name() == "version" }

// Root returns the tree of commands that [Run] chooses from.
func Root(env Env, more ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:   "shingle",
		Short: "Serve your customers' own domains on Envoy",
		Example: `  shingle tenant create acme
  shingle site put acme/web --origin https://app.example.net
  shingle domain add shop.example.com --site acme/web --verified --wait`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(env.Stdin)
	root.SetOut(env.Stdout)
	root.SetErr(env.Stderr)

	c := &client{env: env}
	addGroup(root, "Client commands:", tenantCommand(c), siteCommand(c), domainCommand(c), policyCommand(c), redirectsCommand(c), tokenCommand(c), webhookCommand(c),
		applyCommand(c), importCommand(c), exportCommand(c), eventsCommand(c), usageCommand(c), issuingCommand(c), clusterCommand(c), explainCommand(c), doctorCommand(c))
	addGroup(root, "Server commands:", more...)
	checkUsage(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	for _, cmd := range commands {
		if !root.ContainsGroup(title) {
			root.AddGroup(&cobra.Group{ID: title, Title: title})
		}
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// A watchedWriter remembers its first failure, so that output which was lost
// fails the command whether or not the code that wrote it noticed.
type watchedWriter struct {
	w       io.Writer
	failure atomic.Pointer[error] // a server command may write from any goroutine
}

func (w *watchedWriter) Write(p []byte) (int, error) {
	n, err := w.w.Write(p)
	if err != nil {
		w.failure.CompareAndSwap(nil, &err)
	}
	return n, err
}
