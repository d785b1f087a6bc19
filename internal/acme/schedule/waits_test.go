package schedule_test

import (
	"fmt"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
)

// unlimited are the rules of one CA that has no limits.
var unlimited = &schedule.Rules{CAs: make([]schedule.CA, 1)}

// start returns a world whose shards are running.
func start(t *testing.T, limits ...schedule.Limits) *world {
	t.Helper()
	w := newWorld(t, limits...)
	w.restart(0)
	w.restart(1)
	return w
}

// addMany adds n domains of a tenant's, whose names have format.
func (w *world) addMany(n int, format string, tenant uint64) {
	for i := range n {
		w.add(fmt.Sprintf(format, i), tenant, quarter)
	}
}

// addCertified adds a domain whose certificate is of some age.
func (w *world) addCertified(name string, life, age time.Duration) *site {
	shards := w.shards
	w.shards = [2]*schedule.Planner{} // they are not to see it without
	s := w.add(name, 1<<30, life)
	w.shards = shards
	w.certify(s, w.now.Add(-age), false)
	w.changed(s)
	return s
}

func TestLimitOnANewNameThatDoesNotSaySoStopsNoRenewal(t *testing.T) {
	t.Parallel()
	w := start(t, schedule.DefaultLimits())
	w.add("barred.com", 1, quarter).barred = true
	w.run(time.Minute)
	w.restart(0)
	w.restart(1)
	w.addCertified("due.com", short, 5*day)
	fresh := w.add("fresh.com", 2, quarter)
	w.run(23 * time.Hour)
	if w.ca.issued != 1 || !fresh.first.IsZero() {
		t.Errorf("during the wait, the CA issued %d, and the new domain's at %v", w.ca.issued, fresh.first)
	}
	w.run(2 * time.Hour)
	if fresh.first.IsZero() {
		t.Error("after the wait, the new domain has no certificate")
	}
}

func TestRenewalThatStopsAllWaitsLongerThanTheRest(t *testing.T) {
	t.Parallel()
	w := start(t, schedule.DefaultLimits())
	w.addCertified("barred.com", quarter, 65*day).barred = true
	w.run(time.Minute)
	w.restart(0)
	w.restart(1)
	w.addCertified("due.com", quarter, 65*day)
	w.run(23 * time.Hour)
	if w.ca.issued != 0 {
		t.Error("Retry-After was not obeyed")
	}
	w.run(12 * time.Hour)
	w.addCertified("later.com", quarter, 65*day)
	w.run(time.Minute)
	if w.ca.issued != 2 {
		t.Errorf("after the wait, the CA has issued %d", w.ca.issued)
	}
}

func TestCertificateThatHasEndedIsExemptWhileTheCARemembersIt(t *testing.T) {
	w := newWorld(t, schedule.DefaultLimits())
	for age, want := range map[time.Duration]bool{7 * day: true, 118 * day: true, 120 * day: false} {
		if need, _, _ := w.rules.Plan(w.now, w.addCertified("example.com", short, age).Domain, nil); need.Exempt != want {
			t.Errorf("after %v its need is %+v", age, need)
		}
	}
}

func TestRenewalThatWaitsForOrdersSaysSo(t *testing.T) {
	t.Parallel()
	limits := schedule.DefaultLimits()
	limits.CountRenewals = true
	w := start(t, limits)
	var sites []*site
	for i := range 1000 { // half are urgent
		sites = append(sites, w.addCertified(fmt.Sprintf("site%d.com", i), quarter, time.Duration(65+i%2*13)*day))
	}
	w.run(time.Hour)
	w.summarize()
	waiting := make(map[schedule.Lane]int)
	for _, s := range sites {
		need, _, wanted := w.rules.Plan(w.now, s.Domain, nil)
		if !wanted {
			continue
		}
		waiting[need.Lane]++
		p := w.rules.Explain(w.now, s.Domain, nil)
		if len(p) != 2 || p[0].GetCode() != shinglev1.Problem_AWAITING_ALLOWANCE || !p[0].GetEstimateTime().AsTime().After(w.now) || p[1].GetCode() != shinglev1.Problem_RENEWAL_FAILING {
			t.Fatalf("%s has problems %v", s.GetHostname(), p)
		}
	}
	if waiting[schedule.Renewal] == 0 || waiting[schedule.UrgentRenewal] == 0 {
		t.Errorf("by lane, these wait: %v", waiting)
	}
}

