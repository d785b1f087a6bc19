package ondemand

import (
	"context"

	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// In a storm of reconnects Envoys take turns to have the names that they hold fetched. Otherwise
// those of all Envoys would pile up on the way to the shards, and a visitor's name would wait
// behind them. Until its turn an Envoy serves what it holds, and is sent the names that it asks for.
const (
	// admissions is how many have their turn at a time.
	admissions = 8
	// fetchingLimit ends the turn of one whose shards dawdle.
	fetchingLimit = delta.StallLimit
)

// takeTurn admits a stream whose Envoy has reconnected, once that has listed what it holds.
func (c *conn) takeTurn(ctx context.Context) {
	select {
	case <-c.listed:
	case <-ctx.Done():
		return
	}
	select {
	case c.server.admitting <- struct{}{}:
		defer func() { <-c.server.admitting }()
	case <-ctx.Done():
		return
	}
	if c.inquire(ctx, (*delta.Stream).Admit) {
		ctx, cancel := context.WithTimeout(ctx, fetchingLimit)
		defer cancel()
		c.server.Source.Fetched(ctx)
	}
}
