package issuing

import (
	"cmp"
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
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/shard/jobs"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// outageShown is how long after a request found the CA away that is still said of it.
const outageShown = 2 * time.Minute

// ACME is the operator's choice of a CA, whose terms they have agreed to.
type ACME struct {
	acmeclient.Config
	Limits schedule.Limits
}

// Rules returns those that hold with the fleet's records, or nil if a is.
func (a *ACME) Rules(fleet model.Issuing) *schedule.Rules {
	if a == nil {
		return nil
	}
	return &schedule.Rules{Limits: a.Limits, Directory: a.Directory, Issuing: fleet}
}

// DNS tells what is wrong with a name's records, or returns nil. See [dnscheck.Checker].
type DNS interface {
	Points(context.Context, hostname.Name) *shinglev1.Problem
	Left(context.Context, hostname.Name) bool
	Delegated(ctx context.Context, name hostname.Name, tenantUID uint64) *shinglev1.Problem
	CAA(context.Context, hostname.Name, dnscheck.CA) *shinglev1.Problem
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
	client  *acmeclient.Client
	metrics *metrics
	reports chan report

	// What the goroutines share. Values are never changed once stored.
	duties         atomic.Pointer[model.PartitionSet]
	rules          atomic.Pointer[schedule.Rules]
	held           atomic.Int64 // until when the CA has told everyone to wait, in Unix milliseconds
	account        atomic.Pointer[accountState]
	renewalInfoGap atomic.Int64 // the time.Duration between looks at the CA's renewal information

	// These belong to the goroutine of Run.
	*finder
	planner     *schedule.Planner
	tidied      model.Partition
	outage      *shinglev1.Problem
	outageUntil time.Time
}

// A report is what a job tells the planner. It has either the rate-limit buckets that the job
// has just written, or the job's result.
type report struct {
	name    string
	buckets schedule.Buckets
	result  schedule.Result
	outage  *shinglev1.Problem
}

// NewScheduler returns a scheduler. It contacts neither etcd nor the CA.
func NewScheduler(c SchedulerConfig) *Scheduler {
	s := &Scheduler{
		SchedulerConfig: c, client: acmeclient.New(c.Config), metrics: newMetrics(c.Meter),
		reports: make(chan report, 3*schedule.MaxRunning), // so that no job waits for the planner
		tidied:  rand.N[model.Partition](model.Partitions),
	}
	s.rules.Store(c.Rules(model.Issuing{}))
	s.duties.Store(new(model.PartitionSet))
	s.account.Store(new(accountState))
	s.renewalInfoGap.Store(int64(defaultRenewalInfoGap))
	s.planner = schedule.NewPlanner(s.rules.Load())
	return s
}

// Run works until ctx ends. Orders under way are left for whoever comes next.
func (s *Scheduler) Run(ctx context.Context) {
	s.finder = newFinder(s.Store, s.Copy)
	defer s.client.Close()
	var others sync.WaitGroup
	defer others.Wait()
	others.Go(func() { s.keepAccount(ctx) })
	others.Go(func() { s.pollARI(ctx) })

	scans := jobs.NewRunner(onDuty{s.Copy, s.Duties}, jobs.Job{Next: s.nextScan, Visit: s.scan})
	tick := time.NewTicker(loanInterval)
	defer tick.Stop()
	for s.poll(ctx); ; {
		for s.mayOrder() {
			job, ok := s.planner.Next(time.Now())
			if !ok {
				break
			}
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
		s.planner.Drawn(r.name, r.buckets)
		return
	}
	s.planner.Done(time.Now(), r.name, r.result)
	if r.outage != nil || r.result.Reached {
		s.outage, s.outageUntil = r.outage, time.Now().Add(outageShown)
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
	var buckets schedule.Buckets
	err := s.Store.View(ctx, func(tx *store.Tx) error {
		fleet, err := issuingdb.Fleet(tx)
		if err != nil {
			return err
		}
		rules = s.Rules(fleet)
		return issuingdb.EditAllowances(tx, schedule.SharedBuckets(fleet.Current(s.Directory)), func(b []*model.Allowance) { buckets = b })
	})
	if err != nil {
		s.planner.Rest(time.Now())
		return
	}
	s.held.Store(buckets.Held().UnixMilli())
	s.rules.Store(rules)
	s.planner.Learn(rules, buckets)

	queueSummary := s.planner.QueueSummary(time.Now())
	queueSummary.Shard = s.Shard
	if time.Now().After(s.outageUntil) {
		s.outage = nil
	}
	queueSummary.Problem = cmp.Or(queueSummary.GetProblem(), s.account.Load().problem, s.outage)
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
