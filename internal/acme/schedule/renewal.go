// Package schedule decides which certificates to order by ACME and when: what is due,
// whose turn it is, at which CA, what its limits allow, and how long to wait after a failure.
//
// It does no I/O, and time is an argument. Package issuing carries its decisions out.
package schedule

import (
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

const day = 24 * time.Hour

// never is later than any time that matters.
var never = time.Unix(1<<40, 0)

// share returns a part of whole that is random for a seed, and always the same.
func share(whole time.Duration, seed uint64) time.Duration {
	const golden = 0x9e3779b97f4a7c15 // spreads seeds that are close
	return whole >> 20 * time.Duration(seed*golden>>44)
}

// RenewTime returns when d's certificate is to be replaced, or false if it never is. For
// a domain with none, that is long ago.
func RenewTime(d *model.Domain) (time.Time, bool) {
	c := d.GetCertificate()
	managed := d.Managed()
	switch {
	case c == nil:
		return time.Time{}, true
	case c.Revoked():
		return time.Unix(c.GetRevokeUnix(), 0), managed
	case c.GetRenewUnix() != 0:
		return time.Unix(c.GetRenewUnix(), 0), managed
	case c.GetSource() == shinglev1.Certificate_LOCAL_CA: // which has no limits to spread the load for
		return c.ReplaceTime(), true
	default:
		start := c.ReplaceTime()
		return start.Add(-share(c.NotAfter().Sub(start)/4, d.GetMeta().GetUid())), managed
	}
}

// A Window is when a CA suggests that a certificate be renewed (RFC 9773). The zero
// Window is no suggestion.
type Window struct{ Start, End time.Time }

// Has reports whether t is in w.
func (w Window) Has(t time.Time) bool { return !t.Before(w.Start) && t.Before(w.End) }

// Follow moves the renewal of d's certificate into w, and reports whether that changed
// anything. It leaves time to order within the window, and to retry before the end.
func (w Window) Follow(now time.Time, d *model.Domain) bool {
	if !w.End.After(w.Start) {
		return false
	}
	c := d.GetCertificate()
	pick := timeutil.Earlier(w.Start.Add(share(w.End.Sub(w.Start)/5*4, d.GetMeta().GetUid())), c.NotAfter().Add(-c.Lifetime()/10))
	// A window that says "now" moves with the clock, and one that is much the same is not
	// worth a write.
	old := time.Unix(c.GetRenewUnix(), 0)
	if c.GetRenewUnix() != 0 && (w.Has(old) || old.Unix() == pick.Unix() || !now.Before(timeutil.Later(old, pick))) {
		return false
	}
	c.RenewUnix = max(pick.Unix(), 1)
	return true
}

// Begin is [Window.Follow] for a certificate that has just been issued. A CA that wants
// every certificate replaced at once must not set off an endless run of orders.
func (w Window) Begin(now time.Time, d *model.Domain) {
	if c := d.GetCertificate(); w.Follow(now, d) {
		c.RenewUnix = max(c.GetRenewUnix(), now.Add(min(c.Lifetime()/3, time.Hour)).Unix())
	}
}

// ineligible says why no CA issues for a hostname by ACME, or returns "".
func ineligible(name string) string {
	switch {
	case strings.Contains(name, "_"):
		return "it has an underscore"
	case name == "localhost" || strings.HasSuffix(name, ".localhost"):
		return "it is a name for the local machine"
	}
	return ""
}
