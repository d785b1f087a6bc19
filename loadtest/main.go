// Command loadtest measures the real shingle binary and a real Envoy, on loopback,
// beside a floor taken in the same run. docs/benchmarks.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoyproc"
	"github.com/shingle-proxy/shingle/internal/render"
)

const timeLimit = 30 * time.Minute

type options struct {
	Shingle string `json:"-"`
	Envoy   string `json:"-"`
	Stored  int    `json:"stored"`
	Held    int    `json:"held"`
	Samples int    `json:"samples"`
	Churn   int    `json:"churn"`
	Tables  int    `json:"tables"`
	Workers int    `json:"envoy_workers"`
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

	var o options
	flags := flag.NewFlagSet("loadtest", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&o.Shingle, "shingle", "bin/shingle", "the shingle binary")
	flags.StringVar(&o.Envoy, "envoy", "bin/envoy", "the Envoy binary")
	flags.IntVar(&o.Stored, "stored", 100_000, "domains to store")
	flags.IntVar(&o.Held, "held", 10_000, "domains that Envoy holds when the measuring starts")
	flags.IntVar(&o.Samples, "samples", 2000, "first requests to time, cold and again warm")
	flags.IntVar(&o.Churn, "churn", 1000, "domains that are loaded and deleted in each round of churn")
	flags.IntVar(&o.Tables, "tables", render.DefaultTables, "route tables")
	flags.IntVar(&o.Workers, "workers", 1, "Envoy's worker threads")
	asJSON := flags.Bool("json", false, "print JSON in place of a table")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if min(o.Held, o.Samples, o.Churn) < 1 || o.Stored < o.visited() {
		return fmt.Errorf("-held, -samples and -churn must be positive, and -stored at least the %d names that they visit", o.visited())
	}
	if o.Envoy, err = envoyproc.Find(o.Envoy); err != nil {
		return err
	}

	r, err := measure(ctx, o, stderr)
	if err != nil {
		return err
	}
	if *asJSON {
		return r.writeJSON(stdout)
	}
	return r.writeTable(stdout)
}

// visited is how many of the stored domains a run visits.
func (o options) visited() int { return o.Held + o.Samples + churnRounds*o.Churn }
