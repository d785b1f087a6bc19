// Package costs weighs each kind of resource in Envoy, beside Shingle's estimate.
package costs

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"net/netip"
	"regexp"
	"slices"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	// A measurement has two rounds, so that what Envoy makes only once falls in the first.
	rounds = 2
	// linesPerWorker makes it likely that each worker gets a connection.
	linesPerWorker = 4
	// Envoy's heap has settled if it moves by less than this many MiB in a settleInterval.
	settled        = 0.01
	settleInterval = 100 * time.Millisecond
	// startName is the SNI of the connections that use the copies, which its certificate covers.
	startName = "start.costs.test"
)

// costWorkers are the numbers of workers that each shape is measured with.
var costWorkers = []int{1, 4}

// Options are the scenario's settings.
type Options struct {
	copies int
	only   string
}

// AddFlags implements [rig.Scenario].
func (o *Options) AddFlags(flags *flag.FlagSet) {
	flags.IntVar(&o.copies, "copies", 100, "copies of each shape to load in each of two rounds")
	flags.StringVar(&o.only, "only", "", "a regular expression for the shapes to measure")
}

// Measure implements [rig.Scenario].
func (o *Options) Measure(ctx context.Context, r *rig.Rig) (rig.Report, error) {
	only, err := regexp.Compile(o.only)
	if err != nil || o.copies < 1 {
		return nil, errors.Join(err, errors.New("-copies must be positive, and -only a regular expression"))
	}
	shapes, err := allShapes(r)
	if err != nil {
		return nil, err
	}
	var result costReport
	for _, s := range shapes {
		if !only.MatchString(s.name) {
			continue
		}
		row := costRow{Shape: s.name, Estimate: s.resource().Cost}
		for _, workers := range costWorkers {
			c, err := weigh(ctx, r, s, o.copies, workers)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
			row.Measured = append(row.Measured, c)
		}
		r.Say("%s: %d bytes, estimated at %d", s.name, row.most(), row.Estimate)
		result = append(result, row)
	}
	return result, nil
}

func copyName(i int) string      { return fmt.Sprintf("www-customer-%d.costs.test", i) }
func roundName(round int) string { return fmt.Sprintf("round-%d.costs.test", round) }

// serverFor returns a server that sends a round's copies when its name is asked for, and a secret
// when that is. All else that the copies need is sent at the start.
func serverFor(s shape, copies int, key *render.Resource) *server {
	f := &server{answers: make(map[string][]*response)}
	answer := func(sni string, secret *render.Resource, ahead ...*response) {
		f.answers[sni] = append(ahead, respond(render.SecretType, resources{sni: secret}))
	}
	var first []*response
	for round := range rounds {
		stubs, tables, clusters := make(resources), make(resources), make(resources)
		for i := round * copies; i < (round+1)*copies; i++ {
			if s.kind == secretKind {
				answer(copyName(i), s.secret)
				continue
			}
			site, table := s.site, fmt.Sprint("site-", i)
			if s.kind == clusterKind { // equal origins would share one, but not between sites with other ranges
				site = rig.NewSite(s.config, netip.PrefixFrom(netip.AddrFrom4([4]byte{127, byte(i >> 16), byte(i >> 8), byte(i)}), 32))
			}
			stubs[render.BucketName(0)+"/"+copyName(i)], tables[table] = render.Stub(table, render.OnlyHTTPS, s.label), site.Table
			for _, c := range site.Clusters {
				clusters[c.Name] = c.Resource
			}
		}
		byKind := [kinds][]*response{
			stubKind: {respond(render.HostType, stubs)}, tableKind: scoped(tables), clusterKind: {respond(render.ClusterType, clusters)},
		}
		answer(roundName(round), key, byKind[s.kind]...)
		byKind[s.kind] = nil
		first = append(first, slices.Concat(byKind[:]...)...)
	}
	answer(startName, key, first...)
	return f
}

