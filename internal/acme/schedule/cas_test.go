package schedule_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

func startTwo(t *testing.T) *world {
	t.Helper()
	return start(t, schedule.DefaultLimits(), schedule.DefaultLimits())
}

// finishBacklog runs for a time, in which every domain must get a certificate, and checks that the
// last comes within a tenth of the time that was estimated.
func (w *world) finishBacklog(span time.Duration) {
	w.Helper()
	began, estimate := w.now, w.summarize().Sub(w.now)
	w.run(span)
	var last time.Time
	for name, s := range w.sites {
		if s.first.IsZero() {
			w.Fatalf("%s has no certificate", name)
		}
		last = timeutil.Later(last, s.first)
	}
	took := last.Sub(began)
	if (took - estimate).Abs() > took/10 {
		w.Errorf("the estimate was %v, and it took %v", estimate, took)
	}
	if end := w.summarize(); end.Unix() != 0 {
		w.Errorf("with nothing left, the backlog ends at %v", end)
	}
	w.Logf("the estimate was %v, and it took %v", estimate, took)
}

var migrated = flag.Int("migrated", 4000, "how many names TestMigrationUsesEveryCAAndEndsAsEstimated imports")

func TestMigrationUsesEveryCAAndEndsAsEstimated(t *testing.T) {
	t.Parallel()
	const perOrder = 37 * time.Second
	for _, cas := range []int{1, 2, 4} {
		t.Run(fmt.Sprint(cas, " CAs"), func(t *testing.T) {
			w := start(t, slices.Repeat([]schedule.Limits{schedule.DefaultLimits()}, cas)...)
			w.addMany(*migrated, "site%d.com", 1)
			w.run(time.Hour)
			w.finishBacklog(time.Duration(*migrated/cas) * perOrder)
		})
	}
}

func TestNamesBeneathOneRegisteredDomainUseEveryCA(t *testing.T) {
	t.Parallel()
	w := startTwo(t)
	w.addMany(300, "n%d.platform.net", 1)
	w.run(time.Hour)
	if w.ca.issued != 50 || w.cas[1].issued != 50 {
		t.Errorf("at once, the CAs issued %d and %d", w.ca.issued, w.cas[1].issued)
	}
	w.finishBacklog(16 * day)
}

func TestFirstCAGetsEveryOrderThatItCanTake(t *testing.T) {
	t.Parallel()
	w := startTwo(t)
	w.addMany(250, "site%d.com", 1)
	w.run(time.Hour)
	w.control(&model.IssuingControl{Reissues: 1, ReissuePerHour: 600})
	w.run(time.Hour)
	if w.ca.issued != 500 || w.cas[1].orders != 0 {
		t.Errorf("the first CA issued %d, and the second had %d orders", w.ca.issued, w.cas[1].orders)
	}
}

func TestNamesThatAllowOneCAWaitForItAndHoldUpNobody(t *testing.T) {
	t.Parallel()
	w := startTwo(t)
	restricted := func(name string, tenant uint64) *site {
		s := w.add(name, tenant, quarter)
		s.forbids[1] = true
		return s
	}
	for i := range 2000 {
		restricted(fmt.Sprintf("strict%d.com", i), 1)
	}
	w.run(3 * time.Hour)
	free, strict := w.add("free.com", 1, quarter), restricted("strict.org", 2)
	w.run(5 * time.Minute)
	if free.first.IsZero() || strict.first.IsZero() {
		t.Errorf("a name that any CA may have got its certificate at %v, and another tenant's at %v", free.first, strict.first)
	}
	w.finishBacklog(day)
	if w.cas[1].orders > 1 {
		t.Errorf("the second CA had %d orders", w.cas[1].orders)
	}
}

func TestRenewalStaysWithItsCAUnlessThatIsDown(t *testing.T) {
	t.Parallel()
	w := newWorld(t, schedule.DefaultLimits(), schedule.DefaultLimits())
	for i := range 1000 {
		s := w.add(fmt.Sprintf("site%d.com", i), 1, short)
		s.job.CA = i % 2
		w.certify(s, w.now.Add(-time.Duration(i)*time.Minute), true)
	}
	w.restart(0)
	w.restart(1)
	w.run(4 * day)
	if w.ca.issued != 500 || w.cas[1].issued != 500 {
		t.Errorf("the CAs renewed %d and %d", w.ca.issued, w.cas[1].issued)
	}

	w.ca.downUntil = w.now.Add(7 * day) // which is longer than a certificate lasts
	w.run(7 * day)
	w.checkNoneExpired()
}

