package schedule

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const (
	// MaxRunning is how many jobs a planner has out at once. No tenant gets them all, as
	// its names may be slow to fail.
	MaxRunning          = 32
	maxRunningPerTenant = 24

	// A partition is scanned when something in it is due, and every maxScanGap regardless.
	maxScanGap = 6 * time.Hour
	// After a scan it rests for scanRest a domain, which bounds the share of a processor
	// that scanning can take, however many domains keep coming due.
	scanRest = 30 * time.Millisecond

	// While the CA or the store is away, new jobs are held back for longer and longer.
	minRest, maxRest = time.Second, time.Minute
)

// A Job is a domain that is due some work.
type Job struct {
	Name   string
	Tenant uint64
	Lane   Lane
}

// A Result is how a job ended.
type Result struct {
	// Unfinished is set if the domain needs more work, when its order says.
	Unfinished bool
	// Crowded is set if another shard took the allowance, and the job is to keep its place.
	Crowded bool
	// Contested is set if another shard may have taken the order over.
	Contested bool
	// Trouble is set if the CA or the store could not be reached, and Reached if the CA was.
	Trouble, Reached bool
}

// A Planner hands out the work of some partitions. It keeps a time for each partition and
// a bounded queue for each lane, so its size does not follow the number of domains, and it
// loses nothing by a restart. It is not safe for concurrent use.
type Planner struct {
	rules   *Rules
	buckets Buckets // the shared ones, as last seen

	led        model.PartitionSet
	partitions [model.Partitions]partition
	soonest    time.Time // no partition is to be scanned before this

	queues   [lanes]queue
	lastLane Lane
	queued   map[string]Lane
	running  map[string]*run
	byTenant map[uint64]int // of running
	claimed  claims         // by those of running that have yet to draw

	rest      time.Duration
	restUntil time.Time
}

type partition struct {
	due, rested time.Time
	tally       tally
	pause       time.Duration // after the latest scan, if that failed
}

type run struct {
	Job
	drawn   bool
	offered bool // it came due again meanwhile, perhaps as another domain
}

// NewPlanner returns a planner that leads no partitions.
func NewPlanner(r *Rules) *Planner {
	return &Planner{
		rules: r, buckets: make(Buckets, requests+1),
		queued: make(map[string]Lane), running: make(map[string]*run), byTenant: make(map[uint64]int),
	}
}

// Lead says which partitions are the planner's.
func (p *Planner) Lead(set model.PartitionSet) {
	if set == p.led {
		return
	}
	lost := p.led.Without(set)
	p.led, p.soonest = set, time.Time{}
	p.reset(lost)
}

// reset forgets all about some partitions, so that they are scanned as soon as they are led.
func (p *Planner) reset(set model.PartitionSet) {
	for lane := range p.queues {
		q := &p.queues[lane]
		for n := range set.All() {
			q.forget(n)
		}
		q.remove(func(name string) bool {
			gone := set.Has(model.PartitionOf(name))
			if gone {
				delete(p.queued, name)
			}
			return gone
		})
	}
	for n := range set.All() {
		p.partitions[n] = partition{tally: p.partitions[n].tally}
	}
	p.soonest = time.Time{}
}

// Learn brings the planner up to date with the fleet's records and shared allowances.
func (p *Planner) Learn(r *Rules, shared Buckets) {
	if old, next := p.rules.Control, r.Control; old.GetReissues() != next.GetReissues() || old.GetReissuePerHour() != next.GetReissuePerHour() {
		p.reset(p.led)
	}
	p.rules, p.buckets = r, shared
}

// Review has a partition scanned by some time, or as soon after as it has rested.
func (p *Planner) Review(n model.Partition, by time.Time) {
	part := &p.partitions[n]
	part.due = timeutil.Earlier(part.due, by)
	p.soonest = timeutil.Earlier(p.soonest, timeutil.Later(part.due, part.rested))
}

// Stale returns a partition that is to be given to [Planner.Scan] now, if there is one.
func (p *Planner) Stale(now time.Time) (model.Partition, bool) {
	if now.Before(p.restUntil) {
		return 0, false
	}
	for lane := range p.queues {
		if n, ok := p.queues[lane].hungry(); ok {
			return n, true
		}
	}
	if now.Before(p.soonest) {
		return 0, false
	}
	// The one that has waited longest, so that busy partitions keep no other from its turn.
	var first model.Partition
	p.soonest = never
	for n := range p.led.All() {
		if at := timeutil.Later(p.partitions[n].due, p.partitions[n].rested); at.Before(p.soonest) {
			first, p.soonest = n, at
		}
	}
	return first, !now.Before(p.soonest)
}

// Scan takes in a partition: those of its domains that borrow no certificate, and its orders.
func (p *Planner) Scan(now time.Time, n model.Partition, domains []*model.Domain, orders map[string]*model.Order) {
	for lane := range p.queues {
		p.queues[lane].forget(n)
	}
	part := partition{due: now.Add(maxScanGap - share(maxScanGap/4, uint64(n))), rested: now.Add(time.Duration(len(domains)) * scanRest)}
	for _, d := range domains {
		var o *model.Order
		if len(orders) > 0 {
			o = orders[d.GetHostname()]
			if !o.For(d) {
				o = nil
			}
		}
		next, wanted := p.consider(now, d, o)
		part.due = timeutil.Earlier(part.due, next)
		if wanted || next.Equal(never) {
			part.due = timeutil.Earlier(part.due, part.tally.add(now, d, o))
		}
	}
	p.partitions[n] = part
	p.Review(n, part.due)
}

