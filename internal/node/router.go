package node

import (
	"context"
	"errors"
	"time"

	"github.com/shingle-proxy/shingle/router/cache"
	"github.com/shingle-proxy/shingle/router/replicas"
)

const (
	// cachePatience is how long a lone router that has a disk cache tries the shards alone.
	cachePatience = time.Second
	// shardPatience is the same for one that has none, from when it reaches any shard.
	shardPatience = 10 * time.Second
)

// Router is what [RunRouter] needs.
type Router struct {
	Common
	// Shards has the link addresses of some of the shards, which tell of the rest.
	Shards []string
	// Cache needs no Upstream or Log.
	Cache cache.Config
}

// RunRouter runs a router alone until ctx ends, and then returns nil, or until a part of
// it fails.
func RunRouter(ctx context.Context, c Router) (err error) {
	f, err := c.newFront(ctx, "router", replicas.Config{Seeds: c.Shards})
	if err != nil {
		return err
	}
	defer f.telemetry.Stop()
	c.Cache.Upstream, c.Cache.Log = f.shards, c.Log
	records, err := cache.Open(c.Cache)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()

	group, working, staying, stop := lifetimes(ctx)
	f.start(working, group, records, staying.Done())
	group.Go(func() error { return records.Run(working) })
	f.watch(working, group, "cache", records.Probe)
	if records.Restored() > 0 {
		f.open(staying, time.After(cachePatience))
	} else {
		select {
		case <-f.shards.Linked():
			f.open(staying, time.After(shardPatience))
		case <-staying.Done():
		}
	}

	<-staying.Done()
	f.leave(working)
	stop()
	return group.Wait()
}
