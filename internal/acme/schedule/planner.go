package schedule

import (
	"slices"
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

	// While a CA or the store is away, new jobs are held back for longer and longer.
	minRest, maxRest = time.Second, time.Minute
	// Only maxProbes jobs at once find out whether a CA is back. One that lets requests time
	// out would otherwise hold every job, and starve the other CAs.
	maxProbes = 4
)

// A Job is a domain that is due some work, at one CA.
type Job struct {
	Name   string
	Tenant uint64
	Need
	CA int
	// Open are the CAs that could have taken it when it began.
	Open CASet
}

// A Result is how a job ended.
type Result struct {
	// Unfinished is set if the domain needs more work, when its order says.
	Unfinished bool
	// Crowded is set if another shard took the allowance, and the job is to keep its place.
	Crowded bool
	// Changed is set if the domain is still due, but with this need, as when its CA has been barred.
	Changed *Need
	// Contested is set if another shard may have taken the order over.
	Contested bool
	// Trouble is set if the store could not be reached.
	Trouble bool
	// Outage is set if the CA could not be reached or takes no orders, and Reached if it answered.
	Outage, Reached bool
}

// An Access is whether the process can place orders with a CA.
type Access int

// The kinds of access.
const (
	Ready    Access = iota
	Starting        // that is not known yet, so the CA is waited for
	Unusable        // it has no directory or no account, and is passed over
)

// A Planner hands out the work of some partitions. It keeps a time for each partition and
// a bounded queue for each need, so its size does not follow the number of domains, and it
// loses nothing by a restart. It is not safe for concurrent use.
type Planner struct {
	rules *Rules
	cas   []caState

	led        model.PartitionSet
	partitions [model.Partitions]partition
	soonest    time.Time // no partition is to be scanned before this

	queues   []*queue // the one that was served last is at the end
	queued   map[string]Need
	running  map[string]*run
	byTenant map[uint64]int // of running
	reissues int            // those of running that have yet to draw
	jobTime  time.Duration  // what a certificate has lately taken

	rest rest // for the store
}

// A caState is what a planner knows of one CA.
type caState struct {
	access  Access
	buckets Buckets // the shared ones, as last seen
	running int
	claimed int // orders, by those of running that have yet to draw
	rest    rest
}

// A rest is a wait that doubles while something stays away.
type rest struct {
	length time.Duration // zero once it is back
	until  time.Time
}

func (r *rest) begin(now time.Time) {
	if !now.Before(r.until) {
		r.length = min(max(2*r.length, minRest), maxRest)
		r.until = now.Add(r.length)
	}
}

type partition struct {
	due, rested time.Time
	tally       tally
	pause       time.Duration // after the latest scan, if that failed
}

type run struct {
	Job
	start   time.Time
	drawn   bool
	offered bool // it came due again meanwhile, perhaps as another domain
}

