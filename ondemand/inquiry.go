package ondemand

import (
	"context"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// An inquiry is a question for a stream, which its connection's loop puts to it.
type inquiry struct {
	ask      func(*delta.Stream)
	answered chan struct{}
}

// inquire reports whether ask has been called, which it is not if the stream or ctx ends first.
func (c *conn) inquire(ctx context.Context, ask func(*delta.Stream)) bool {
	q := inquiry{ask, make(chan struct{})}
	select {
	case c.inquiries <- q:
		<-q.answered
		return true
	case <-c.gone:
	case <-ctx.Done():
	}
	return false
}

// Holding returns the connected Envoys that hold a name, of those that tell before ctx ends.
func (s *Server) Holding(ctx context.Context, name hostname.Name) model.Holding {
	return model.AskAll(s.connected(), func(c *conn) (holding model.Holding) {
		holding.Incomplete = c.awaitIntroduction(ctx) != nil || !c.inquire(ctx, func(stream *delta.Stream) {
			if stream.Holds(name) {
				holding.Envoys = []string{c.id}
			}
		})
		return holding
	})
}

// Hottest returns up to n of the names that the connected Envoys use most.
func (s *Server) Hottest(ctx context.Context, n int) model.Heat {
	n = min(n, render.MaxPreload)
	return model.SampleHeat(s.connected(), n, func(c *conn) int { return int(c.names.Load()) }, func(c *conn) (heat model.Heat) {
		c.inquire(ctx, func(stream *delta.Stream) { heat = stream.Hottest(n) })
		return heat
	})
}
