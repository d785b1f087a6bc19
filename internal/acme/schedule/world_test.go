package schedule_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const (
	day     = 24 * time.Hour
	quarter = 90 * day
	short   = 160 * time.Hour
	// An order takes a tick.
	tick = 20 * time.Second
)

// A world is two shards' planners, with maps for a store and models of CAs, on fake time.
// It calls package schedule as a scheduler and its jobs do.
type world struct {
	*testing.T
	now    time.Time
	random *rand.Rand
	ca     *authority // the first of cas
	cas    []*authority

	rules   *schedule.Rules
	sites   map[string]*site
	domains [model.Partitions][]*model.Domain
	orders  [model.Partitions]map[string]*model.Order
	buckets map[string]*model.Allowance
	shared  []schedule.Buckets

	shards  [2]*schedule.Planner
	running [2][]*site
	scans   int
}

type site struct {
	*model.Domain
	partition    model.Partition
	life         time.Duration
	invalid      bool                  // it fails validation
	barred       bool                  // it gets a 429 that does not name it
	forbids      [schedule.MaxCAs]bool // by its CAA records
	job          schedule.Job
	added, first time.Time
	window       schedule.Window
}

// newWorld has a CA for each of limits, whose account's id is one more than its index.
func newWorld(t *testing.T, limits ...schedule.Limits) *world {
	t.Helper()
	w := &world{
		T: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), random: rand.New(rand.NewPCG(1, 2)),
		rules: new(schedule.Rules), sites: make(map[string]*site), buckets: make(map[string]*model.Allowance),
	}
	for i, l := range limits {
		account := &model.Account{Id: uint64(i + 1), Directory: fmt.Sprint("ca", i)}
		w.rules.CAs = append(w.rules.CAs, schedule.CA{Directory: account.GetDirectory(), Limits: l})
		w.rules.Accounts = append(w.rules.Accounts, account)
		w.cas = append(w.cas, &authority{T: t, account: account.GetId(), countRenewals: l.CountRenewals, buckets: make(map[string]*bucket)})
		w.shared = append(w.shared, w.open(schedule.SharedBuckets(account)))
	}
	w.ca = w.cas[0]
	for p := range w.orders {
		w.orders[p] = make(map[string]*model.Order)
	}
	return w
}

func (w *world) open(ids []string) (buckets schedule.Buckets) {
	for _, id := range ids {
		if w.buckets[id] == nil {
			w.buckets[id] = new(model.Allowance)
		}
		buckets = append(buckets, w.buckets[id])
	}
	return buckets
}

func (w *world) bucketsOf(s *site) schedule.Buckets {
	return w.open(schedule.BucketsOf(w.rules.Accounts[s.job.CA], s.Domain))
}

func (w *world) control(c *model.IssuingControl) {
	next := *w.rules
	next.Control, w.rules = c, &next
	for _, p := range w.shards {
		p.Learn(w.rules, w.shared)
	}
}

// restart replaces a shard, and all that it has in memory.
func (w *world) restart(shard int) {
	var half model.PartitionSet
	for p := shard; p < model.Partitions; p += 2 {
		half.Add(model.Partition(p))
	}
	w.shards[shard], w.running[shard] = schedule.NewPlanner(w.rules), nil
	w.shards[shard].Lead(half)
	w.shards[shard].Learn(w.rules, w.shared)
}

func (w *world) add(name string, tenant uint64, life time.Duration) *site {
	d := &model.Domain{Meta: &model.Meta{Uid: w.random.Uint64()}, Hostname: name, TenantUid: tenant}
	s := &site{Domain: d, partition: model.PartitionOf(name), life: life, added: w.now}
	w.sites[name], w.domains[s.partition] = s, append(w.domains[s.partition], d)
	w.changed(s)
	return s
}

func (w *world) changed(s *site) {
	if p := w.shards[s.partition%2]; p != nil {
		p.Offer(w.now, s.Domain)
	}
}

