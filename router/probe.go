package router

import "github.com/shingle-proxy/shingle/internal/util/liveness"

// Probe returns unless the router is stuck. [Router.Run] does all its work under these locks.
func (r *Router) Probe() { liveness.Pass(&r.draining, &r.mu) }
