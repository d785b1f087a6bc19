package ondemand

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// In a storm of reconnects Envoys take turns, and serve what they hold meanwhile. A turn lasts
// until the names that an Envoy has listed are fetched. Otherwise those of all Envoys would
// pile up on the way to the shards, and a visitor's name would wait behind them.
const (
	// admissions is how many have their turn at a time.
	admissions = 8
	// listingLimit and fetchingLimit end the turn of one that dawdles, or whose shards do.
	listingLimit  = time.Second
	fetchingLimit = delta.StallLimit
)

// awaitTurn returns once c may be served, or has ended.
func (s *Server) awaitTurn(c *conn) error {
	select {
	case s.admitting <- struct{}{}:
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
	s.tasks.Go(func() {
		defer func() { <-s.admitting }()
		select {
		case <-c.introduced:
			ctx, cancel := context.WithTimeout(c.ctx, fetchingLimit)
			defer cancel()
			s.Source.Fetched(ctx)
		case <-c.gone:
		case <-time.After(listingLimit):
		}
	})
	return nil
}
