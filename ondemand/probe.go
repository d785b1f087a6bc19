package ondemand

import (
	"maps"
	"slices"
)

// Probe returns unless the server, or the loop of some stream, is stuck. It waits for no Envoy.
func (s *Server) Probe() {
	s.mu.Lock()
	conns := slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	for _, c := range conns {
		c.work.Await()
	}
}