// certify gives s a certificate, with or without the CA's renewal information on renewing it.
func (w *world) certify(s *site, at time.Time, advised bool) {
	s.Certificate = &model.Certificate{Source: shinglev1.Certificate_ACME, Account: uint64(s.job.CA + 1), NotBeforeUnix: at.Unix(), NotAfterUnix: at.Add(s.life).Unix()}
	s.window = (schedule.Window{})
	if advised {
		// As Let's Encrypt advises: around half of a short life, or two thirds of a long one.
		middle := at.Add(s.life / 3 * 2)
		if s.life == short {
			middle = at.Add(s.life / 2)
		}
		s.window = schedule.Window{Start: middle.Add(-s.life / 100), End: middle.Add(s.life / 100)}
	}
	s.window.Begin(at, s.Domain)
}

func (w *world) inFlight(s *site) bool { return slices.Contains(w.running[s.partition%2], s) }

func (w *world) run(span time.Duration) {
	for end := w.now.Add(span); w.now.Before(end); w.now = w.now.Add(tick) {
		first := w.random.IntN(2) // they race for the allowance
		w.step(first)
		w.step(1 - first)
	}
}

func (w *world) step(shard int) {
	p := w.shards[shard]
	for _, s := range w.running[shard] {
		p.Done(w.now, s.GetHostname(), w.finish(s))
		w.changed(s)
	}
	w.running[shard] = w.running[shard][:0]
	for {
		if job, ok := p.Next(w.now); ok {
			s := w.sites[job.Name]
			s.job = job
			if result, placed := w.begin(p, s); placed {
				w.running[shard] = append(w.running[shard], s)
			} else {
				p.Done(w.now, job.Name, result)
			}
		} else if n, ok := p.Stale(w.now); ok {
			p.Scan(w.now, n, w.domains[n], w.orders[n])
			w.scans++
		} else {
			return
		}
	}
}

// unfinished is the result of a job that has ended with no certificate.
func (w *world) unfinished(s *site) schedule.Result {
	if need, at, _ := w.rules.Plan(w.now, s.Domain, w.orders[s.partition][s.GetHostname()]); !at.After(w.now) && need != s.job.Need {
		return schedule.Result{Unfinished: true, Changed: &need}
	}
	return schedule.Result{Unfinished: true}
}

// summarize has the shards tell the fleet how things stand, and returns when they expect to be done.
func (w *world) summarize() (end time.Time) {
	w.rules.QueueSummaries = nil
	for _, p := range w.shards {
		summary := p.QueueSummary(w.now, make([]*shinglev1.Problem, len(w.cas)))
		w.rules.QueueSummaries, end = append(w.rules.QueueSummaries, summary), timeutil.Later(end, time.Unix(summary.GetBacklogUnix(), 0))
	}
	return end
}

func (w *world) begin(p *schedule.Planner, s *site) (_ schedule.Result, placed bool) {
	name := s.GetHostname()
	o := w.orders[s.partition][name]
	need, at, wanted := w.rules.Plan(w.now, s.Domain, o)
	switch {
	case !wanted:
		return schedule.Result{}, false
	case at.After(w.now) || need != s.job.Need:
		return w.unfinished(s), false
	case need.Lane == schedule.Resume:
		return schedule.Result{}, true
	case o == nil:
		o = model.NewOrder(s.Domain)
	}
	w.orders[s.partition][name] = o
	buckets := w.bucketsOf(s)
	if s.forbids[s.job.CA] {
		w.rules.RecordFailure(w.now, s.job, s.Domain, o, buckets, failure(shinglev1.Problem_CAA_FORBIDS, schedule.Open))
		return w.unfinished(s), false
	}
	w.rules.Admit(w.now, s.job, s.window.Has(w.now), o, buckets)
	if after, _, _ := w.rules.Plan(w.now, s.Domain, o); after == need {
		return schedule.Result{Crowded: true}, false
	}
	p.Drawn(name, buckets)
	if o.GetAttempt() == nil {
		return w.unfinished(s), false
	}
	if back := w.cas[s.job.CA].order(w.now.Add(time.Duration(w.random.Int64N(int64(time.Second/2)))), s); back != nil {
		w.rules.RecordFailure(w.now, s.job, s.Domain, o, buckets, back)
		result := w.unfinished(s)
		result.Outage = back.RetryAfter.IsZero()
		return result, false
	}
	o.RetryUnixMilli = 0
	return schedule.Result{}, true
}

