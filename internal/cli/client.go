package cli

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

const (
	defaultAPI     = "127.0.0.1:7700"
	defaultTimeout = 30 * time.Second

	// maxRetryPause is the longest that a rate limit is waited out for at a time.
	maxRetryPause = 5 * time.Second
	retryJitter   = 50 * time.Millisecond
)

// A client is what the client commands share: their common flags, and a
// connection to the API. It connects on the first call, so that a mistake in
// the command is reported ahead of a missing token. Goroutines may share it
// only once it is connected, and while standard error is a [progress].
type client struct {
	env       Env
	stdinRead bool

	api       string
	apiCA     string
	tokenFile string
	output    string
	timeout   time.Duration

	// Set while connected.
	conn     *grpc.ClientConn
	endpoint endpoint
	token    string
}

// group returns a command that gives its subcommands the client's flags.
func (c *client) group(use, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Example: commands[0].Example}
	cmd.AddCommand(commands...)
	return c.withFlags(cmd)
}

// withFlags gives cmd and its subcommands the client's flags.
func (c *client) withFlags(cmd *cobra.Command) *cobra.Command {
	c.output, c.timeout = formatTable, defaultTimeout
	flags := cmd.PersistentFlags()
	flags.Var(textFlag(&c.api), "api", "the admin API's `address`: HOST:PORT, http://HOST:PORT or https://HOST[:PORT] (default $SHINGLE_API, else "+defaultAPI+")")
	flags.Var(textFlag(&c.apiCA), "api-ca", "trust the roots in this `file` for an https:// API (default $SHINGLE_API_CA, else the system's)")
	flags.Var(textFlag(&c.tokenFile), "token-file", "read the token from this `file`, or - for standard input (default $SHINGLE_TOKEN)")
	flags.Var(durationFlag(&c.timeout), "timeout", "the `duration` that each request may take, and --wait in all")
	addChoice(cmd, flags, &c.output, "output", "o", "the output's `format`", formatTable, formatJSON)
	return cmd
}

// An action is the work of a client command. It gets the command's argument, or
// "" if it takes none.
type action func(ctx context.Context, arg string) error

// run returns do as a command's RunE.
func (c *client) run(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		defer c.close()
		return do(cmd.Context(), cmd.Flags().Arg(0))
	}
}

func (c *client) connect(ctx context.Context) (err error) {
	if c.conn != nil {
		return nil
	}
	source := "--api"
	if c.api == "" {
		source = "SHINGLE_API"
	}
	c.endpoint, err = parseEndpoint(cmp.Or(c.api, c.env.Getenv("SHINGLE_API"), defaultAPI))
	if err != nil {
		return usagef("%s: %w", source, err)
	}
	roots, err := c.readRoots(ctx)
	if err != nil {
		return err
	}
	c.token, err = c.readToken(ctx)
	if err != nil {
		return err
	}
	c.conn, err = c.endpoint.dial(roots)
	return err
}

func (c *client) close() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// Invoke implements [grpc.ClientConnInterface]. A call that fails returns an
// [*apiError].
func (c *client) Invoke(ctx context.Context, method string, req, reply any, opts ...grpc.CallOption) error {
	if err := c.connect(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	ctx = c.authorized(ctx)

	deadline, _ := ctx.Deadline()
	for noted := false; ; noted = true {
		var header, trailer metadata.MD
		err := c.conn.Invoke(ctx, method, req, reply, append(opts, grpc.Header(&header), grpc.Trailer(&trailer))...)
		if err == nil {
			return nil
		}
		// A call that is refused for its rate has done nothing, so any may be repeated.
		// The jitter keeps many commands from coming back together.
		e := c.callError(err, len(header)+len(trailer) > 0)
		pause := e.retry + rand.N(retryJitter)
		if e.reason != "RATE_LIMITED" || e.retry > maxRetryPause || time.Until(deadline) < pause+time.Second {
			return e
		}
		if !noted {
			cause, _, _ := strings.Cut(e.text, "; ")
			c.notef("note: %s; waiting %v", cause, e.retry)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done(): // the call fails at once
		}
	}
}

// NewStream implements [grpc.ClientConnInterface], once c is connected. Its errors are gRPC's own.
func (c *client) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.conn.NewStream(c.authorized(ctx), desc, method, opts...)
}

func (c *client) authorized(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token)
}

// notef tells the person something that is no part of the output.
func (c *client) notef(format string, args ...any) {
	fmt.Fprintln(c.env.Stderr, printable(fmt.Sprintf(format, args...)))
}