func TestCAThatIsStartingIsWaitedForAndOneThatIsUnusableIsNot(t *testing.T) {
	w := startTwo(t)
	s := w.add("example.com", 1, quarter)
	p := w.shards[s.partition%2]
	p.SetAccess(0, schedule.Starting)
	if job, ok := p.Next(w.now); ok {
		t.Fatalf("the job is %+v", job)
	}
	p.SetAccess(0, schedule.Unusable)
	if job, _ := p.Next(w.now); job.CA != 1 {
		t.Errorf("the job is %+v", job)
	}
}

func TestCAThatLetsRequestsTimeOutHoldsFewJobs(t *testing.T) {
	w := startTwo(t)
	w.addMany(200, "site%d.com", 1)
	p := w.shards[0]
	job, _ := p.Next(w.now)
	p.Done(w.now, job.Name, schedule.Result{Outage: true})
	var jobs [2]int
	for job, ok := p.Next(w.now.Add(time.Minute)); ok; job, ok = p.Next(w.now.Add(time.Minute)) {
		jobs[job.CA]++ // and none ends
	}
	if jobs != [2]int{4, 20} {
		t.Errorf("by CA, the jobs are %v", jobs)
	}
}

func TestTenantIsToldOfAFailureOnlyOnceEveryCAHasFailed(t *testing.T) {
	w := startTwo(t)
	s := w.add("example.com", 1, quarter)
	o := model.NewOrder(s.Domain)
	fail := func(ca int, code shinglev1.Problem_Code) shinglev1.Problem_Code {
		s.job = schedule.Job{CA: ca, Open: 0b11}
		return w.rules.RecordFailure(w.now, s.job, s.Domain, o, w.bucketsOf(s), failure(code, schedule.Dead)).GetCode()
	}
	if shown := fail(0, shinglev1.Problem_CAA_FORBIDS); shown != 0 || o.GetFailures() != 0 {
		t.Errorf("with a CA left, the tenant is shown %v", shown)
	}
	for round := range int32(5) {
		if shown := fail(1, shinglev1.Problem_CA_REFUSED); shown != shinglev1.Problem_CAA_FORBIDS || o.GetFailures() != round+1 {
			t.Fatalf("in round %d the tenant is shown %v, after %d failures", round, shown, o.GetFailures())
		}
	}
}

func TestOrderOfTheLastReleaseKeepsItsPlaceInLine(t *testing.T) {
	w := startTwo(t)
	w.addMany(200, "n%d.platform.net", 1)
	w.run(time.Hour)
	s := w.add("old.platform.net", 1, quarter)
	o, place := model.NewOrder(s.Domain), w.now.Add(5*time.Hour).UnixMilli()
	o.PlaceUnixMilli = place
	w.rules.Admit(w.now, schedule.Job{Need: schedule.Need{Lane: schedule.First}}, false, o, w.bucketsOf(s))
	if got := o.Standing("ca0").GetPlaceUnixMilli(); got != place || o.GetPlaceUnixMilli() != 0 {
		t.Errorf("the order is %v, want the place %d", o, place)
	}
}

func TestRevokedCertificateIsUrgentAndSaysWhyItIsStillServed(t *testing.T) {
	w := startTwo(t)
	s := w.addCertified("example.com", quarter, day)
	s.Certificate.RevokeUnix = w.now.Unix()
	if need, _, wanted := w.rules.Plan(w.now, s.Domain, nil); !wanted || need.Lane != schedule.UrgentRenewal || !need.Exempt {
		t.Errorf("its need is %+v", need)
	}
	w.control(&model.IssuingControl{Paused: true})
	w.changed(s)
	w.run(time.Minute)
	w.summarize()
	problems, counts := w.rules.Explain(w.now, s.Domain, nil), w.rules.QueueSummary(s.partition).GetCounts()
	if len(problems) != 2 || problems[1].GetCode() != shinglev1.Problem_RENEWAL_FAILING || counts.GetRevoked() != 1 {
		t.Errorf("the problems are %v, and the counts %v", problems, counts)
	}
}
