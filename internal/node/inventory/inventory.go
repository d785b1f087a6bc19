// Package inventory counts the records in a shard's copy that need seeing to: certificates that
// are near their end, whoever issued them, and what Envoys have rejected.
package inventory

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/shard/jobs"
)

const (
	// interval is how long changes gather before their partition is counted again.
	interval = 2 * time.Second
	// pace keeps an inventory to a few hundredths of a core.
	pace = 300 * time.Microsecond
	// life is how long a count is trusted, in case a change was missed.
	life = 6 * time.Hour
)

// A Copy is a shard's records.
type Copy interface {
	jobs.Shard
	Observe(func(model.Key))
	Sites(model.Partition) ([]*model.Site, error)
}

// An Inventory reads a partition again only when a domain or site in it has changed, or a
// certificate has aged into another state.
type Inventory struct {
	copy      Copy
	timetable jobs.Timetable // belongs to Run
	changes   jobs.Changes

	mu     sync.Mutex
	duties model.PartitionSet
	counts [model.Partitions]count
	total  *model.Inventory // of those; nil if they have changed since
}

// A count is of one partition.
type count struct {
	of    map[cohort]int64
	found *model.Inventory
	until time.Time
}

type cohort struct{ source, state string }

// New returns an inventory of the partitions that are a shard's duty, which it reports to meter.
func New(c Copy, meter metric.Meter) *Inventory {
	inventory := &Inventory{copy: c}
	c.Observe(func(key model.Key) {
		if key.Kind == model.KindDomain || key.Kind == model.KindSite {
			inventory.changes.Note(key)
		}
	})
	telemetry.Gauge(meter, "shingle.certificates", "{certificate}",
		"Certificates in the partitions that this shard works on, by `source` (managed or uploaded) and `state` (valid, expiring or expired).", inventory.report)
	return inventory
}

// Run keeps the counts until ctx ends.
func (c *Inventory) Run(ctx context.Context) {
	visit := func(_ context.Context, p model.Partition, domains []*model.Domain, err error) {
		c.visit(p, domains, err, time.Now())
	}
	jobs.NewRunner(c.copy, jobs.Job{Next: c.next, Visit: visit, Pace: pace}).Run(ctx)
}

// next forgets the partitions that are duties no more, and brings forward those that have changed.
func (c *Inventory) next(duties model.PartitionSet, now time.Time) (model.Partition, time.Time, bool) {
	c.mu.Lock()
	for p := range c.duties.Without(duties).All() {
		c.counts[p], c.total = count{}, nil
	}
	c.duties = duties
	c.mu.Unlock()
	c.changes.Schedule(&c.timetable, duties, now.Add(interval))
	return c.timetable.Next(duties, now)
}

func (c *Inventory) visit(p model.Partition, domains []*model.Domain, err error, now time.Time) {
	counted := count{until: now.Add(interval)}
	if sites, sitesErr := c.copy.Sites(p); err == nil && sitesErr == nil {
		counted = take(p, domains, sites, now)
	}
	c.timetable.Set(p, counted.until)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[p], c.total = counted, nil
}

// Total returns what has been found, and in which partitions. It is nil if c is.
func (c *Inventory) Total() *model.Inventory {
	if c == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.total == nil {
		c.total = new(model.Inventory)
		for p := range c.duties.All() {
			c.total.Add(c.counts[p].found)
		}
	}
	return c.total
}

func take(p model.Partition, domains []*model.Domain, sites []*model.Site, now time.Time) count {
	var only model.PartitionSet
	only.Add(p)
	n := count{of: make(map[cohort]int64), found: &model.Inventory{Partitions: only.Bytes()}, until: now.Add(life)}
	for _, d := range domains {
		if d.GetRejection() != nil {
			note(&n.found.RejectedDomains, d.GetHostname())
		}
		if d.GetCertificate() != nil {
			n.addCertificate(d, now)
		}
	}
	for _, s := range sites {
		if s.ServedVersion() == nil {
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
	n.of[its]++
	if changes.Before(n.until) {
		n.until = changes
	}
}

func (c *Inventory) report(report telemetry.Report) {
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
