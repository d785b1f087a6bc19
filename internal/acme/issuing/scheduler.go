package issuing

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/shard/jobs"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// DNS tells what is wrong with a name's records, or returns nil. See [dnscheck.Checker].
type DNS interface {
	Points(context.Context, hostname.Name) *shinglev1.Problem
	Left(context.Context, hostname.Name) bool
	Delegated(ctx context.Context, name hostname.Name, tenantUID uint64) *shinglev1.Problem
	CAA(context.Context, hostname.Name, ...dnscheck.CA) *shinglev1.Problem
}

// A Presenter has the deployment answer challenges. See [present.Presenter].
type Presenter interface {
	Present(context.Context, challenge.Answer) error
	Clear(context.Context, challenge.Answer) error
}

// SchedulerConfig is what [NewScheduler] needs.
type SchedulerConfig struct {
	ACME
	// Shard is this one's id.
	Shard string
	Store *store.Store
	Copy  Copy
	// Duties returns the partitions that are this shard's to work on, and are in Copy.
	// Two shards may both think that one is theirs: that wastes effort, and no more.
	Duties    func() model.PartitionSet
	DNS       DNS
	Presenter Presenter
	Meter     metric.Meter
	Log       *slog.Logger

	// Confirm, if set, is asked before each order, and returns a problem if the name may no
	// longer be the tenant's.
	Confirm func(ctx context.Context, tenant string, name hostname.Name) (*shinglev1.Problem, error)
}

// A Scheduler is one shard's part in keeping domains in certificates by ACME. All that must
// last is in the store, so it may be killed at any moment.
type Scheduler struct {
	SchedulerConfig
	cas     []*authority
	metrics *metrics
	reports chan report

	// What the goroutines share. Values are never changed once stored.
	duties atomic.Pointer[model.PartitionSet]
	rules  atomic.Pointer[schedule.Rules]

	// These belong to the goroutine of Run.
	*finder
	planner *schedule.Planner
	tidied  model.Partition
}

// A report is what a job tells the planner. It has either the rate-limit buckets that the job
// has just written, or the job's result.
type report struct {
	job     schedule.Job
	buckets schedule.Buckets
	result  schedule.Result
	outage  *shinglev1.Problem
}

// NewScheduler returns a scheduler. It contacts neither etcd nor any CA.
func NewScheduler(c SchedulerConfig) *Scheduler {
	s := &Scheduler{
		SchedulerConfig: c, metrics: newMetrics(c.Meter),
		reports: make(chan report, 3*schedule.MaxRunning), // so that no job waits for the planner
		tidied:  rand.N[model.Partition](model.Partitions),
	}
	s.rules.Store(c.Rules(model.Issuing{}))
	s.duties.Store(new(model.PartitionSet))
	for i, ca := range c.CAs {
		s.cas = append(s.cas, newAuthority(i, ca))
	}
	s.planner = schedule.NewPlanner(s.rules.Load())
	return s
}

