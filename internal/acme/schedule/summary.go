package schedule

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

// A tally counts a partition's domains that are in trouble, as of its latest scan.
type tally struct {
	awaitingDNS, failing, renewalFailing, expiring, expired, uploadExpiring, limited, revoked int32
	limitedUnix                                                                               int64 // by when those that are limited are likely to be ordered
}

// add counts d, with its order, and returns when time alone will change how it counts.
func (t *tally) add(now time.Time, d *model.Domain, o *model.Order) time.Time {
	c := d.GetCertificate()
	failure := o.GetFailure() != shinglev1.Problem_CODE_UNSPECIFIED
	switch {
	case o.AwaitsDNS():
		t.awaitingDNS++
	case o.GetFailure() == shinglev1.Problem_AWAITING_ALLOWANCE:
		if o.GetAttempt() == nil && o.GetRetryUnixMilli() > now.UnixMilli() { // else it is in a queue
			t.limited++
			t.limitedUnix = max(t.limitedUnix, o.GetEstimateUnix())
		}
	case failure && c == nil:
		t.failing++
	}
	if c.Revoked() {
		t.revoked++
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

// QueueSummary returns how issuing stands in the planner's partitions. troubles has, for each CA,
// what the process has found to keep orders from it, or nil. While nothing happens the summary
// stays the same, but for estimates that move by the minute.
func (p *Planner) QueueSummary(now time.Time, troubles []*shinglev1.Problem) *model.QueueSummary {
	counts := new(shinglev1.IssuingCounts)
	o := &model.QueueSummary{Partitions: p.led.Bytes(), Counts: counts, CaProblems: make(map[string]*shinglev1.Problem)}
	byLane := [lanes]*int32{Resume: new(int32), First: &counts.Waiting, Renewal: &counts.Renewing, UrgentRenewal: &counts.Renewing, Reissue: &counts.Reissuing}
	for _, q := range p.queues {
		*byLane[q.need.Lane] += q.backlog()
	}
	var limitedUnix int64
	for n := range p.led.All() {
		t := p.partitions[n].tally
		counts.AwaitingDns += t.awaitingDNS
		counts.Failing += t.failing
		counts.RenewalFailing += t.renewalFailing
		counts.Expiring += t.expiring
		counts.Expired += t.expired
		counts.UploadExpiring += t.uploadExpiring
		counts.Limited += t.limited
		counts.Revoked += t.revoked
		limitedUnix = max(limitedUnix, t.limitedUnix)
	}

	f := forecast{Planner: p, now: now}
	for ca, trouble := range troubles {
		if held := p.cas[ca].buckets.Held(); held.After(now) {
			trouble = awaiting("the CA has asked for a wait", held)
		} else if trouble != nil {
			f.away |= only(ca)
		}
		if trouble != nil {
			o.CaProblems[p.rules.CAs[ca].Directory] = trouble
		}
	}
	if len(o.GetCaProblems()) == len(p.cas) {
		o.Problem = o.GetCaProblems()[p.rules.CAs[0].Directory]
	}
	f.firstCertificates(o)
	f.renewals(o)
	if f.away != p.rules.all() && !p.rules.Control.GetPaused() {
		o.BacklogUnix = max(f.backlog(), limitedUnix)
	}
	return o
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
	case c.Revoked() && cause != nil:
		problems = append(problems, &shinglev1.Problem{
			Code: shinglev1.Problem_RENEWAL_FAILING, Actor: cause.GetActor(), StartTime: timestamppb.New(renewal), NextCheckTime: cause.GetNextCheckTime(),
			Message: "the certificate has been revoked, and has yet to be replaced: " + cause.GetMessage(),
		})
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
	need, _, wanted := r.Plan(now, d, nil)
	queueSummary := r.QueueSummary(d.Key().Partition())
	turn := [lanes]int64{
		First:         cmp.Or(queueSummary.GetTenantUnix()[d.GetTenantUid()], queueSummary.GetOthersUnix()),
		Renewal:       queueSummary.GetRenewalsUnix(),
		UrgentRenewal: queueSummary.GetUrgentUnix(),
	}[need.Lane]
	if need.Exempt {
		turn = 0
	}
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
