package schedule

import (
	"cmp"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

// A Lane is a kind of work. Each waits for something else, so none is stuck behind another.
type Lane int

// The lanes. Work that is counted draws on the limits for orders and certificates.
const (
	Resume         Lane = iota // an attempt that is under way
	First                      // counted: the domain has no certificate
	Renewal                    // the CA exempts it
	CountedRenewal             // it leaves a fifth of the orders to the lanes that cannot wait
	UrgentRenewal              // counted: the certificate is near its end
	Reissue
	CountedReissue
	lanes
)

func (l Lane) counted() bool { return l != Resume && l != Renewal && l != Reissue }

// Paced reports whether l is part of a reissue.
func (l Lane) Paced() bool { return l == Reissue || l == CountedReissue }

// Rules are what decisions depend on besides the domain at hand. They are immutable.
type Rules struct {
	Limits
	// Directory tells the CA.
	Directory string
	model.Issuing
}

// Issued reports whether c came from the CA, to Shingle or to whoever had it imported.
func (r *Rules) Issued(c *model.Certificate) bool {
	return cmp.Or(r.Account(c.GetAccount()).GetDirectory(), c.GetAcmeDirectory()) == r.Directory
}

// remembered is for how long after issuing a certificate a CA takes another order for its
// name as a renewal, though it may have ended. Let's Encrypt looks back 120 days.
const remembered = 119 * day

// Plan returns what d needs next, and from when. d borrows no certificate, and o is the
// order under its hostname, or nil. It reports false if d needs nothing now nor is waiting
// to try again, and the time is then that of its renewal, which may be never.
func (r *Rules) Plan(now time.Time, d *model.Domain, o *model.Order) (lane Lane, at time.Time, wanted bool) {
	renewal, managed := RenewTime(d)
	if !managed {
		return 0, never, false
	}
	if !o.For(d) {
		o = nil
	}
	c := d.GetCertificate()
	due := !renewal.After(now)
	stale := r.Control.GetReissuePerHour() > 0 && r.predatesReissue(c)
	if !due && !stale && o.GetAttempt() == nil {
		return 0, renewal, false
	}
	if ineligible(d.GetHostname()) != "" {
		return 0, never, false
	}
	exempt := !r.CountRenewals && r.Issued(c) && now.Before(timeutil.Later(c.NotAfter(), time.Unix(c.GetNotBeforeUnix(), 0).Add(remembered)))
	switch {
	case o.GetAttempt() != nil:
		lane = Resume
	case c == nil:
		lane = First
	case !due && exempt:
		lane = Reissue
	case !due:
		lane = CountedReissue
	case exempt:
		lane = Renewal
	case now.Before(c.UrgentTime()):
		lane = CountedRenewal
	default:
		lane = UrgentRenewal
	}
	return lane, time.UnixMilli(o.GetRetryUnixMilli()), true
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

// spared returns how many orders the lanes that can wait leave to those that cannot.
func (r *Rules) spared() int { return r.Orders.N / 5 }

// claims counts tokens that are spoken for, but not yet taken.
type claims struct{ orders, reissues int }

// opens returns when the limits that all names share let one more from a lane go.
func (r *Rules) opens(now time.Time, lane Lane, b Buckets, ahead claims) time.Time {
	at := b.Held()
	if lane != Resume && r.Control.GetPaused() {
		return never
	}
	if lane.counted() {
		if lane == CountedRenewal || lane == CountedReissue {
			ahead.orders += r.spared()
		}
		at = timeutil.Later(at, r.Orders.when(now, b[orders], ahead.orders+1))
	}
	if lane.Paced() {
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