func TestUrgentRenewalGoesAheadOfItsRegisteredDomainsLine(t *testing.T) {
	t.Parallel()
	limits := schedule.DefaultLimits()
	limits.CountRenewals = true
	w := start(t, limits)
	w.addMany(200, "n%d.platform.net", 1)
	w.run(time.Hour)
	for i := range 3 {
		w.addCertified(fmt.Sprintf("urgent%d.platform.net", i), quarter, 78*day)
	}
	w.run(11 * time.Hour) // which brings three tokens
	for i := range 3 {
		if s := w.sites[fmt.Sprintf("urgent%d.platform.net", i)]; w.rules.Wants(w.now, s.Domain, nil) {
			t.Errorf("%s has not been renewed", s.GetHostname())
		}
	}
	w.run(7 * time.Hour)
	if w.ca.issued != 55 {
		t.Errorf("with the line moving again, the CA has issued %d", w.ca.issued)
	}
}

func TestTenantsWithLongBacklogsGetEqualShares(t *testing.T) {
	t.Parallel()
	w := newWorld(t, schedule.DefaultLimits())
	w.addMany(20_000, "large%d.com", 1)
	w.addMany(2000, "smaller%d.com", 2)
	// With no limits, and a job a second, lines run dry long before scans come round.
	p := schedule.NewPlanner(unlimited)
	p.Lead(model.AllPartitions())
	var served [3]int
	for range 3000 {
		for n, stale := p.Stale(w.now); stale; n, stale = p.Stale(w.now) {
			p.Scan(w.now, n, w.domains[n], nil)
		}
		job, _ := p.Next(w.now)
		served[job.Tenant]++
		w.certify(w.sites[job.Name], w.now, false)
		p.Done(w.now, job.Name, schedule.Result{})
		w.now = w.now.Add(time.Second)
	}
	if served[2] < 1400 {
		t.Errorf("one tenant was served %d times, and the other %d", served[1], served[2])
	}
}

func TestPartitionThatCannotBeScannedKeepsNoOtherFromIt(t *testing.T) {
	now, p := time.Now(), schedule.NewPlanner(unlimited)
	p.Lead(model.AllPartitions())
	for range model.Partitions {
		if n, _ := p.Stale(now); n == 0 {
			p.Skip(now, n)
		} else {
			p.Scan(now, n, nil, nil)
		}
	}
	if n, stale := p.Stale(now); stale {
		t.Errorf("partition %d is still to be scanned", n)
	}
	if n, stale := p.Stale(now.Add(time.Minute)); !stale || n != 0 {
		t.Error("the one that failed is not tried again")
	}
}

func TestFailuresOfDNSThatAlternateAreOneRun(t *testing.T) {
	w := newWorld(t, schedule.DefaultLimits())
	s := w.add("example.com", 1, quarter)
	o := model.NewOrder(s.Domain)
	suffer := func(code shinglev1.Problem_Code) time.Duration {
		return w.rules.RecordFailure(w.now, s.job, s.Domain, o, w.bucketsOf(s), failure(code, schedule.Open)).GetNextCheckTime().AsTime().Sub(w.now)
	}
	for range 5 {
		suffer(shinglev1.Problem_DNS_UNAVAILABLE)
		suffer(shinglev1.Problem_RECORD_MISSING)
	}
	if wait := suffer(shinglev1.Problem_DNS_UNAVAILABLE); wait < time.Hour || o.GetFailures() != 11 {
		t.Errorf("after %d setbacks, the wait is %v", o.GetFailures(), wait)
	}
	if wait := suffer(shinglev1.Problem_CA_UNREACHABLE); wait > time.Minute {
		t.Errorf("after the first of another kind, the wait is %v", wait)
	}
}

func TestOnlyTheLimitOnNewOrdersEmptiesTheirAllowance(t *testing.T) {
	t.Parallel()
	for scope, want := range map[schedule.Scope]int{schedule.Everyone: 100, schedule.Unnamed: 100, schedule.NewOrders: 8} {
		w := start(t, schedule.DefaultLimits())
		d := &model.Domain{Hostname: "first.com"}
		o, buckets := model.NewOrder(d), w.bucketsOf(&site{Domain: d})
		job := schedule.Job{Need: schedule.Need{Lane: schedule.First}}
		w.rules.Admit(w.now, job, false, o, buckets)
		back := tooMany(w.now.Add(30 * time.Second))
		back.Scope = scope
		w.rules.RecordFailure(w.now, job, d, o, buckets, back)
		w.addMany(100, "n%d.com", 1)
		w.run(5*time.Minute + 2*tick)
		if w.ca.issued != want {
			t.Errorf("five minutes after a wait of scope %d, the CA has issued %d, want %d", scope, w.ca.issued, want)
		}
	}
}
