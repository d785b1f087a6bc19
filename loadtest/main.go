// Command loadtest measures the real shingle binary and a real Envoy, on loopback.
// docs/benchmarks.md gives the methods.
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

	"github.com/shingle-proxy/shingle/loadtest/bench"
	"github.com/shingle-proxy/shingle/loadtest/costs"
	"github.com/shingle-proxy/shingle/loadtest/flood"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const timeLimit = 2 * time.Hour

const usage = `usage: loadtest SCENARIO [-help | flags]

  bench      a million domains, beside Caddy, a bare Envoy and the last release
  policies   what rules cost the names that have them, and those that do not
  usage      what counting traffic costs, and what its figures take to store and read
  lists      the first pages of lists of a million domains
  tables     what the number of buckets costs and saves
  flood      a crawl and junk against an Envoy with a small budget
  neighbour  one tenant is measured while another uses its quotas to the full
  costs      Envoy's memory for each kind of resource, beside Shingle's estimate

       loadtest publish DOCS   rewrites the tables in DOCS from its benchmarks/results.json`

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "loadtest:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	if rig.IsChild() {
		return rig.RunChild(ctx)
	}
	if len(args) == 2 && args[0] == "publish" {
		return bench.Publish(args[1])
	}
	scenarios := map[string]rig.Scenario{
		"bench": new(bench.Options), "tables": new(bench.TableOptions), "policies": new(bench.PolicyOptions), "usage": new(bench.UsageOptions),
		"lists": new(bench.ListOptions), "costs": new(costs.Options), "flood": new(flood.Options), "neighbour": new(flood.NeighbourOptions),
	}
	if len(args) == 0 || scenarios[args[0]] == nil {
		return errors.New(usage)
	}
	return rig.Run(ctx, args[0], scenarios[args[0]], args[1:], stdout, stderr)
}