func (w *world) finish(s *site) schedule.Result {
	o := w.orders[s.partition][s.GetHostname()]
	if back := w.cas[s.job.CA].finalize(w.now, s); back != nil {
		w.rules.RecordFailure(w.now, s.job, s.Domain, o, w.bucketsOf(s), back)
		return schedule.Result{Unfinished: true, Reached: true}
	}
	if s.GetCertificate() == nil {
		s.first = w.now
	}
	w.checkNotExpired(s)
	w.certify(s, w.now, true)
	s.Certificate.Reissues = o.GetAttempt().GetReissues()
	delete(w.orders[s.partition], s.GetHostname())
	return schedule.Result{Reached: true}
}

// checkNotExpired asks for more: a tenth of the life must be left.
func (w *world) checkNotExpired(s *site) {
	if c := s.GetCertificate(); c != nil && w.now.Add(s.life/10).Unix() > c.GetNotAfterUnix() {
		w.Fatalf("at %v, %s still has a certificate that ends at %v", w.now, s.GetHostname(), time.Unix(c.GetNotAfterUnix(), 0))
	}
}

func (w *world) checkNoneExpired() {
	for _, s := range w.sites {
		w.checkNotExpired(s)
	}
}

// An authority has Let's Encrypt's limits, reckoned in its own way, and fails the test if one is passed.
type authority struct {
	*testing.T
	account                       uint64
	countRenewals, refusedRenewal bool
	refuseUntil, downUntil        time.Time
	buckets                       map[string]*bucket
	orders, refused, issued       int
}

type bucket struct {
	used float64
	at   time.Time
}

// draw fails the test unless a bucket has a token, and takes n of them.
func (ca *authority) draw(now time.Time, id string, size float64, period time.Duration, n float64) {
	b := ca.buckets[id]
	if b == nil {
		b = &bucket{at: now}
		ca.buckets[id] = b
	}
	if now.After(b.at) {
		b.used, b.at = max(b.used-size*float64(now.Sub(b.at))/float64(period), 0), now
	}
	if b.used+1 > size {
		ca.Fatalf("at %v, the limit on %s was passed", now, id)
	}
	b.used += n
}

// certificates draws on the limits that an order is checked against, and a certificate spends.
func (ca *authority) certificates(now time.Time, s *site, n float64) {
	if s.GetCertificate().GetAccount() != ca.account || ca.countRenewals {
		ca.draw(now, "certificates for "+schedule.RegisteredDomain(s.GetHostname()), 50, 7*day, n)
	}
	if !s.window.Has(now) {
		ca.draw(now, "duplicates of "+s.GetHostname(), 5, 7*day, n)
	}
}

func failure(code shinglev1.Problem_Code, disposition schedule.Disposition) *schedule.Failure {
	return &schedule.Failure{Problem: &shinglev1.Problem{Code: code}, Disposition: disposition}
}

func tooMany(until time.Time) *schedule.Failure {
	back := failure(shinglev1.Problem_AWAITING_ALLOWANCE, schedule.Unplaced)
	back.RetryAfter, back.Scope = until, schedule.Unnamed
	return back
}

func (ca *authority) order(now time.Time, s *site) *schedule.Failure {
	switch {
	case now.Before(ca.downUntil):
		return failure(shinglev1.Problem_CA_UNREACHABLE, schedule.Unplaced)
	case now.Before(ca.refuseUntil):
		// What a counted order was told need not hold for a renewal.
		ca.refused++
		if ca.refusedRenewal || ca.refused > 1 && s.GetCertificate() == nil {
			ca.Fatalf("at %v, %s was ordered in spite of Retry-After", now, s.GetHostname())
		}
		ca.refusedRenewal = s.GetCertificate() != nil
		return tooMany(ca.refuseUntil)
	case s.barred:
		return tooMany(now.Add(day))
	}
	ca.orders++
	if s.GetCertificate().GetAccount() != ca.account || ca.countRenewals {
		ca.draw(now, "orders", 300, 3*time.Hour, 1)
	}
	if s.invalid {
		ca.draw(now, "failures of "+s.GetHostname(), 5, time.Hour, 1)
	}
	ca.certificates(now, s, 0)
	return nil
}

func (ca *authority) finalize(now time.Time, s *site) *schedule.Failure {
	if s.invalid {
		return failure(shinglev1.Problem_VALIDATION_FAILED, schedule.Dead)
	}
	ca.certificates(now, s, 1)
	ca.issued++
	return nil
}
