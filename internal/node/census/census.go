// Package census counts the records in a shard's copy that need seeing to: certificates that
// are near their end, whoever issued them, and what Envoys have rejected.
package census

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	interval = 2 * time.Second
	// After a spell of work a census rests this many times as long, so it takes about 2% of a core.
	spell, rest = 20 * time.Millisecond, 50
	// life is how long a count is trusted, in case a change was missed.
	life = 6 * time.Hour
)

// A Copy is a shard's records.
type Copy interface {
	Observe(func(model.Key))
	Domains(model.Partition) ([]*model.Domain, error)
	Sites(model.Partition) ([]*model.Site, error)
}

// A Census reads a partition again only when a domain or site in it has changed, or a
// certificate has aged into another state.
type Census struct {
	copy   Copy
	duties func() model.PartitionSet
	dirty  [model.Partitions]atomic.Bool
	total  atomic.Pointer[model.Census]

	mu     sync.Mutex
	counts [model.Partitions]count
}

// A count is of one partition.
type count struct {
	of    map[cohort]int64
	found *model.Census
	until time.Time
}

type cohort struct{ source, state string }

// New returns a census of the loaded partitions that duties gives, which it reports to meter.
func New(c Copy, duties func() model.PartitionSet, meter metric.Meter) *Census {
	census := &Census{copy: c, duties: duties}
	c.Observe(func(key model.Key) {
		if key.Kind == model.KindDomain || key.Kind == model.KindSite {
			census.dirty[key.Partition()].Store(true)
		}
	})
	telemetry.Gauge(meter, "shingle.certificates", "{certificate}",
		"Certificates in the partitions that this shard works on, by `source` (managed or uploaded) and `state` (valid, expiring or expired).", census.report)
	return census
}

// Run keeps the counts until ctx ends.
func (c *Census) Run(ctx context.Context) {
	for wake.Sleep(ctx, interval) {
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
		if worked := time.Since(rested); worked > spell {
			if !wake.Sleep(ctx, rest*min(worked, 4*spell)) { // more was a stall, and not work
				return
			}
			rested = time.Now()
		}
	}
	total := new(model.Census)
	for p := range duties.All() {
		total.Add(c.counts[p].found)
	}
	c.total.Store(total)
}

// Total returns what the last round found, or nil if there has been none or c is nil.
func (c *Census) Total() *model.Census {
	if c == nil {
		return nil
	}
	return c.total.Load()
}

func (c *Census) take(p model.Partition, now time.Time) count {
	domains, err := c.copy.Domains(p)
	sites, sitesErr := c.copy.Sites(p)
	if err != nil || sitesErr != nil { // the next round tries again
		return count{}
	}
	var only model.PartitionSet
	only.Add(p)
	n := count{of: make(map[cohort]int64), found: &model.Census{Partitions: only.Bytes()}, until: now.Add(life)}
	for _, d := range domains {
		if d.GetRejection() != nil {
			note(&n.found.RejectedDomains, d.GetHostname())
		}
		if d.GetCertificate() != nil {
			n.addCertificate(d, now)
		}
	}
	for _, s := range sites {
		if s.Current().Withheld() && s.GetLastGood() == nil {
			note(&n.found.UnavailableSites, s.Key().ID)
		} else if s.GetTrial().GetRejection() != nil {
			note(&n.found.RejectedSites, s.Key().ID)
		}
	}
	return n
}

func note(t **model.Tally, name string) { *t = (*t).Plus(model.TallyOf(name)) }

func (n *count) addCertificate(d *model.Domain, now time.Time) {
	cert := d.GetCertificate()
	its, changes, expiring := cohort{"managed", "valid"}, cert.WarnTime(), &n.found.Overdue
	if cert.GetSource() == shinglev1.Certificate_UPLOADED {
		its.source, expiring = "uploaded", &n.found.UploadsExpiring
	}
	if end := time.Unix(cert.GetNotAfterUnix(), 0); !now.Before(end) {
		its.state, changes = "expired", n.until
		note(&n.found.Expired, d.GetHostname())
	} else if !now.Before(changes) {
		its.state, changes = "expiring", end
		note(expiring, d.GetHostname())
	}
	n.found.Certificates++
	if n.of[its]++; changes.Before(n.until) {
		n.until = changes
	}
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