// weigh returns what a new Envoy's heap grows by for each copy of s.
func weigh(ctx context.Context, r *rig.Rig, s shape, copies, workers int) (c measuredCost, err error) {
	key, err := testSecret(p256, 0, 0)
	if err != nil {
		return c, err
	}
	addr, err := r.ServeXDS(serverFor(s, copies, key))
	if err != nil {
		return c, err
	}
	e, err := r.StartReadyEnvoy(ctx, harness.EnvoyConfig{NodeID: "costs", XDS: addr, Workers: workers, Tables: 1})
	if err != nil {
		return c, err
	}
	defer e.Stop()
	if err := handshake(ctx, e, startName); err != nil {
		return c, err
	}

	var loaded, used [rounds]float64
	for round := range rounds {
		err := handshake(ctx, e, roundName(round))
		for i := round * copies; i < (round+1)*copies && s.secret != nil && err == nil; i++ {
			err = handshake(ctx, e, copyName(i))
		}
		if err != nil {
			return c, err
		}
		loaded[round], err = settledHeap(ctx, e)
		if err != nil {
			return c, err
		}
		if s.secret == nil {
			if err := use(ctx, e, (round+1)*copies, workers, s.status); err != nil {
				return c, err
			}
		}
		used[round], err = settledHeap(ctx, e)
		if err != nil {
			return c, err
		}
	}
	each := func(mib float64) int64 { return int64(mib * (1 << 20) / float64(copies)) }
	c = measuredCost{Workers: workers, Used: each(used[1] - used[0])}
	if s.kind == clusterKind { // which alone a worker makes its own part of
		c.Unused = each(loaded[1] - used[0])
	}
	return c, nil
}

func handshake(ctx context.Context, e *harness.Envoy, sni string) error {
	conn, err := rig.Dial(ctx, e.HTTPS, sni)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("%s: %w", sni, err)
	}
	return nil
}

// use sends a request for each of the first n copies to every worker, and expects a status.
func use(ctx context.Context, e *harness.Envoy, n, workers, status int) error {
	group, ctx := errgroup.WithContext(ctx)
	for range 1 + (workers-1)*linesPerWorker {
		group.Go(func() error {
			l, err := rig.OpenLine(ctx, e.HTTPS, rig.Domain{Name: startName})
			if err != nil {
				return err
			}
			defer l.Close()
			for i := range n {
				if got, err := l.Get(ctx, copyName(i), usePath); err != nil || got.Status != status {
					return errors.Join(err, fmt.Errorf("%s: got %d, want %d", copyName(i), got.Status, status))
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func settledHeap(ctx context.Context, e *harness.Envoy) (float64, error) {
	for last := 0.0; ; time.Sleep(settleInterval) {
		heap, err := rig.HeapMiB(ctx, e)
		if err != nil || math.Abs(heap-last) < settled {
			return heap, err
		}
		last = heap
	}
}

type costReport []costRow

// A costRow is in bytes for each copy.
type costRow struct {
	Shape    string         `json:"shape"`
	Estimate int64          `json:"estimate"`
	Measured []measuredCost `json:"measured"`
}

type measuredCost struct {
	Workers int   `json:"workers"`
	Unused  int64 `json:"unused,omitempty"` // only of a cluster
	Used    int64 `json:"used"`
}

func (r costRow) most() (most int64) {
	for _, c := range r.Measured {
		most = max(most, c.Used)
	}
	return most
}

func (r costRow) isLow() bool { return r.Estimate < r.most() }

func (r costReport) Failure() error {
	if slices.ContainsFunc(r, costRow.isLow) {
		return errors.New("an estimate is too low; see internal/envoy/render/cost.go")
	}
	return nil
}

func (r costReport) WriteTable(out io.Writer) error {
	kib := func(bytes int64) float64 { return float64(bytes) / (1 << 10) }
	w := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprint(w, "\nKiB for each copy")
	for _, workers := range costWorkers {
		fmt.Fprintf(w, "\tWorkers: %d", workers)
	}
	fmt.Fprintln(w, "\tEstimate\tOver the most measured")
	for _, row := range r {
		fmt.Fprint(w, row.Shape)
		for _, c := range row.Measured {
			fmt.Fprintf(w, "\t%.1f", kib(c.Used))
			if c.Unused != 0 {
				fmt.Fprintf(w, " (%.1f unused)", kib(c.Unused))
			}
		}
		fmt.Fprintf(w, "\t%.1f\t%.2fx: %s\n", kib(row.Estimate), float64(row.Estimate)/float64(row.most()), rig.MetOrMissed(!row.isLow()))
	}
	return w.Flush()
}
