package schedule

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/net/publicsuffix"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// Buckets are the rate-limit buckets that an order draws on, as [SharedBuckets] or [BucketsOf] name
// them. The fleet shares them, so read and write them in one transaction.
type Buckets []*model.Allowance

const (
	orders = iota
	reissues
	requests // which has no tokens, and can only be held
	certificates
	duplicates
	failures
	tenantLine // a tenant's names that wait for certificates; it has no tokens either
)

// Held returns until when the CA has told everyone to wait.
func (b Buckets) Held() time.Time { return time.UnixMilli(b[requests].GetHeldUnixMilli()) }

// Hold makes everyone wait until the time that the CA has named, within reason.
func (b Buckets) Hold(now, until time.Time) {
	hold(b[requests], timeutil.Earlier(until, now.Add(maxFleetHold)))
}

func hold(a *model.Allowance, until time.Time) {
	a.HeldUnixMilli = max(a.GetHeldUnixMilli(), until.UnixMilli())
}

// SharedBuckets returns the ids of the allowances that all of an account's orders share.
func SharedBuckets(a *model.Account) []string {
	return []string{orders: fmt.Sprintf("orders/%016x", a.GetId()), reissues: "reissues", requests: fmt.Sprintf("requests/%016x", a.GetId())}
}

// BucketsOf returns the ids of those, and then of a domain's own.
func BucketsOf(a *model.Account, d *model.Domain) []string {
	name, registered := d.GetHostname(), RegisteredDomain(d.GetHostname())
	ca := fmt.Sprintf("/%08x/", uint32(xxhash.Sum64String(a.GetDirectory())))
	return append(SharedBuckets(a), "certificates"+ca+registered, "duplicates"+ca+name, "failures"+ca+strings.TrimPrefix(name, "*."),
		fmt.Sprintf("line%s%s/%016x", ca, registered, d.GetTenantUid()))
}

// RegisteredDomain returns the name one label beneath name's public suffix. CAs count the
// list's private section too.
func RegisteredDomain(name string) string {
	name = strings.TrimPrefix(name, "*.")
	registered, _ := publicsuffix.EffectiveTLDPlusOne(name) // fails for a suffix itself
	return cmp.Or(registered, name)
}

// SendWithin is how soon after being admitted an order is sent to the CA, or else never.
// Nobody takes the attempt over for twice that, and so can tell from the CA whether it was.
const SendWithin = 5 * time.Second

// Admit starts an attempt for o at the job's CA, and draws on b, if the limits allow it now.
// suggested is set if the order will replace a certificate within the CA's window.
//
// If o is left with no attempt, it is to wait. For limits of the name's own, the CA is then
// barred, and Admit returns the problem to show, if any. Else it is all with its need that wait.
func (r *Rules) Admit(now time.Time, j Job, suggested bool, o *model.Order, b Buckets) *shinglev1.Problem {
	if r.opens(now, j.Need, j.CA, b, claims{}).After(now) {
		return nil
	}
	ca, standing := &r.CAs[j.CA], r.standing(o, j.CA)
	counted := j.countedAt(j.CA)
	duplicate := counted || !suggested
	until, limit := ca.Failures.when(now, b[failures], 1), "failed validations of this name"
	if at := ca.Duplicates.when(now, b[duplicates], 1); duplicate && at.After(until) {
		until, limit = at, "certificates for this name"
	}
	estimate := until
	if !until.After(now) && counted {
		until, estimate = ca.line(now, j.Lane, standing, b)
		limit = "new certificates beneath " + RegisteredDomain(o.GetHostname())
	}
	if until.After(now) {
		standing.Problem, standing.Failures = awaiting("the CA's limit on "+limit+" has been reached", estimate), 0
		standing.RetryUnixMilli = timeutil.Earlier(until, now.Add(lineReview)).UnixMilli()
		return r.passOn(now, j, o)
	}

	if counted {
		ca.Orders.take(now, b[orders])
		ca.Certificates.take(now, b[certificates])
	}
	if j.Lane == Reissue {
		r.reissueRate().take(now, b[reissues])
	}
	if duplicate {
		ca.Duplicates.take(now, b[duplicates])
	}
	o.RetryUnixMilli, standing.PlaceUnixMilli, standing.TurnUnixMilli = now.Add(2*SendWithin).UnixMilli(), 0, 0
	o.Attempt = &model.Attempt{
		Account: r.Current(ca.Directory).GetId(), StartUnixMilli: now.UnixMilli(),
		Counted: counted, Duplicate: duplicate, Reissues: r.Control.GetReissues(),
	}
	return nil
}

func awaiting(cause string, until time.Time) *shinglev1.Problem {
	return &shinglev1.Problem{
		Code: shinglev1.Problem_AWAITING_ALLOWANCE, Actor: shinglev1.Problem_NOBODY,
		Message: cause + "; the certificate is ordered when its turn comes", EstimateTime: timestamppb.New(until),
	}
}
