package ondemand

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

// tickets are the keys of session tickets, as the server has last been told them.
type tickets struct {
	secret   *render.Resource // nil until it has been
	rotated  time.Time
	replaced chan struct{} // closed once there are others
}

// SetTickets gives every Envoy the keys of session tickets, unless the server has later ones.
func (s *Server) SetTickets(keys [][]byte, rotated time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := s.tickets.Load(); !rotated.Before(last.rotated) {
		s.tickets.Store(&tickets{render.Tickets(keys), rotated, make(chan struct{})})
		close(last.replaced)
	}
}