// NewPlanner returns a planner that leads no partitions.
func NewPlanner(r *Rules) *Planner {
	p := &Planner{
		rules: r, cas: make([]caState, len(r.CAs)), jobTime: usualJobTime,
		queued: make(map[string]Need), running: make(map[string]*run), byTenant: make(map[uint64]int),
	}
	for ca := range p.cas {
		p.cas[ca].buckets = make(Buckets, requests+1)
	}
	return p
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
	for _, q := range p.queues {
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

// Learn brings the planner up to date with the fleet's records, and each CA's shared allowances.
// The CAs are always the same.
func (p *Planner) Learn(r *Rules, shared []Buckets) {
	if old, next := p.rules.Control, r.Control; old.GetReissues() != next.GetReissues() || old.GetReissuePerHour() != next.GetReissuePerHour() {
		p.reset(p.led)
	}
	p.rules = r
	for ca := range p.cas {
		p.cas[ca].buckets = shared[ca]
	}
}

// SetAccess says whether orders can be placed with a CA.
func (p *Planner) SetAccess(ca int, a Access) { p.cas[ca].access = a }

// Review has a partition scanned by some time, or as soon after as it has rested.
func (p *Planner) Review(n model.Partition, by time.Time) {
	part := &p.partitions[n]
	part.due = timeutil.Earlier(part.due, by)
	p.soonest = timeutil.Earlier(p.soonest, timeutil.Later(part.due, part.rested))
}

// Stale returns a partition that is to be given to [Planner.Scan] now, if there is one.
func (p *Planner) Stale(now time.Time) (model.Partition, bool) {
	if now.Before(p.rest.until) {
		return 0, false
	}
	for _, q := range p.queues {
		if n, ok := q.hungry(); ok {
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
	for _, q := range p.queues {
		q.forget(n)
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
	for _, q := range p.queues {
		q.forget(n)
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
		if d.GetCertificate().Revoked() { // so that it is counted
			next = now
		}
		p.Review(n, next)
	}
}

// consider queues d if it is due, and returns when it needs considering again.
func (p *Planner) consider(now time.Time, d *model.Domain, o *model.Order) (next time.Time, wanted bool) {
	need, at, wanted := p.rules.Plan(now, d, o)
	if at.After(now) {
		return at, wanted
	}
	name := d.GetHostname()
	if r := p.running[name]; r != nil {
		r.offered = true
		return never, true
	}
	old, queued := p.queued[name]
	if queued && o == nil && (old.Lane == Resume || old.Lane == need.Lane && old.Barred != 0) { // which was not looked up
		return never, true
	}
	if queued && old != need {
		p.queue(old).remove(func(other string) bool { return other == name })
		delete(p.queued, name)
	}
	if !queued || old != need {
		p.push(Job{Name: name, Tenant: d.GetTenantUid(), Need: need}, false)
	}
	_, next = p.rules.barred(now, o)
	if need.Lane == Reissue { // a slow reissue must not hold up a renewal
		renewal, _ := RenewTime(d)
		next = timeutil.Earlier(next, renewal)
	}
	return next, true
}

// queue returns that of a need.
func (p *Planner) queue(need Need) *queue {
	i := slices.IndexFunc(p.queues, func(q *queue) bool { return q.need == need })
	if i < 0 {
		i, p.queues = len(p.queues), append(p.queues, &queue{need: need})
	}
	return p.queues[i]
}

func (p *Planner) push(j Job, front bool) {
	if p.queue(j.Need).push(j, front) {
		p.queued[j.Name] = j.Need
	}
}

// Next returns a job to start now, if there is one. Needs take turns, and so do the tenants
// with each. Every job must end in [Planner.Done].
func (p *Planner) Next(now time.Time) (Job, bool) {
	if len(p.queued) == 0 || len(p.running) >= MaxRunning || now.Before(p.rest.until) {
		return Job{}, false
	}
	p.queues = slices.DeleteFunc(p.queues, func(q *queue) bool { return q.backlog() == 0 })
	for i, q := range p.queues {
		ca, open := p.choose(now, q.need)
		if open == 0 {
			continue
		}
		if j, ok := q.pop(func(tenant uint64) bool { return p.byTenant[tenant] < maxRunningPerTenant }); ok {
			j.CA, j.Open = ca, open
			p.queues = append(slices.Delete(p.queues, i, i+1), q)
			delete(p.queued, j.Name)
			p.running[j.Name] = &run{Job: j, start: now}
			p.byTenant[j.Tenant]++
			p.cas[ca].running++
			p.claim(j, +1)
			p.refill(now, q)
			return j, true
		}
	}
	return Job{}, false
}

// choose returns the CAs that can take a job with some need now, and the best of them.
func (p *Planner) choose(now time.Time, need Need) (best int, open CASet) {
	for ca := range p.rules.candidates(need) {
		c := &p.cas[ca]
		away := c.access == Unusable || now.Before(c.rest.until) || c.rest.length > 0 && c.running >= maxProbes
		switch {
		case away || p.rules.opens(now, need, ca, c.buckets, claims{c.claimed, p.reissues}).After(now):
		case c.access == Starting: // or each restart would send names to whichever CA answers first
			return best, open
		case open == 0:
			best, open = ca, only(ca)
		default:
			open |= only(ca)
		}
	}
	return best, open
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

func (p *Planner) claim(j Job, n int) {
	if j.countedAt(j.CA) {
		p.cas[j.CA].claimed += n
	}
	if j.Lane == Reissue {
		p.reissues += n
	}
}

// Drawn says that a job has been to [Rules.Admit] or [Rules.RecordFailure], and left the buckets so.
func (p *Planner) Drawn(name string, b Buckets) {
	r := p.running[name]
	p.cas[r.CA].buckets = b
	for _, c := range p.cas { // they all share that one
		c.buckets[reissues] = b[reissues]
	}
	p.unclaim(r)
}

func (p *Planner) unclaim(r *run) {
	if !r.drawn {
		r.drawn = true
		p.claim(r.Job, -1)
	}
}

// Done ends a job.
func (p *Planner) Done(now time.Time, name string, result Result) {
	r, n := p.running[name], model.PartitionOf(name)
	ca := &p.cas[r.CA]
	p.unclaim(r)
	delete(p.running, name)
	ca.running--
	p.byTenant[r.Tenant]--
	if p.byTenant[r.Tenant] == 0 {
		delete(p.byTenant, r.Tenant)
	}
	switch {
	case result.Trouble:
		p.Rest(now)
	case result.Outage:
		ca.rest.begin(now)
	case result.Reached:
		p.rest.length, ca.rest.length = 0, 0
		p.jobTime += (now.Sub(r.start) - p.jobTime) / 8
	}
	switch {
	case !p.led.Has(n):
	case result.Crowded:
		p.push(r.Job, true)
	case result.Changed != nil:
		r.Need = *result.Changed
		p.push(r.Job, false)
		p.Review(n, now) // for when a CA is barred no longer
	case result.Contested && !r.offered: // give it time, or the two would only take the order from each other
		p.Review(n, now.Add(SendWithin))
	case r.offered || result.Unfinished || p.partitions[n].tally != tally{}:
		p.Review(n, now) // which also keeps the counts true
	}
}

// Rest holds back jobs and scans, because the store could not be reached.
func (p *Planner) Rest(now time.Time) { p.rest.begin(now) }
