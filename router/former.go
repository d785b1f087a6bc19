package router

import (
	"slices"

	"github.com/shingle-proxy/shingle/internal/model"
)

// maxFormer is how many records a host remembers after it has stopped using them.
const maxFormer = 5

// former has the last answers for records that a host no longer uses, oldest first.
// If it comes back to one, the new subscription may be answered by a holder that lags,
// and with no earlier answer to beat, that would take the name back in time.
type former []formerAnswer

type formerAnswer struct {
	key model.Key
	stamp
}

func (f former) with(rec *record) former {
	// A chain never changes.
	if rec.key.Kind == model.KindChain || !rec.known || f.outdates(rec) {
		return f
	}
	f = slices.DeleteFunc(f, func(a formerAnswer) bool { return a.key == rec.key })
	if len(f) == maxFormer {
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
