package shard

import (
	"maps"
	"slices"

	"github.com/shingle-proxy/shingle/internal/util/liveness"
)

// Probe returns unless the shard is stuck in reading its copy, or in applying a change. It
// waits neither for etcd nor for a write to the disk.
func (s *Shard) Probe() {
	liveness.Pass(&s.mu, &s.disk.mu, &s.unreadable.mu)
	_ = s.disk.view(func(tables) error { return nil }) // a copy that fails at once is not stuck
	s.applying.Await()
}

// Probe returns unless the server, or one of its links, is stuck. It waits for no router.
func (s *Server) Probe() {
	s.mu.Lock()
	links := slices.Collect(maps.Keys(s.links))
	s.mu.Unlock()
	liveness.Pass(&s.verdicts.mu)
	for _, l := range links {
		liveness.Pass(&l.mu)
	}
}
