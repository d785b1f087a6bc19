package model

import (
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// Uploaded reports whether c was uploaded, as opposed to issued to Shingle.
func (c *Certificate) Uploaded() bool { return c.GetSource() == shinglev1.Certificate_UPLOADED }

// NotAfter returns when c expires.
func (c *Certificate) NotAfter() time.Time { return time.Unix(c.GetNotAfterUnix(), 0) }

// Lifetime returns the length of c's validity period.
func (c *Certificate) Lifetime() time.Duration {
	return c.NotAfter().Sub(time.Unix(c.GetNotBeforeUnix(), 0))
}

// ReplaceTime returns when c should be replaced: with a third of its lifetime left. An upload may last
// for years, so it is replaced with at most 30 days left.
func (c *Certificate) ReplaceTime() time.Time {
	left := c.Lifetime() / 3
	if c.Uploaded() {
		left = min(left, 30*24*time.Hour)
	}
	return c.NotAfter().Add(-left)
}

// UrgentTime returns when the renewal of c becomes urgent: with a sixth of its lifetime left, and at most 14 days.
func (c *Certificate) UrgentTime() time.Time {
	return c.NotAfter().Add(-min(c.Lifetime()/6, 14*24*time.Hour))
}

// WarnTime returns when somebody should be told that c is about to expire. Nothing renews an upload, so
// its warning comes sooner.
func (c *Certificate) WarnTime() time.Time {
	if c.Uploaded() {
		return c.ReplaceTime()
	}
	return c.UrgentTime()
}
