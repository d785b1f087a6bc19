package admin

import (
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// bytesPerCall is how much of a request or reply counts as one more call.
const bytesPerCall = 16 << 10

// An overrun is a rate on writes that a tenant has used up.
type overrun struct {
	limit  string // its field in a Quota
	value  int32
	format string // says so, given value
	until  time.Time
}

func (o overrun) refusal(tenant string, now time.Time) error {
	return tooFast(tenant, o.limit, o.value, o.until.Sub(now), o.format)
}

func writeBytesRate(q *shinglev1.Quota) quota.Rate {
	return quota.Rate{Amount: q.GetWriteBytesPerMinute(), Period: time.Minute}
}

func eventBytesRate(q *shinglev1.Quota) quota.Rate {
	return quota.Rate{Amount: q.GetEventBytesPerDay(), Period: 24 * time.Hour}
}

// longestOverrun returns the rate that is the last to have room for a write. Its time is
// now if they all have.
func longestOverrun(q *shinglev1.Quota, u *model.Usage, now time.Time) overrun {
	_, wait := quota.Pace(u.GetWritePace()).Take(now, q.GetWritesPerMinute())
	longest := overrun{"writes_per_minute", q.GetWritesPerMinute(), "this tenant is over its limit on writes, of %d a minute", now.Add(wait)}
	for _, o := range []overrun{{
		"write_bytes_per_minute", q.GetWriteBytesPerMinute(), "this tenant is over its limit on what it writes, of %d bytes a minute",
		now.Add(writeBytesRate(q).Wait(quota.Pace(u.GetWriteBytesPace()), now)),
	}, {
		"event_bytes_per_day", q.GetEventBytesPerDay(), "this tenant is over its limit on the events of its writes, of %d bytes a day",
		now.Add(eventBytesRate(q).Wait(quota.Pace(u.GetEventBytesPace()), now)),
	}} {
		if o.until.After(longest.until) {
			longest = o
		}
	}
	return longest
}

// paced runs fn, a write by a token of tenant t, and charges t if that changes anything.
// The paces are stored in the same transaction, so all servers share them exactly.
func (c *call) paced(tx *store.Tx, t *model.Tenant, fn func(*store.Tx) error) error {
	usage, err := usagedb.Get(tx, t.Key())
	if err != nil {
		return err
	}
	q, now := c.quotaOf(t), c.Now()
	if o := longestOverrun(q, usage, now); o.until.After(now) {
		ticketOf(c.ctx).holdWrites(o)
		return o.refusal(formatTenant(t.GetId()), now)
	}
	if err := fn(tx); err != nil || !tx.Changed() {
		return err
	}
	weight := tx.Weight()
	writes, _ := quota.Pace(usage.GetWritePace()).Take(now, q.GetWritesPerMinute())
	return usagedb.SetPaces(tx, t, usagedb.Paces{
		Writes:     int64(writes),
		WriteBytes: int64(writeBytesRate(q).Charge(quota.Pace(usage.GetWriteBytesPace()), now, weight.Written)),
		EventBytes: int64(eventBytesRate(q).Charge(quota.Pace(usage.GetEventBytesPace()), now, weight.Events)),
	})
}
