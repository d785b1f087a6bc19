package schedule

import (
	"cmp"
	"slices"
	"sort"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const (
	// maxNamed is how many tenants get an estimate of their own in a queue summary.
	maxNamed = 32
	// usualJobTime is what a certificate is taken to need until some have been timed.
	usualJobTime = 10 * time.Second
	// horizon is the furthest that an estimate looks.
	horizon = 20 * 365 * day
)

// A forecast tells when a planner's queues are likely to have been served. Its times are Unix
// times, at whole minutes.
type forecast struct {
	*Planner
	now  time.Time
	away CASet // which are not counted on, unless there is no other
}

func roundUp(t time.Time) time.Time { return t.Truncate(time.Minute).Add(time.Minute) }

// inFleet scales a number here to the fleet, whose other partitions are taken to have as much.
func (f forecast) inFleet(n int) int { return n * model.Partitions / max(f.led.Len(), 1) }

// waitingInFleet is inFleet for first certificates, of which the other shards have said how many
// they have. A shard that wins more tokens has fewer.
func (f forecast) waitingInFleet(n int) int {
	here, elsewhere := f.counted(First, f.rules.all()), 0
	for _, o := range f.rules.QueueSummaries {
		if f.led.Without(model.SetOf(o.GetPartitions())) == f.led {
			elsewhere += int(o.GetCounts().GetWaiting())
		}
	}
	return n * (here + elsewhere) / max(here, 1)
}

// orderedBy returns by when some CAs together will have allowed the fleet n orders in a lane,
// or 0 if they do now.
func (f forecast) orderedBy(n int, lane Lane, cas CASet) int64 {
	cas = cmp.Or(cas&^f.away, cas)
	enough := func(by time.Time) bool {
		lacking := n
		for ca, c := range f.cas {
			limits := &f.rules.CAs[ca].Limits
			switch {
			case !cas.Has(ca) || c.buckets.Held().After(by):
			case limits.Orders.N > 0:
				lacking -= max(limits.Orders.allows(f.now, by, c.buckets[orders])-limits.spared(lane), 0)
			case !limits.Orders.when(f.now, c.buckets[orders], 1).After(by):
				return true
			}
		}
		return lacking <= 0
	}
	if enough(f.now) {
		return 0
	}
	after := func(minutes int) time.Time { return roundUp(f.now).Add(time.Duration(minutes) * time.Minute) }
	return after(sort.Search(int(horizon/time.Minute), func(minutes int) bool { return enough(after(minutes)) })).Unix()
}

// usable returns the CAs that a need may go to.
func (f forecast) usable(need Need) CASet { return f.rules.all() &^ need.Barred }

// counted returns how many orders wait in a lane that will be counted, and by none but some CAs.
func (f forecast) counted(lane Lane, cas CASet) (n int) {
	for _, q := range f.queues {
		exempt := q.need.Exempt && q.need.Home&^(q.need.Barred|f.away) != 0
		if q.need.Lane == lane && !exempt && f.usable(q.need)&^cas == 0 {
			n += int(q.backlog())
		}
	}
	return n
}

// renewals says in o by when those that are counted are likely to be ordered. The lanes take
// turns, but the one that can wait gets nothing while orders are scarce.
func (f forecast) renewals(o *model.QueueSummary) {
	all := f.rules.all()
	first, urgent := f.counted(First, all), f.counted(UrgentRenewal, all)
	if urgent > 0 {
		o.UrgentUnix = f.orderedBy(f.inFleet(urgent+min(first, urgent)), UrgentRenewal, all)
	}
	if n := f.counted(Renewal, all); n > 0 {
		o.RenewalsUnix = f.orderedBy(f.inFleet(n+first+urgent), Renewal, all)
	}
}

// firstCertificates says in o by when each tenant's are likely to be ordered. A name that some CA
// has stopped has a problem of its own, and is left out.
func (f forecast) firstCertificates(o *model.QueueSummary) {
	q := f.queue(Need{Lane: First})
	if q.len == 0 {
		return
	}
	length := func(l *line) int {
		if l.overflowed {
			return len(l.names) + q.allLeftOut
		}
		return len(l.names)
	}
	// Tenants take turns, so n of one's go with up to n of each other's.
	by := func(n int) int64 {
		ahead := 0
		for _, l := range q.turns {
			ahead += min(length(l), n)
		}
		return f.orderedBy(f.inFleet(min(ahead, int(q.backlog()))), First, f.rules.all())
	}
	longest := slices.SortedFunc(slices.Values(q.turns), func(a, b *line) int {
		return cmp.Or(cmp.Compare(length(b), length(a)), cmp.Compare(a.tenant, b.tenant))
	})
	others := 1
	if len(longest) > maxNamed {
		longest, others = longest[:maxNamed], length(longest[maxNamed])
	}
	if q.len >= 2*maxQueued { // whole tenants are left out
		others = int(q.backlog())
	}
	o.OthersUnix, o.TenantUnix = by(others), make(map[uint64]int64)
	for _, l := range longest {
		if at := by(length(l)); at > o.GetOthersUnix() {
			o.TenantUnix[l.tenant] = at
		}
	}
}

// backlog returns by when every queue is likely to be empty, or 0 if they are. That is as the
// slowest of these has it: the CAs' limits on orders, their waits, the pace of a reissue, and
// the time that the jobs take.
func (f forecast) backlog() (end int64) {
	var jobs, paced int
	for _, q := range f.queues {
		if q.backlog() == 0 || q.need.Lane == Resume {
			continue
		}
		jobs += int(q.backlog())
		if q.need.Lane == Reissue {
			paced += int(q.backlog())
		}
		cas := f.usable(q.need)
		pressing := f.waitingInFleet(f.counted(First, cas)) + f.inFleet(f.counted(UrgentRenewal, cas))
		patient := f.inFleet(f.counted(Renewal, cas) + f.counted(Reissue, cas))
		end = max(end, f.orderedBy(pressing, First, cas), f.unheld(cas))
		if patient > 0 {
			end = max(end, f.orderedBy(pressing+patient, Renewal, cas))
		}
	}
	if jobs == 0 {
		return 0
	}
	if paced > 0 {
		end = max(end, roundUp(f.rules.reissueRate().when(f.now, f.cas[0].buckets[reissues], f.inFleet(paced))).Unix())
	}
	return max(end, roundUp(f.now.Add(time.Duration(jobs)*f.jobTime/maxRunningPerTenant)).Unix())
}

// unheld returns when the first of some CAs ends the wait that it has asked of everyone.
func (f forecast) unheld(cas CASet) int64 {
	at := never
	for ca, c := range f.cas {
		if cmp.Or(cas&^f.away, cas).Has(ca) {
			at = timeutil.Earlier(at, c.buckets.Held())
		}
	}
	return roundUp(at).Unix()
}
