package schedule_test

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
)

// Of 100,000 domains, one in twenty has a 6-day certificate, and 5,000 share an expiry.
// Meanwhile new ones arrive, one tenant imports 3,000 at once, the CA says 429 for two hours
// and is down for six, and shards restart.
func TestMonthOfRenewals(t *testing.T) {
	t.Parallel()
	w := newWorld(t, schedule.DefaultLimits())
	var shared []*site
	for i := range 100_000 {
		life := quarter
		if i%20 == 0 {
			life = short
		}
		age := time.Duration(w.random.Int64N(int64(life * 3 / 5)))
		if i%20 == 1 {
			age = 45 * day
		}
		s := w.add(fmt.Sprintf("www.site%d.com", i), uint64(i%5000), life)
		w.certify(s, w.now.Add(-age), i%2 == 0)
		if i%20 == 1 {
			shared = append(shared, s)
		}
	}
	w.restart(0)
	w.restart(1)

	var arrivals, imported []*site
	for hour := range 30 * 24 {
		switch hour {
		case 5 * 24:
			for i := range 3000 {
				imported = append(imported, w.add(fmt.Sprintf("import%d.org", i), 1<<20, quarter))
			}
			for i := range 80 { // more than a registered domain gets at once
				imported = append(imported, w.add(fmt.Sprintf("n%d.platform.net", i), 1<<21, quarter))
			}
		case 10 * 24:
			w.ca.refuseUntil = w.now.Add(2 * time.Hour)
		case 10*24 + 1, 17 * 24:
			w.restart(0)
			w.restart(1)
		case 20 * 24:
			w.ca.downUntil = w.now.Add(6 * time.Hour)
		}
		s := w.add(fmt.Sprintf("new%d.com", hour), uint64(10_000+hour), short)
		if w.now.After(w.ca.refuseUntil) && w.now.After(w.ca.downUntil) {
			arrivals = append(arrivals, s)
		}
		w.run(time.Hour)
	}

	w.checkNoneExpired()
	for _, s := range imported {
		if s.first.IsZero() {
			t.Fatalf("%s has no certificate", s.GetHostname())
		}
	}
	var slowest time.Duration
	for _, s := range arrivals {
		slowest = max(slowest, s.first.Sub(s.added))
		if s.first.IsZero() || slowest > 5*time.Minute {
			t.Fatalf("%s was added at %v, and got its certificate at %v", s.GetHostname(), s.added, s.first)
		}
	}
	perHour := make(map[int64]int)
	for _, s := range shared {
		perHour[s.GetCertificate().GetNotBeforeUnix()/3600]++
	}
	busiest := slices.Max(slices.Collect(maps.Values(perHour)))
	if busiest > 100 {
		t.Errorf("%d of those that share an expiry were renewed in one hour", busiest)
	}
	if w.ca.refused == 0 || w.ca.issued < 80_000 {
		t.Errorf("the CA refused %d orders, and issued %d certificates", w.ca.refused, w.ca.issued)
	}
	t.Logf("%d certificates, %d scans; the slowest new domain took %v; of the shared expiry, at most %d an hour", w.ca.issued, w.scans, slowest, busiest)
}

func TestRenewalsThatAreCountedLeaveRoomForNewDomains(t *testing.T) {
	t.Parallel()
	limits := schedule.DefaultLimits()
	limits.CountRenewals = true
	w := newWorld(t, limits)
	for i := range 5000 { // all are due
		w.certify(w.add(fmt.Sprintf("site%d.com", i), 1, quarter), w.now.Add(-65*day), false)
	}
	w.restart(0)
	w.restart(1)
	w.run(10 * time.Hour)
	var fresh []*site
	for i := range 40 {
		fresh = append(fresh, w.add(fmt.Sprintf("new%d.com", i), 1, quarter))
	}
	w.run(time.Minute)
	if i := slices.IndexFunc(fresh, func(s *site) bool { return s.first.IsZero() }); i >= 0 || w.ca.issued > 2000 {
		t.Errorf("of %d certificates, new domain %d has none", w.ca.issued, i)
	}
	w.run(3 * day)
	if w.ca.issued != 5040 {
		t.Errorf("the CA issued %d certificates", w.ca.issued)
	}
}

