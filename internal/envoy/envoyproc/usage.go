package envoyproc

import (
	"context"
	"errors"
	"regexp"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	// reportTries is how many flushes a drain waits for, if Envoy reaches no server at the first.
	reportTries = 2
	// reportGrace is for a flush to cross the network.
	reportGrace = 400 * time.Millisecond
	// detailsGrace is for the workers to send their last details, which they do once a second.
	detailsGrace = time.Second + reportGrace
	// billedStats are there once an Envoy has counted a request.
	billedStats = `^billed\.`
	// maxStatsPage fits the counters of as many tenants as Envoy may have.
	maxStatsPage = 64 << 20
)

// awaitReport returns once an Envoy that counts traffic has sent its counters again, as it sends none when it stops.
func awaitReport(ctx context.Context, admin server) error {
	// Envoy sets the first of these only as it flushes.
	const uptime, streams = "server.uptime", "cluster.shingle-usage.upstream_rq_active"
	if counted, err := admin.stats(ctx, billedStats); len(counted) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, reportTries*time.Minute+lull)
	defer cancel()
	ask := func() (map[string]float64, error) {
		return admin.stats(ctx, "^("+regexp.QuoteMeta(uptime)+"|"+regexp.QuoteMeta(streams)+")$")
	}
	for range reportTries {
		before, err := ask()
		now := before
		for err == nil && now[uptime] == before[uptime] {
			wake.Sleep(ctx, 10*pollInterval)
			now, err = ask()
		}
		if err == nil {
			wake.Sleep(ctx, reportGrace)
			now, err = ask()
		}
		if err != nil || now[streams] > 0 {
			return err
		}
	}
	return errors.New("it reaches no shard or router, so its latest traffic is not yet counted")
}

// takeLastStats passes on those of an Envoy that is about to stop, once it has sent its last details.
func (s Supervisor) takeLastStats(ctx context.Context, envoy *Process) {
	if s.LastStats == nil {
		return
	}
	if counted, _ := envoy.admin.stats(ctx, billedStats); len(counted) > 0 {
		wake.Sleep(ctx, detailsGrace)
	}
	admin := envoy.admin
	admin.timeout, admin.maxPage = 10*time.Second, maxStatsPage
	stats, err := admin.stats(ctx, ".")
	if err == nil {
		err = s.LastStats(ctx, stats)
	}
	if err != nil {
		s.Log.Warn("stopping Envoy before its latest traffic is counted", "error", err)
	}
}