// Skip says that a partition could not be scanned. It is tried again, after the others.
func (p *Planner) Skip(now time.Time, n model.Partition) {
	for lane := range p.queues {
		p.queues[lane].forget(n)
	}
	part := &p.partitions[n]
	part.pause = min(max(2*part.pause, minRest), maxRest)
	part.rested = now.Add(part.pause)
	p.Review(n, now)
}

// Offer takes in a domain that has changed, and borrows no certificate.
func (p *Planner) Offer(now time.Time, d *model.Domain) {
	if n := model.PartitionOf(d.GetHostname()); p.led.Has(n) {
		next, _ := p.consider(now, d, nil)
		p.Review(n, next)
	}
}

// consider queues d if it is due, and returns when it needs considering again.
func (p *Planner) consider(now time.Time, d *model.Domain, o *model.Order) (next time.Time, wanted bool) {
	lane, at, wanted := p.rules.Plan(now, d, o)
	if at.After(now) {
		return at, wanted
	}
	name := d.GetHostname()
	if r := p.running[name]; r != nil {
		r.offered = true
		return never, true
	}
	old, queued := p.queued[name]
	if queued && old == Resume && o == nil { // which was not looked up
		return never, true
	}
	if queued && old != lane {
		p.queues[old].remove(func(other string) bool { return other == name })
		delete(p.queued, name)
	}
	if (!queued || old != lane) && p.queues[lane].push(Job{name, d.GetTenantUid(), lane}, false) {
		p.queued[name] = lane
	}
	if lane.Paced() { // a slow reissue must not hold up a renewal
		renewal, _ := RenewTime(d)
		return renewal, true
	}
	return never, true
}

// Next returns a job to start now, if there is one. Lanes take turns, and so do the tenants
// in each. Every job must end in [Planner.Done].
func (p *Planner) Next(now time.Time) (Job, bool) {
	if len(p.queued) == 0 || len(p.running) >= MaxRunning || now.Before(p.restUntil) {
		return Job{}, false
	}
	for i := range lanes {
		lane := (p.lastLane + 1 + i) % lanes
		if p.queues[lane].len == 0 || p.rules.opens(now, lane, p.buckets, p.claimed).After(now) {
			continue
		}
		if j, ok := p.queues[lane].pop(func(tenant uint64) bool { return p.byTenant[tenant] < maxRunningPerTenant }); ok {
			// Lanes that wait for the same tokens would otherwise get them by their
			// distance from a busy one, and not in turn.
			j.Lane = lane
			if lane.counted() || !p.scarce(now) {
				p.lastLane = lane
			}
			delete(p.queued, j.Name)
			p.running[j.Name] = &run{Job: j}
			p.byTenant[j.Tenant]++
			p.claim(lane, +1)
			p.refill(now, &p.queues[lane])
			return j, true
		}
	}
	return Job{}, false
}

// refill has what was left out of q looked for if a tenant's line has run dry. Else that
// tenant would miss its turns until the others' lines were short too.
func (p *Planner) refill(now time.Time, q *queue) {
	if !q.dry {
		return
	}
	q.dry = false
	if !now.Before(q.refillAt) {
		q.refillAt = timeutil.Later(now, q.refillAt.Add(refillGap))
	}
	for n := range p.led.All() {
		if q.leftOut[n] > 0 {
			p.Review(n, q.refillAt)
		}
	}
}

// scarce reports whether the account has no order to spare.
func (p *Planner) scarce(now time.Time) bool {
	return p.rules.Orders.when(now, p.buckets[orders], p.claimed.orders+1).After(now)
}

func (p *Planner) claim(lane Lane, n int) {
	if lane.counted() {
		p.claimed.orders += n
	}
	if lane.Paced() {
		p.claimed.reissues += n
	}
}

// Drawn says that a job has been to [Rules.Admit] or [Rules.RecordFailure], and left the buckets so.
func (p *Planner) Drawn(name string, b Buckets) {
	p.buckets = b
	if r := p.running[name]; !r.drawn {
		r.drawn = true
		p.claim(r.Lane, -1)
	}
}

// Done ends a job.
func (p *Planner) Done(now time.Time, name string, result Result) {
	p.Drawn(name, p.buckets)
	r, n := p.running[name], model.PartitionOf(name)
	delete(p.running, name)
	p.byTenant[r.Tenant]--
	if p.byTenant[r.Tenant] == 0 {
		delete(p.byTenant, r.Tenant)
	}
	switch {
	case result.Trouble:
		p.Rest(now)
	case result.Reached:
		p.rest = 0
	}
	switch {
	case !p.led.Has(n):
	case result.Crowded:
		p.queues[r.Lane].push(r.Job, true)
		p.queued[name] = r.Lane
	case result.Contested && !r.offered: // give it time, or the two would only take the order from each other
		p.Review(n, now.Add(SendWithin))
	case r.offered || result.Unfinished || p.partitions[n].tally != tally{}:
		p.Review(n, now) // which also keeps the counts true
	}
}

// Rest holds back jobs and scans, because the CA or the store could not be reached.
func (p *Planner) Rest(now time.Time) {
	if !now.Before(p.restUntil) {
		p.rest = min(max(2*p.rest, minRest), maxRest)
		p.restUntil = now.Add(p.rest)
	}
}
