package router

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/ondemand"
)

// A culprit is one version of a record, as what to blame for a panic.
type culprit struct {
	key    model.Key
	logged sync.Once
}

// blame logs a panic, unless c has had one before.
func (r *Router) blame(c *culprit, cause any) {
	c.logged.Do(func() {
		r.log.Error("a record cannot be served; its names keep their last good entry",
			"key", c.key.String(), "panic", certs.Scrub(fmt.Sprint(cause)), "stack", string(debug.Stack()))
	})
}

// contain, when deferred, ends a panic and blames c for it.
func (r *Router) contain(c *culprit) {
	if cause := recover(); cause != nil {
		r.blame(c, cause)
	}
}

// An owner is the domain that serves a name, as opposed to any version of it.
type owner struct {
	hostname       string
	uid, tenantUID uint64
}

func ownerOf(d *model.Domain) owner {
	return owner{d.GetHostname(), d.GetMeta().GetUid(), d.GetTenantUid()}
}

// A lastGood is the newest view of a host that could be rendered.
type lastGood struct {
	view     view
	position model.Position
	serial   int
}

// insteadOf returns what stands in for a view that cannot be rendered. Deletion and
// ownership never fall back: a name that has changed hands is not served.
func (g lastGood) insteadOf(v view, p model.Position) ondemand.Entry {
	if g.view.site != nil && v.owner != (owner{}) && v.owner != g.view.owner {
		g.view, g.position = notServed, p
	}
	entry, _ := g.view.render(g.position)
	return entry
}