func TestEstimatesHoldAndTenantsTakeTurns(t *testing.T) {
	t.Parallel()
	w := newWorld(t, schedule.DefaultLimits())
	w.restart(0)
	w.restart(1)
	var sites []*site
	for tenant, n := range []int{2000, 100} {
		for i := range n {
			sites = append(sites, w.add(fmt.Sprintf("t%d-%d.com", tenant, i), uint64(tenant+1), quarter))
		}
		w.run(time.Hour)
	}
	start, estimates := w.now, make(map[uint64]time.Time)
	w.summarize()
	for _, s := range sites {
		if s.first.IsZero() && !w.inFlight(s) {
			problems := w.rules.Explain(w.now, s.Domain, nil)
			if len(problems) != 1 || problems[0].GetCode() != shinglev1.Problem_AWAITING_ALLOWANCE {
				t.Fatalf("%s has problems %v", s.GetHostname(), problems)
			}
			estimates[s.GetTenantUid()] = slices.MaxFunc([]time.Time{estimates[s.GetTenantUid()], problems[0].GetEstimateTime().AsTime()}, time.Time.Compare)
		}
	}
	w.run(day)
	took := make(map[uint64]time.Duration)
	for _, s := range sites {
		took[s.GetTenantUid()] = max(took[s.GetTenantUid()], s.first.Sub(start))
		if s.first.IsZero() {
			t.Fatalf("%s has no certificate", s.GetHostname())
		}
	}
	for tenant, took := range took {
		if estimate := estimates[tenant].Sub(start); took > estimate*5/4 || took < estimate/2 {
			t.Errorf("tenant %d was told %v, and it took %v", tenant, estimate, took)
		}
	}
	if took[2] > 2*time.Hour || took[1] < 10*time.Hour {
		t.Errorf("the small tenant took %v, and the large %v", took[2], took[1])
	}
}

func TestReissueIsPacedAndReachesEachOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t, schedule.DefaultLimits())
	for i := range 3000 {
		w.certify(w.add(fmt.Sprintf("site%d.com", i), 1, quarter), w.now.Add(-day), true)
	}
	w.restart(0)
	w.restart(1)
	w.run(time.Minute)
	w.control(&model.IssuingControl{Reissues: 1, ReissuePerHour: 600})
	w.run(2 * time.Hour)
	if w.ca.issued < 1100 || w.ca.issued > 1210 {
		t.Errorf("in two hours the CA issued %d", w.ca.issued)
	}
	w.run(day)
	if w.ca.issued != 3000 {
		t.Errorf("in all the CA issued %d", w.ca.issued)
	}
}

func TestNamesThatFailBackOffAndHoldUpNobody(t *testing.T) {
	t.Parallel()
	w := newWorld(t, schedule.DefaultLimits())
	w.restart(0)
	w.restart(1)
	for i := range 200 {
		w.add(fmt.Sprintf("bad%d.com", i), 1, quarter).invalid = true
	}
	w.run(2 * time.Hour)
	good := w.add("good.com", 2, quarter)
	w.run(3 * time.Minute)
	if good.first.IsZero() {
		t.Error("the good name is still waiting")
	}
	w.run(6 * day)
	before := w.ca.orders
	w.run(day)
	if w.ca.orders-before > 200 {
		t.Errorf("on the seventh day there were %d orders", w.ca.orders-before)
	}
}

func TestMillionWaitingTakeLittleMemoryAndNoWork(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	now, before := time.Now(), heap()
	p := schedule.NewPlanner(&schedule.Rules{CAs: []schedule.CA{{Limits: schedule.DefaultLimits()}}, Issuing: model.Issuing{Control: &model.IssuingControl{Paused: true}}})
	p.Lead(model.AllPartitions())
	for n := range model.Partition(model.Partitions) {
		p.Scan(now, n, nil, nil)
	}
	d := new(model.Domain)
	for i := range 1_000_000 {
		d.Hostname, d.TenantUid = strconv.Itoa(i)+".com", uint64(i/2)
		p.Offer(now, d)
	}
	if grown := heap() - before; grown > 4<<20 {
		t.Errorf("the planner takes %d bytes", grown)
	}
	counts := p.QueueSummary(now, []*shinglev1.Problem{nil}).GetCounts()
	if n, stale := p.Stale(now.Add(time.Hour)); stale || counts.GetWaiting() != 1_000_000 {
		t.Errorf("partition %d is stale: %v; the counts are %v", n, stale, counts)
	}
}