// Run works until ctx ends. Orders under way are left for whoever comes next.
func (s *Scheduler) Run(ctx context.Context) {
	s.finder = newFinder(s.Store, s.Copy)
	var others sync.WaitGroup
	for _, ca := range s.cas {
		defer ca.client.Close()
		others.Go(func() { s.keepAccount(ctx, ca) })
		others.Go(func() { s.pollARI(ctx, ca) })
	}
	defer others.Wait()

	scans := jobs.NewRunner(onDuty{s.Copy, s.Duties}, jobs.Job{Next: s.nextScan, Visit: s.scan})
	tick := time.NewTicker(loanInterval)
	defer tick.Stop()
	for s.poll(ctx); ; {
		for _, ca := range s.cas {
			s.planner.SetAccess(ca.index, ca.access(s.rules.Load()))
		}
		for job, ok := s.planner.Next(time.Now()); ok; job, ok = s.planner.Next(time.Now()) {
			others.Go(func() { s.reports <- s.work(ctx, job) })
		}
		select {
		case <-scans.Plan():
			scans.Step(ctx)
		case key := <-s.changes:
			s.offer(ctx, s.changed(key))
		case r := <-s.reports:
			s.takeReport(ctx, r)
		case <-s.resweep:
			for p := range model.Partition(model.Partitions) {
				s.planner.Review(p, time.Now())
			}
		case <-tick.C:
			s.poll(ctx)
			s.reviewLoans(ctx)
			s.tidy(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (s *Scheduler) takeReport(ctx context.Context, r report) {
	if r.buckets != nil {
		s.planner.Drawn(r.job.Name, r.buckets)
		return
	}
	s.planner.Done(time.Now(), r.job.Name, r.result)
	if r.outage != nil || r.result.Reached {
		ca := s.cas[r.job.CA]
		ca.outage, ca.outageUntil = r.outage, time.Now().Add(outageShown)
	}
	if r.result.Crowded { // the planner is behind
		s.poll(ctx)
	}
}

// offer tells the planner of domains that have changed.
func (s *Scheduler) offer(ctx context.Context, domains []*model.Domain) {
	domains, err := s.withoutBorrowers(ctx, domains)
	if err != nil {
		s.askForSweep()
	}
	for _, d := range domains {
		s.planner.Offer(time.Now(), d)
	}
}

// nextScan leaves the choice to the planner, which [Scheduler.poll] has told of its duties.
func (s *Scheduler) nextScan(_ model.PartitionSet, now time.Time) (model.Partition, time.Time, bool) {
	p, ok := s.planner.Stale(now)
	return p, now, ok
}

// scan gives the planner a partition. etcd is asked only if something there may have an order.
func (s *Scheduler) scan(ctx context.Context, p model.Partition, domains []*model.Domain, err error) {
	if err != nil {
		s.Log.Error("cannot look for certificates to renew", "error", err)
	} else {
		domains, err = s.withoutBorrowers(ctx, domains)
	}
	var orders map[string]*model.Order
	now, rules := time.Now(), s.rules.Load()
	if err == nil && slices.ContainsFunc(domains, func(d *model.Domain) bool { return rules.MayHaveOrder(now, d) }) {
		err = s.Store.View(ctx, func(tx *store.Tx) (err error) { orders, err = issuingdb.Orders(tx, p); return err })
	}
	if err != nil {
		s.planner.Skip(now, p)
		if stopsAll(err) {
			s.planner.Rest(now) // the shard logs what is wrong with etcd
		}
		return
	}
	s.planner.Scan(now, p, domains, orders)
}

// poll learns what the rest of the fleet has done, and tells it how things stand here.
func (s *Scheduler) poll(ctx context.Context) {
	duties := s.Duties()
	s.duties.Store(&duties)
	s.planner.Lead(duties)
	var rules *schedule.Rules
	buckets := make([]schedule.Buckets, len(s.cas))
	err := s.Store.View(ctx, func(tx *store.Tx) error {
		fleet, err := issuingdb.Fleet(tx)
		if err != nil {
			return err
		}
		rules = s.Rules(fleet)
		for i, ca := range s.cas {
			if buckets[i], err = SharedBuckets(tx, fleet.Current(ca.Directory)); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		s.planner.Rest(time.Now())
		return
	}
	troubles := make([]*shinglev1.Problem, len(s.cas))
	for i, ca := range s.cas {
		ca.held.Store(buckets[i].Held().UnixMilli())
		troubles[i] = ca.trouble(time.Now())
	}
	s.rules.Store(rules)
	s.planner.Learn(rules, buckets)

	queueSummary := s.planner.QueueSummary(time.Now(), troubles)
	queueSummary.Shard = s.Shard
	s.metrics.observe(ctx, rules, queueSummary)

	retryNow := slices.DeleteFunc(slices.Clone(rules.RetryNow), func(name string) bool { return !duties.Has(model.PartitionOf(name)) })
	for _, name := range retryNow {
		s.planner.Review(model.PartitionOf(name), time.Now())
	}
	i := slices.IndexFunc(rules.QueueSummaries, func(o *model.QueueSummary) bool { return o.GetShard() == s.Shard })
	if len(retryNow) == 0 && (i < 0 && duties.Len() == 0 || i >= 0 && proto.Equal(rules.QueueSummaries[i], queueSummary)) {
		return
	}
	_ = s.Store.Update(ctx, func(tx *store.Tx) error { // there is a next time
		for _, name := range retryNow {
			issuingdb.ClearRetryNow(tx, name)
		}
		return issuingdb.PutQueueSummary(tx, queueSummary)
	})
}
