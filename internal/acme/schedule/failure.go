package schedule

import (
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// A Disposition is what a failure has made of an attempt.
type Disposition int

// The dispositions.
const (
	Open      Disposition = iota // it may still succeed
	Unplaced                     // the CA has no order
	Dead                         // the order will give no certificate
	Abandoned                    // it may have given one, which is of no use
)

// A Scope is whom a CA has told to wait.
type Scope int

// The scopes.
const (
	OneName Scope = iota
	OneRegisteredDomain
	NewOrders // the account's limit on them
	Unnamed   // a rate limit that does not say: it is taken to be on requests like this one
	Everyone
)

// Wide reports whether s binds names that have nothing to do with the one that was told.
func (s Scope) Wide() bool { return s != OneName && s != OneRegisteredDomain }

// The longest that a CA is obeyed before it is asked again. All certificates are at
// stake in the first.
const (
	maxFleetHold = day
	maxHold      = 7 * day
)

// A Failure is why a domain did not get its certificate this time.
type Failure struct {
	Problem     *shinglev1.Problem
	Disposition Disposition
	// RetryAfter is the CA's word on when to come back, or zero, and Scope is whom it binds.
	RetryAfter time.Time
	Scope      Scope
}

// Error lets a Failure end a run of steps.
func (s *Failure) Error() string { return s.Problem.GetMessage() }

// RecordFailure records s in d's order and in b. It returns the problem to show, or nil if the
// order goes on to another CA and nothing new need be said.
func (r *Rules) RecordFailure(now time.Time, j Job, d *model.Domain, o *model.Order, b Buckets, s *Failure) *shinglev1.Problem {
	p, a, ca := proto.CloneOf(s.Problem), o.GetAttempt(), &r.CAs[j.CA]
	ca.Close(now, o, b, s.Disposition)
	invalid := s.Disposition == Dead && p.GetCode() == shinglev1.Problem_VALIDATION_FAILED
	if invalid {
		o.DnsFailed = a.GetByDns()
	}
	if invalid || s.Disposition == Dead && p.GetCode() == shinglev1.Problem_CAA_FORBIDS {
		ca.Failures.take(now, b[failures])
	}
	if !ofOneCA(p.GetCode()) {
		count(o, p.GetCode())
		retry := now.Add(backoff(d, p.GetCode(), o.GetFailures()))
		o.RetryUnixMilli, p.NextCheckTime = retry.UnixMilli()+1, timestamppb.New(retry)
		return p
	}

	standing := r.standing(o, j.CA)
	if standing.GetProblem().GetCode() != p.GetCode() {
		standing.Failures = 0
	}
	standing.Failures++
	retry := now.Add(backoff(d, p.GetCode(), standing.GetFailures()))
	if s.RetryAfter.After(now) {
		until := ca.obey(now, a, b, s)
		if s.Scope == Unnamed {
			until = standBack(now, until, d, standing.GetFailures())
		}
		retry = timeutil.Later(retry, until)
	}
	if p.GetCode() == shinglev1.Problem_AWAITING_ALLOWANCE {
		p.EstimateTime = timestamppb.New(retry)
	}
	standing.RetryUnixMilli, standing.Problem = retry.UnixMilli()+1, p
	return r.passOn(now, j, o)
}

// count makes code o's latest failure. Those of DNS are all of a kind, as a resolver may give
// now one and now another.
func count(o *model.Order, code shinglev1.Problem_Code) {
	if o.GetFailure() != code && (!o.AwaitsDNS() || !model.IsDNSProblem(code)) {
		o.Failures = 0
	}
	o.Failure = code
	o.Failures++
}

// obey holds up whomever else the CA's answer to a binds, and returns until when it binds a's own name.
func (l *Limits) obey(now time.Time, a *model.Attempt, b Buckets, s *Failure) time.Time {
	until := timeutil.Earlier(s.RetryAfter, now.Add(maxHold))
	switch {
	case s.Scope == Everyone:
		b.Hold(now, until)
		return b.Held()
	case s.Scope.Wide() && !a.GetCounted():
		b.Hold(now, until)
	case s.Scope.Wide(): // exempt renewals find out for themselves whether they are meant too
		shared := timeutil.Earlier(until, now.Add(maxFleetHold))
		hold(b[orders], shared)
		if s.Scope == NewOrders { // any other limit leaves the account's orders as they were
			l.Orders.exhaust(shared, b[orders])
		}
	case s.Scope == OneRegisteredDomain:
		hold(b[certificates], until)
		l.Certificates.exhaust(until, b[certificates])
	}
	return until
}

// standBack lengthens the wait of a name that has made others wait. The limit may be its
// own, so they get a turn before it can stop them again. As it may not be, a certificate
// keeps most of the time that it has left.
func standBack(now, until time.Time, d *model.Domain, failures int32) time.Time {
	extra := min(until.Sub(now)<<min(failures-1, 12), maxHold)
	if c := d.GetCertificate(); c != nil && c.NotAfter().After(until) {
		extra = min(extra, c.NotAfter().Sub(until)/4)
	}
	return until.Add(extra)
}

// Close ends o's attempt, unless it is open, and gives back to b what the CA has not counted.
func (l *Limits) Close(now time.Time, o *model.Order, b Buckets, disposition Disposition) {
	a := o.GetAttempt()
	if a == nil || disposition == Open {
		return
	}
	o.Attempt = nil
	taken := time.UnixMilli(a.GetStartUnixMilli())
	if a.GetCounted() && disposition == Unplaced {
		l.Orders.refund(now, taken, b[orders])
	}
	if a.GetCounted() && disposition != Abandoned {
		l.Certificates.refund(now, taken, b[certificates])
	}
	if a.GetDuplicate() && disposition != Abandoned {
		l.Duplicates.refund(now, taken, b[duplicates])
	}
}

// backoff returns the wait after some failures of one kind. It doubles with each, but
// leaves a short-lived certificate many tries.
func backoff(d *model.Domain, code shinglev1.Problem_Code, failures int32) time.Duration {
	first, most := 15*time.Second, 6*time.Hour // DNS, which is cheap to ask
	switch code {
	case shinglev1.Problem_CAA_FORBIDS:
		first = 15 * time.Minute
	case shinglev1.Problem_CA_UNREACHABLE, shinglev1.Problem_AWAITING_ALLOWANCE:
		first, most = 2*time.Second, time.Hour
	case shinglev1.Problem_VALIDATION_FAILED, shinglev1.Problem_CA_REFUSED:
		first, most = time.Minute, day
	case shinglev1.Problem_TENANT_SUSPENDED: // nothing tells the order that the tenant has been resumed
		most = 15 * time.Minute
	case shinglev1.Problem_NAME_NOT_ELIGIBLE:
		first, most = day, 7*day
	default:
	}
	if c := d.GetCertificate(); c != nil {
		most = min(most, max(c.Lifetime()/50, first))
	}
	wait := min(first<<min(failures-1, 12), most)
	return wait + share(wait/4, d.GetMeta().GetUid()+uint64(failures))
}
