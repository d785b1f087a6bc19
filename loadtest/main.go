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

const timeLimit = 2 * time.Hour

const usage = `usage: loadtest SCENARIO [-help | flags]

  bench   a million domains, beside a floor, an eager control plane and Caddy
  tables  what the number of route tables costs and saves
  flood   a crawl and junk against an Envoy with a small budget
  costs   Envoy's memory for each kind of resource, beside Shingle's estimate

       loadtest plot FILE DIR   draws the JSON of a bench into DIR`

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
	if config := os.Getenv(childEnv); config != "" {
		return runChild(ctx, config, stdout)
	}
	if len(args) == 3 && args[0] == "plot" {
		return plot(args[1], args[2])
	}
	scenarios := map[string]scenario{
		"bench": new(benchOptions), "tables": new(tableOptions), "flood": new(floodOptions), "costs": new(costOptions),
	}
	if len(args) == 0 || scenarios[args[0]] == nil {
		return errors.New(usage)
	}

	s, r := scenarios[args[0]], &rig{progress: stderr, began: time.Now()}
	flags := flag.NewFlagSet("loadtest "+args[0], flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&r.shingleBinary, "shingle", "bin/shingle", "the shingle binary")
	flags.StringVar(&r.envoyBinary, "envoy", "bin/envoy", "the Envoy binary")
	jsonFile := flags.String("json", "", "a `FILE` to which the figures also go as JSON")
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
	return errors.Join(result.writeTable(stdout), saveJSON(*jsonFile, result), result.failure())
}

// saveJSON does nothing without a path.
func saveJSON(path string, r report) error {
	if path == "" {
		return nil
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
