package ondemand

import (
	"context"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// An inquiry asks a connection's loop whether its Envoy holds a name.
type inquiry struct {
	name hostname.Name
	held chan bool // has room for the answer
}

// Holding returns the connected Envoys that hold a name, of those that tell before ctx ends.
func (s *Server) Holding(ctx context.Context, name hostname.Name) model.Holding {
	return model.AskAll(s.connected(), func(c *conn) model.Holding { return c.holding(ctx, name) })
}

func (c *conn) holding(ctx context.Context, name hostname.Name) model.Holding {
	if c.awaitIntroduction(ctx) != nil {
		return model.Holding{Incomplete: true}
	}
	q := inquiry{name, make(chan bool, 1)}
	select {
	case c.inquiries <- q:
		if <-q.held {
			return model.Holding{Envoys: []string{c.id}}
		}
		return model.Holding{}
	case <-c.gone:
	case <-ctx.Done():
	}
	return model.Holding{Incomplete: true}
}
