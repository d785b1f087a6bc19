// Command loadtest measures the real shingle binary and a real Envoy, on loopback.
// docs/benchmarks.md gives the methods.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoyproc"
)

const timeLimit = 30 * time.Minute

const usage = `usage: loadtest SCENARIO [-help | flags]

  bench   first requests and memory, beside a floor taken in the same run
  flood   a crawl and junk against an Envoy with a small budget
  costs   Envoy's memory for each kind of resource, beside Shingle's estimate`

// A scenario is its own settings.
type scenario interface {
	addFlags(*flag.FlagSet)
	// measure runs the scenario on a rig that has started nothing but its origin.
	measure(context.Context, *rig) (report, error)
}

type report interface {
	writeTable(io.Writer) error
	// failure is not nil if the figures are to fail the command.
	failure() error
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "loadtest:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	if config := os.Getenv(floorEnv); config != "" {
		return serveFloor(ctx, config, stdout)
	}
	scenarios := map[string]scenario{"bench": new(benchOptions), "flood": new(floodOptions), "costs": new(costOptions)}
	if len(args) == 0 || scenarios[args[0]] == nil {
		return errors.New(usage)
	}

	s, r := scenarios[args[0]], &rig{progress: stderr}
	flags := flag.NewFlagSet("loadtest "+args[0], flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&r.shingleBinary, "shingle", "bin/shingle", "the shingle binary")
	flags.StringVar(&r.envoyBinary, "envoy", "bin/envoy", "the Envoy binary")
	asJSON := flags.Bool("json", false, "print JSON in place of a table")
	s.addFlags(flags)
	if err := flags.Parse(args[1:]); err != nil {
		return err
	}
	if r.envoyBinary, err = envoyproc.Find(r.envoyBinary); err != nil {
		return err
	}

	if err := r.open(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	result, err := s.measure(ctx, r)
	if err != nil {
		return err
	}
	if *asJSON {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		return errors.Join(encoder.Encode(result), result.failure())
	}
	return errors.Join(result.writeTable(stdout), result.failure())
}
