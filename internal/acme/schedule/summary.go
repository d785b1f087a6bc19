package schedule

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

// maxNamed is how many tenants get an estimate of their own in a queue summary.
const maxNamed = 32

// A tally counts a partition's domains that are in trouble, as of its latest scan.
type tally struct{ awaitingDNS, failing, renewalFailing, expiring, expired, uploadExpiring int32 }

// add counts d, with its order, and returns when time alone will change how it counts.
func (t *tally) add(now time.Time, d *model.Domain, o *model.Order) time.Time {
	c := d.GetCertificate()
	failure := o.GetFailure() != shinglev1.Problem_CODE_UNSPECIFIED
	if o.AwaitsDNS() {
		t.awaitingDNS++
	} else if failure && c == nil && o.GetFailure() != shinglev1.Problem_AWAITING_ALLOWANCE {
		t.failing++
	}
	if c == nil {
		return never
	}
	if failure {
		t.renewalFailing++
	}
	switch {
	case c.Uploaded() && now.Before(c.ReplaceTime()):
		return c.ReplaceTime()
	case c.Uploaded():
		t.uploadExpiring++
	case !now.Before(c.NotAfter()):
		t.expired++
	case !now.Before(c.UrgentTime()):
		t.expiring++
	}
	for _, at := range []time.Time{c.UrgentTime(), c.NotAfter()} { // the lane changes then too
		if at.After(now) {
			return at
		}
	}
	return never
}

// QueueSummary returns how issuing stands in the planner's partitions. While nothing happens it
// stays the same.
func (p *Planner) QueueSummary(now time.Time) *model.QueueSummary {
	q := &p.queues
	counts := &shinglev1.IssuingCounts{
		Waiting:   q[First].backlog(),
		Renewing:  q[Renewal].backlog() + q[CountedRenewal].backlog() + q[UrgentRenewal].backlog(),
		Reissuing: q[Reissue].backlog() + q[CountedReissue].backlog(),
	}
	for n := range p.led.All() {
		t := p.partitions[n].tally
		counts.AwaitingDns += t.awaitingDNS
		counts.Failing += t.failing
		counts.RenewalFailing += t.renewalFailing
		counts.Expiring += t.expiring
		counts.Expired += t.expired
		counts.UploadExpiring += t.uploadExpiring
	}
	o := &model.QueueSummary{Partitions: p.led.Bytes(), Counts: counts}
	if held := p.buckets.Held(); held.After(now) {
		o.Problem = awaiting("the CA has asked for a wait", held)
	}
	if q[First].len > 0 {
		p.estimate(now, o)
	}
	// The counted lanes take turns, but one gets nothing while orders are scarce.
	first, urgent := int(q[First].backlog()), int(q[UrgentRenewal].backlog())
	if urgent > 0 {
		o.UrgentUnix = p.orderedBy(now, urgent+min(first, urgent), 0)
	}
	if counted := int(q[CountedRenewal].backlog()); counted > 0 {
		o.RenewalsUnix = p.orderedBy(now, counted+first+urgent, p.rules.spared())
	}
	return o
}

// orderedBy returns the Unix time by which the account will have allowed n orders here,
// with some to spare, or 0 if it does now. Other shards are taken to have as much to do.
func (p *Planner) orderedBy(now time.Time, n, spare int) int64 {
	at := p.rules.Orders.when(now, p.buckets[orders], n*model.Partitions/p.led.Len()+spare)
	if !at.After(now) {
		return 0
	}
	return at.Truncate(time.Minute).Add(time.Minute).Unix()
}

// estimate says by when each tenant's first certificates are likely to be ordered.
func (p *Planner) estimate(now time.Time, o *model.QueueSummary) {
	q := &p.queues[First]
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
		return p.orderedBy(now, min(ahead, int(q.backlog())), 0)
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

// Explain returns the issuer's problems with d, which is verified and borrows no
// certificate. stored is its latest failure, or nil. What follows from d alone, or holds
// for many domains at once, is worked out here and never stored. r is nil without ACME.
func (r *Rules) Explain(now time.Time, d *model.Domain, stored *shinglev1.Problem) (problems []*shinglev1.Problem) {
	c := d.GetCertificate()
	ends := c.NotAfter().UTC().Format(time.RFC3339)
	cause := r.obstacle(now, d, stored)
	if cause != nil {
		problems = append(problems, cause)
	}
	switch renewal, _ := RenewTime(d); {
	case c == nil:
	case c.Uploaded() && !now.Before(c.ReplaceTime()):
		p := &shinglev1.Problem{Code: shinglev1.Problem_UPLOAD_EXPIRING, Actor: shinglev1.Problem_TENANT, StartTime: timestamppb.New(c.ReplaceTime())}
		p.Message = "the uploaded certificate is valid only until " + ends + "; upload another"
		if !d.GetHandOver() {
			p.Message += ", or set hand_over to have a managed one take its place"
		}
		problems = append(problems, p)
	case !c.Uploaded() && cause != nil && !renewal.After(now):
		problems = append(problems, &shinglev1.Problem{
			Code: shinglev1.Problem_RENEWAL_FAILING, Actor: cause.GetActor(), StartTime: timestamppb.New(renewal), NextCheckTime: cause.GetNextCheckTime(),
			Message: "the certificate has not been renewed, and is valid only until " + ends + ": " + cause.GetMessage(),
		})
	}
	return problems
}

// obstacle returns what keeps d from the certificate that it is due, or nil.
func (r *Rules) obstacle(now time.Time, d *model.Domain, stored *shinglev1.Problem) *shinglev1.Problem {
	if r == nil {
		return nil
	}
	if _, managed := RenewTime(d); managed && ineligible(d.GetHostname()) != "" {
		return &shinglev1.Problem{
			Code: shinglev1.Problem_NAME_NOT_ELIGIBLE, Actor: shinglev1.Problem_TENANT,
			Message: "no certificate is ordered for this name, as " + ineligible(d.GetHostname()) + "; upload one, or serve it beneath a wildcard",
		}
	}
	lane, _, wanted := r.Plan(now, d, nil)
	queueSummary := r.QueueSummary(d.Key().Partition())
	turn := [lanes]int64{
		First:          cmp.Or(queueSummary.GetTenantUnix()[d.GetTenantUid()], queueSummary.GetOthersUnix()),
		CountedRenewal: queueSummary.GetRenewalsUnix(),
		UrgentRenewal:  queueSummary.GetUrgentUnix(),
	}[lane]
	switch {
	case !wanted:
		return nil
	case stored.GetActor() == shinglev1.Problem_TENANT: // who can mend that meanwhile
		return stored
	case r.Control.GetPaused():
		return &shinglev1.Problem{Code: shinglev1.Problem_ISSUING_PAUSED, Actor: shinglev1.Problem_OPERATOR, Message: "the operator has paused the ordering of certificates"}
	case stored != nil && (stored.GetNextCheckTime().AsTime().After(now) || queueSummary.GetProblem() == nil && turn == 0):
		return stored
	case turn != 0 && queueSummary.GetProblem().GetActor() != shinglev1.Problem_OPERATOR:
		return awaiting("the CA's limit on new orders has been reached", time.Unix(turn, 0))
	}
	return cmp.Or(queueSummary.GetProblem(), stored)
}
