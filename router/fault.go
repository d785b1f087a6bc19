package router

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/ondemand/delta"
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
		r.log.Error("a record cannot be served; its names keep their last good entry",
			"key", c.key.String(), "panic", textutil.Scrub(fmt.Sprint(cause)), "stack", string(debug.Stack()))
	})
}

// contain, when deferred, ends a panic and blames c for it.
func (r *Router) contain(c *culprit) {
	if cause := recover(); cause != nil {
		r.blame(c, cause)
	}
}

// A lastGood is the newest view of a host that could be rendered.
type lastGood struct {
	view     view
	position model.Position
	serial   int
}

// insteadOf returns what stands in for a view that cannot be rendered. Deletion and
// ownership never fall back: a name that has changed hands is not served.
func (g lastGood) insteadOf(v view, p model.Position) delta.Entry {
	if g.view.site != nil && v.serving != nil && !v.serving.sameClaim(g.view.serving) {
		g.view, g.position = notServed, p
	}
	entry, _ := g.view.render(g.position)
	return entry
}
