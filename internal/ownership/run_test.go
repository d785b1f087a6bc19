package ownership

import (
	"fmt"
	"testing"
	"time"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

var brisk = Schedule{Shortest: 20 * time.Millisecond, Longest: 50 * time.Millisecond, Span: time.Hour, Recheck: 24 * time.Hour}

func TestChecksGoOnWithoutWritingOnTheShardWhoseDutyTheyAre(t *testing.T) {
	const other = "other.example.com"
	r := newRig(t)
	r.Schedule = brisk
	r.claim("acme", other)
	r.dns.Set(other, r.cname("acme"))
	h := r.run(partitionsOf(shop))
	r.claim("acme", shop)
	r.await("it is checked", func() bool { return r.is("acme", shop, pending, pb.Problem_PROOF_MISSING, pb.Problem_RECORD_MISSING) })
	before, asked := r.revision(), r.dns.Asked("_shingle."+shop)
	r.await("it is checked again", func() bool { return r.dns.Asked("_shingle."+shop) > asked+3 })
	if r.revision() != before || r.dns.Asked(other) > 0 {
		t.Errorf("there were %d writes, and %d questions about another shard's name", r.revision()-before, r.dns.Asked(other))
	}

	r.dns.Set(shop, r.cname("acme"))
	r.await("it is verified", func() bool { return r.is("acme", shop, byCNAME) })
	h.duties.Store(new(partitionsOf(other)))
	r.await("the new duty is done", func() bool { return r.is("acme", other, byCNAME) })
	r.await("the checks end", func() bool { return r.stored("check") == 0 })
}

func TestChecksEndWhenTheyRunOutOrLoseTheirDomainAndStartAgainOnRequest(t *testing.T) {
	r := newRig(t)
	r.Schedule = brisk
	r.Schedule.Span = 100 * time.Millisecond
	r.claim("acme", shop)
	r.run(partitionsOf(shop))
	r.await("the checks run out", func() bool { return r.stored("check") == 0 })

	r = &rig{t: t, store: r.store, dns: r.dns, Verifier: &Verifier{Store: r.Store, DNS: r.DNS, Schedule: brisk, Log: r.Log}}
	const name = "late.example.com"
	r.claim("acme", name)
	r.store.Write(t, func(tx *store.Tx) error {
		c, err := domaindb.Check(tx, "acme", name)
		r.must(err)
		return domaindb.EndChecks(tx, c)
	})
	r.expect("acme", name, pending, pb.Problem_PROOF_MISSING, pb.Problem_RECORD_MISSING)
	if _, problems := r.domain("acme", name); problems[0].GetNextCheckTime() == nil {
		t.Errorf("there is no next check in %v", problems)
	}

	r.store.Write(t, func(tx *store.Tx) error { return domaindb.StartCheck(tx, storetest.Domain("acme", "gone.example.com")) })
	r.run(partitionsOf("gone.example.com"))
	r.await("the orphan is cleared", func() bool { return r.stored("check") == 1 })
}

func TestTheRecheckNoticesANameThatMovesAwayButNotAResolverThatFails(t *testing.T) {
	r := newRig(t)
	r.Schedule.Recheck = model.Partitions * 100 * time.Microsecond
	d := storetest.Domain("acme", shop)
	r.store.Put(t, d)
	before := r.revision()
	r.dns.Fail(shop)
	r.run(partitionsOf(shop), d)
	r.await("two rounds are over", func() bool { return r.dns.Asked(shop) > 4 })
	if r.revision() != before {
		t.Error("the failure was stored")
	}
	r.dns.Set(shop, "A 127.0.0.7")
	r.await("the move is seen", func() bool { return r.is("acme", shop, pb.Domain_VOUCHED, pb.Problem_RECORD_WRONG) })
	r.dns.Set(shop, "A 127.0.0.1")
	r.await("the return is seen", func() bool { return r.stored("status") == 0 })
}

func TestAClaimThatNeverVerifiesIsCheckedEverLessOftenAndThenNoMore(t *testing.T) {
	s, start := DefaultSchedule, time.UnixMilli(1e12)
	for i := range 20 {
		c := &model.Check{Hostname: fmt.Sprintf("d%d.example.com", i), StartUnixMilli: start.UnixMilli()}
		at, wait, n := start, time.Duration(0), 0
		for next, ok := s.next(c, at); ok; next, ok = s.next(c, at) {
			if gap := next.Sub(at); gap < wait-time.Millisecond || gap < s.Shortest*3/4 || gap > s.Longest*5/4 {
				t.Fatalf("%s waits %v after %v", c.GetHostname(), gap, wait)
			}
			at, wait, n = next, next.Sub(at), n+1
		}
		if age := at.Sub(start); n > 130 || age > s.Span || age < s.Span-2*s.Longest {
			t.Errorf("%s is checked %d times in %v", c.GetHostname(), n, age)
		}
	}
}

func TestOneTenantCanFillNeitherTheQueueNorTheWorkers(t *testing.T) {
	q := newQueue()
	nth := func(tenant string, i int) job {
		return job{tenant, hostname.MustParse(fmt.Sprintf("d%d.example.com", i))}
	}
	for i := range 2 * tenantBacklog {
		q.offer(nth("flood", i))
		q.offer(nth("flood", i))
	}
	q.offer(nth("quiet", 0))
	var taken []job
	for j, ok := q.take(); ok; j, ok = q.take() {
		taken = append(taken, j)
	}
	if len(q.jobs) != tenantBacklog+1 || len(taken) != tenantWorkers+1 || taken[1].tenant != "quiet" {
		t.Fatalf("of %d jobs, these run: %v", len(q.jobs), taken)
	}
	q.finish(taken[0])
	if j, _ := q.take(); j != nth("flood", tenantWorkers) {
		t.Errorf("the next is %v", j)
	}

	for i := range 4 * backlog {
		q.offer(job{fmt.Sprint(i), taken[0].name})
	}
	if len(q.jobs) != 2*backlog {
		t.Errorf("the queue has %d jobs", len(q.jobs))
	}
}

func TestACrowdedPartitionRestsForAMinuteAtMost(t *testing.T) {
	for checks, want := range map[int]time.Duration{0: 0, 100: 20 * time.Second, 10_000: time.Minute} {
		if got := DefaultSchedule.rest(checks); got != want {
			t.Errorf("with %d checks it rests for %v, want %v", checks, got, want)
		}
	}
}
