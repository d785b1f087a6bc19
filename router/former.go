package router

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/model"
)

// former has the last answers for records that a host no longer uses, oldest first.
// If it comes back to one, the new subscription may be answered by a replica that lags,
// and with no earlier answer to beat, that would take the name back in time.
type former []formerAnswer

type formerAnswer struct {
	key model.Key
	stamp
}

// with adds the answer of rec, and keeps at most limit.
func (f former) with(rec *record, limit int) former {
	if !rec.known || f.outdates(rec) {
		return f
	}
	f = slices.DeleteFunc(f, func(a formerAnswer) bool { return a.key == rec.key })
	if len(f) == limit {
		f = slices.Delete(f, 0, 1)
	}
	return append(f, formerAnswer{rec.key, rec.stamp})
}

// outdates reports whether rec is known to have changed since its answer, in which
// case another is to come.
func (f former) outdates(rec *record) bool {
	return rec.known && slices.ContainsFunc(f, func(a formerAnswer) bool {
		return a.key == rec.key && rec.position.Before(a.position) && rec.digest != a.digest
	})
}
