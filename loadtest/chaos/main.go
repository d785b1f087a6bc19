// Command chaos breaks a whole deployment of real processes on loopback, one fault at a
// time and under traffic, and counts the requests that fail.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"go.etcd.io/etcd/server/v3/etcdmain"

	"github.com/shingle-proxy/shingle/internal/envoyproc"
)

type options struct {
	shingle, envoy string
	logs           string
}

func main() {
	if os.Getenv(etcdEnv) != "" {
		etcdmain.Main(os.Args)
		return
	}
	// Any of these would otherwise end this process, and leave its children running.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // children would inherit an Ignore
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	var o options
	flags := flag.NewFlagSet("chaos", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.shingle, "shingle", "bin/shingle", "the shingle binary")
	flags.StringVar(&o.envoy, "envoy", "bin/envoy", "the Envoy binary")
	flags.StringVar(&o.logs, "logs", "", "a folder to save every process's log in")
	names := flags.String("faults", strings.Join(faultNames(), ","), "the faults to run")
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen, err := chooseFaults(*names)
	if err != nil {
		return err
	}
	if o.envoy, err = envoyproc.Find(o.envoy); err != nil {
		return err
	}

	r := &rig{options: o, progress: stderr}
	defer func() { err = errors.Join(err, r.close()) }()
	if err := r.setUp(ctx, chosen[0].members); err != nil {
		return fmt.Errorf("set up: %w", err)
	}
	var rounds []*round
	for _, f := range chosen {
		round, recovered := r.runRound(ctx, f)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if rounds = append(rounds, round); !recovered {
			break
		}
	}
	return report(stdout, rounds)
}
