package router

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// A culprit is one version of a record, as what to blame for a panic.
type culprit struct {
	key    model.Key
	logged sync.Once
}

// culprit returns the present version of rec. Most are never asked for.
func (rec *record) culprit() *culprit {
	if rec.blamed == nil {
		rec.blamed = &culprit{key: rec.key}
	}
	return rec.blamed
}

// blame logs a panic, unless c has had one before.
func (r *Router) blame(c *culprit, cause any) {
	c.logged.Do(func() {
		r.log.Error("a record cannot be served; Envoys keep what they have of it",
			"key", c.key.String(), "panic", textutil.Scrub(fmt.Sprint(cause)), "stack", string(debug.Stack()))
	})
}

// contain, when deferred, ends a panic and blames c for it.
func (r *Router) contain(c *culprit) {
	if cause := recover(); cause != nil {
		r.blame(c, cause)
	}
}
