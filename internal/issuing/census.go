package issuing

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/issuing/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/wake"
)

const (
	censusInterval = 2 * time.Second
	// After a spell of work a census rests this many times as long, so it takes about 2% of a core.
	censusSpell, censusRest = 20 * time.Millisecond, 50
	// censusLife is how long a count is trusted, in case a change was missed.
	censusLife = 6 * time.Hour
)

// A Census counts certificates by how near they are to their end, whoever issued them. It reads
// a partition again only when a domain in it has changed, or a certificate has aged into
// another state.
type Census struct {
	copy   Copy
	duties func() model.PartitionSet
	dirty  [model.Partitions]atomic.Bool

	mu     sync.Mutex
	counts [model.Partitions]count
}

// A count is of one partition.
type count struct {
	of    map[cohort]int64
	until time.Time
}

type cohort struct{ source, state string }

// NewCensus returns a census of the loaded partitions that duties gives, which it reports to meter.
func NewCensus(c Copy, duties func() model.PartitionSet, meter metric.Meter) *Census {
	census := &Census{copy: c, duties: duties}
	c.Observe(func(key model.Key) {
		if key.Kind == model.KindDomain {
			census.dirty[key.Partition()].Store(true)
		}
	})
	telemetry.Gauge(meter, "shingle.certificates", "{certificate}",
		"Certificates in the partitions that this shard works on, by `source` (managed or uploaded) and `state` (valid, expiring or expired).", census.report)
	return census
}

// Run keeps the counts until ctx ends.
func (c *Census) Run(ctx context.Context) {
	for wake.Sleep(ctx, censusInterval) {
		c.Round(ctx, time.Now())
	}
}

// Round brings the counts up to a time.
func (c *Census) Round(ctx context.Context, now time.Time) {
	duties, rested := c.duties(), time.Now()
	for p := range model.Partition(model.Partitions) {
		var next count
		if duties.Has(p) {
			if !c.dirty[p].Swap(false) && now.Before(c.counts[p].until) { // nobody else writes counts
				continue
			}
			next = c.take(p, now)
		}
		c.mu.Lock()
		c.counts[p] = next
		c.mu.Unlock()
		if worked := time.Since(rested); worked > censusSpell {
			if !wake.Sleep(ctx, censusRest*min(worked, 4*censusSpell)) { // more was a stall, and not work
				return
			}
			rested = time.Now()
		}
	}
}

func (c *Census) take(p model.Partition, now time.Time) count {
	domains, err := c.copy.Domains(p)
	if err != nil { // the next round tries again
		return count{}
	}
	n := count{of: make(map[cohort]int64), until: now.Add(censusLife)}
	for _, d := range domains {
		cert := d.GetCertificate()
		if cert == nil {
			continue
		}
		its, changes := cohort{"managed", "valid"}, schedule.NearEnd(cert)
		if cert.GetSource() == shinglev1.Certificate_UPLOADED {
			its.source = "uploaded"
		}
		if end := time.Unix(cert.GetNotAfterUnix(), 0); !now.Before(end) {
			its.state, changes = "expired", n.until
		} else if !now.Before(changes) {
			its.state, changes = "expiring", end
		}
		if n.of[its]++; changes.Before(n.until) {
			n.until = changes
		}
	}
	return n
}

func (c *Census) report(report telemetry.Report) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, source := range []string{"managed", "uploaded"} {
		for _, state := range []string{"valid", "expiring", "expired"} {
			var sum int64
			for p := range c.counts {
				sum += c.counts[p].of[cohort{source, state}]
			}
			report(sum, attribute.String("source", source), attribute.String("state", state))
		}
	}
}
