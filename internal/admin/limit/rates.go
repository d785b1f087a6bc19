package limit

import (
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
)

// bytesPerCall is how much of a request or reply counts as one more call.
const bytesPerCall = 16 << 10

// An Overrun is a rate on writes that a tenant has used up.
type Overrun struct {
	limit  string // its field in a Quota
	value  int32
	format string // says so, given value
	Until  time.Time
}

// Refusal returns the error that tells a tenant of o.
func (o Overrun) Refusal(tenant string, now time.Time) error {
	return apierr.TooFast(tenant, o.limit, o.value, o.Until.Sub(now), o.format)
}

// WriteBytesRate returns the limit on what a tenant adds to etcd.
func WriteBytesRate(q *shinglev1.Quota) quota.Rate {
	return quota.Rate{Amount: q.GetWriteBytesPerMinute(), Period: time.Minute}
}

// EventBytesRate returns the limit on what a tenant adds to the log of events.
func EventBytesRate(q *shinglev1.Quota) quota.Rate {
	return quota.Rate{Amount: q.GetEventBytesPerDay(), Period: 24 * time.Hour}
}

// LongestOverrun returns the rate that is the last to have room for a write. Its time is
// now if they all have.
func LongestOverrun(q *shinglev1.Quota, u *model.Usage, now time.Time) Overrun {
	_, wait := quota.Pace(u.GetWritePace()).Take(now, q.GetWritesPerMinute())
	longest := Overrun{"writes_per_minute", q.GetWritesPerMinute(), "this tenant is over its limit on writes, of %d a minute", now.Add(wait)}
	for _, o := range []Overrun{{
		"write_bytes_per_minute", q.GetWriteBytesPerMinute(), "this tenant is over its limit on what it writes, of %d bytes a minute",
		now.Add(WriteBytesRate(q).Wait(quota.Pace(u.GetWriteBytesPace()), now)),
	}, {
		"event_bytes_per_day", q.GetEventBytesPerDay(), "this tenant is over its limit on the events of its writes, of %d bytes a day",
		now.Add(EventBytesRate(q).Wait(quota.Pace(u.GetEventBytesPace()), now)),
	}} {
		if o.Until.After(longest.Until) {
			longest = o
		}
	}
	return longest
}
