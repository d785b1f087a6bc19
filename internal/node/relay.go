package node

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/shingle-proxy/shingle/router/cache"
	"github.com/shingle-proxy/shingle/router/holders"
)

const (
	// cachePatience is how long a relay that has a disk cache tries the shards alone.
	cachePatience = time.Second
	// shardPatience is the same for one that has none, from when it reaches any shard.
	shardPatience = 10 * time.Second
)

// Relay is what [RunRelay] needs.
type Relay struct {
	Common
	// Shards has the link addresses of some of the shards, which tell of the rest.
	Shards []string
	// Health is where /healthz is served, or nil.
	Health net.Listener
	// Cache needs no Upstream or Log.
	Cache cache.Config
}

// RunRelay runs a router alone until ctx ends, and then returns nil, or until a part of
// it fails.
func RunRelay(ctx context.Context, c Relay) (err error) {
	f := c.newFront(holders.Config{Seeds: c.Shards})
	c.Cache.Upstream, c.Cache.Log = f.board, c.Log
	records, err := cache.Open(c.Cache)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()

	group, working, staying, stop := lifetimes(ctx)
	f.start(working, group, records)
	group.Go(func() error { return records.Run(working) })
	if c.Health != nil {
		group.Go(func() error { return f.serveHealth(working, c.Health) })
	}
	if records.Restored() > 0 {
		f.open(staying, time.After(cachePatience))
	} else {
		select {
		case <-f.holders.Linked():
			f.open(staying, time.After(shardPatience))
		case <-staying.Done():
		}
	}

	<-staying.Done()
	f.xds.Drain(working)
	stop()
	return group.Wait()
}

// serveHealth answers 200 once Envoys are let in. Being stale does not fail it: a relay is
// needed most when all behind it is down.
func (f *front) serveHealth(ctx context.Context, l net.Listener) error {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		health := struct {
			Ready  bool `json:"ready"`
			Stale  bool `json:"stale"`
			Envoys int  `json:"envoys"`
		}{Stale: f.holders.Stale(), Envoys: len(f.xds.List())}
		w.Header().Set("Content-Type", "application/json")
		select {
		case <-f.ready:
			health.Ready = true
		default:
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_ = json.NewEncoder(w).Encode(health) // it fails only if the caller has gone
	})
	return serveHTTP(ctx, "health", l, mux)
}
