// Package bench measures a million domains beside Caddy, a bare Envoy and the last release.
package bench

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os/exec"
	"runtime"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

// Options are the scenario's settings.
type Options struct {
	Stored    int `json:"stored"`
	Shards    int `json:"shards"`
	Held      int `json:"held"`
	Samples   int `json:"samples"`
	Requests  int `json:"warm_requests"`
	Writes    int `json:"writes"`
	Starts    int `json:"starts"`
	Swarm     int `json:"swarm_envoys"`
	SwarmHeld int `json:"swarm_held"`
	envoyOptions
	caddy, release string
}

// AddFlags implements [rig.Scenario].
func (o *Options) AddFlags(flags *flag.FlagSet) {
	flags.IntVar(&o.Stored, "stored", 1_000_000, "domains to store")
	flags.IntVar(&o.Shards, "shards", 3, "shards")
	flags.IntVar(&o.Held, "held", 10_000, "domains that a proxy holds when the measuring starts")
	flags.IntVar(&o.Samples, "samples", 1000, "first requests to time, cold and again warm")
	flags.IntVar(&o.Requests, "requests", 40_000, "requests on open connections whose CPU is counted")
	flags.IntVar(&o.Writes, "writes", 100, "domains to add and to edit, and edits of the shared site")
	flags.IntVar(&o.Starts, "starts", 5, "starts of Envoy to time")
	flags.IntVar(&o.Swarm, "swarm", 1000, "simulated Envoys")
	flags.IntVar(&o.SwarmHeld, "swarm-held", 300, "names that each of those holds")
	flags.IntVar(&o.Tables, "tables", render.DefaultTables, "buckets")
	flags.IntVar(&o.Workers, "workers", 1, "Envoy's worker threads")
	flags.StringVar(&o.caddy, "caddy", "caddy", "the Caddy binary, or empty to leave Caddy out")
	flags.StringVar(&o.release, "release", "", "the last release's shingle binary, or empty to leave that out")
}

func (o *Options) check() (err error) {
	if min(o.Held, o.Samples, o.Requests, o.Writes, o.Starts, o.Swarm, o.SwarmHeld) < 1 || o.Shards < 2 {
		return errors.New("every number must be positive, and -shards at least 2")
	}
	if least := o.besides() + o.visited(); o.Stored < least {
		return fmt.Errorf("-stored must be at least the %d names that are visited", least)
	}
	if o.caddy != "" {
		o.caddy, err = exec.LookPath(o.caddy)
		if err != nil {
			return errors.Join(err, errors.New(`install Caddy, or leave it out with -caddy ""`))
		}
	}
	return nil
}

// Measure implements [rig.Scenario].
func (o *Options) Measure(ctx context.Context, r *rig.Rig) (rig.Report, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	b := &bench{Options: o, Rig: r, figures: make(figures)}
	result := &benchReport{Options: *o, CPUs: runtime.NumCPU(), Figures: b.figures}
	for _, stage := range []struct {
		doing string
		do    func(context.Context) error
	}{
		{"making the domains", b.makeShapes},
		{"importing", b.measureImport},
		{"writing the same to a bare etcd", b.measureRawWrite},
		{"serving the shared site", b.measureShared},
		{"serving a site for each tenant", b.measureTenants},
		{"serving the shared wildcard", b.measureWildcard},
		{"starting Envoys, and counting their CPU", b.measureEnvoy},
		{"running a swarm", b.measureSwarm},
		{"restarting a shard", b.measureRestart},
	} {
		r.Say("%s", stage.doing)
		runtime.GC() // of what the last stage left in this process
		if err := stage.do(ctx); err != nil {
			// The figures so far are worth having, though the command fails.
			result.Stopped = fmt.Sprintf("%s: %v", stage.doing, err)
			break
		}
	}
	result.Findings = judge(b.figures)
	return result, nil
}

// A bench is one run, on one deployment that stores every shape.
type bench struct {
	*Options
	*rig.Rig
	shapes
	deployment *rig.Deployment
	figures    figures
}
