package schedule

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// A Lane is a kind of work.
type Lane int

// The lanes.
const (
	Resume        Lane = iota // an attempt that is under way
	First                     // the domain has no certificate
	Renewal                   // where it is counted, it leaves a fifth of the orders to the lanes that cannot wait
	UrgentRenewal             // the certificate is near its end, or has been revoked
	Reissue                   // which can wait too, and is paced
	lanes
)

// A Need is what a domain waits for. Those with different needs wait apart, so that none is
// stuck behind one that waits for something else.
type Need struct {
	Lane Lane
	// Home has the CA that is asked first: the one with the attempt, or else the one that issued
	// the certificate. It is empty if there is no such CA, or that is no longer in use.
	Home CASet
	// Exempt is set if Home does not count the order against its limits on orders and certificates.
	Exempt bool
	// Barred are the CAs that have stopped this name, and are passed over for now.
	Barred CASet
}

func (n Need) countedAt(ca int) bool { return !n.Exempt || !n.Home.Has(ca) }

// Rules are what decisions depend on besides the domain at hand. They are immutable.
type Rules struct {
	// CAs are in the order in which they are tried. Elsewhere a CA is known by its index here.
	CAs []CA
	model.Issuing
}

// remembered is for how long after issuing a certificate a CA takes another order for its
// name as a renewal, though it may have ended. Let's Encrypt looks back 120 days.
const remembered = 119 * day

// Plan returns what d needs next, and from when. d borrows no certificate, and o is the
// order under its hostname, or nil. It reports false if d needs nothing now nor is waiting
// to try again, and the time is then that of its renewal, which may be never.
func (r *Rules) Plan(now time.Time, d *model.Domain, o *model.Order) (need Need, at time.Time, wanted bool) {
	renewal, managed := RenewTime(d)
	if !managed {
		return need, never, false
	}
	if !o.For(d) {
		o = nil
	}
	c := d.GetCertificate()
	due := !renewal.After(now) || c.Revoked() // by whatever clock
	stale := r.Control.GetReissuePerHour() > 0 && r.predatesReissue(c)
	if !due && !stale && o.GetAttempt() == nil {
		return need, renewal, false
	}
	if ineligible(d.GetHostname()) != "" {
		return need, never, false
	}
	if ca, ok := r.Issuer(c); ok {
		need.Home = only(ca)
		need.Exempt = !r.CAs[ca].CountRenewals && now.Before(timeutil.Later(c.NotAfter(), time.Unix(c.GetNotBeforeUnix(), 0).Add(remembered)))
	}
	switch {
	case o.GetAttempt() != nil:
		need = Need{Lane: Resume, Exempt: true}
		if ca, ok := r.at(r.Account(o.GetAttempt().GetAccount()).GetDirectory()); ok {
			need.Home = only(ca)
		}
	case c == nil:
		need.Lane = First
	case !due:
		need.Lane = Reissue
	case now.Before(c.UrgentTime()) && !c.Revoked():
		need.Lane = Renewal
	default:
		need.Lane = UrgentRenewal
	}
	at = time.UnixMilli(o.GetRetryUnixMilli())
	barred, lifted := r.barred(now, o)
	if need.Barred = barred; barred != 0 && barred == r.all() {
		at = timeutil.Later(at, lifted)
	}
	return need, at, true
}

func (r *Rules) predatesReissue(c *model.Certificate) bool {
	return c.GetReissues() < r.Control.GetReissues() && !c.Uploaded()
}

// reissueRate lets a minute's orders go together.
func (r *Rules) reissueRate() Rate {
	perHour := max(int(r.Control.GetReissuePerHour()), 1)
	burst := max(perHour/60, 1)
	return Rate{burst, time.Hour * time.Duration(burst) / time.Duration(perHour)}
}

// spared returns how many of a CA's orders a lane leaves to those that cannot wait.
func (l *Limits) spared(lane Lane) int {
	if lane == Renewal || lane == Reissue {
		return l.Orders.N / 5
	}
	return 0
}

// claims counts tokens that are spoken for, but not yet taken.
type claims struct{ orders, reissues int }

// opens returns when the limits that all names share let one more with a need go to a CA.
func (r *Rules) opens(now time.Time, need Need, ca int, b Buckets, ahead claims) time.Time {
	at, limits := b.Held(), &r.CAs[ca].Limits
	if r.Control.GetPaused() && (need.Lane != Resume || !need.Home.Has(ca)) {
		return never
	}
	if need.countedAt(ca) {
		at = timeutil.Later(at, limits.Orders.when(now, b[orders], ahead.orders+limits.spared(need.Lane)+1))
	}
	if need.Lane == Reissue {
		at = timeutil.Later(at, r.reissueRate().when(now, b[reissues], ahead.reissues+1))
	}
	return at
}

// Wants reports whether d needs a certificate now, or is waiting to try again for one.
func (r *Rules) Wants(now time.Time, d *model.Domain, o *model.Order) bool {
	_, _, wanted := r.Plan(now, d, o)
	return wanted
}

// MayHaveOrder reports whether d's order is worth looking up. A reissue that has been
// cancelled may have left an attempt to finish.
func (r *Rules) MayHaveOrder(now time.Time, d *model.Domain) bool {
	return r.Wants(now, d, nil) || r.predatesReissue(d.GetCertificate())
}
