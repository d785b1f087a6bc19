package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os/exec"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const cacheKeyFile = "cache-key"

// A router is `shingle router`, with a disk cache.
type router struct {
	xds, health netip.AddrPort
	exposed     netip.AddrPort // where Envoy reaches xds
	process     *harness.Process
}

func (r *rig) planRouter() error {
	return errors.Join(harness.Reserve(&r.router.xds, &r.router.health), r.expose("router", &r.router.exposed, &r.router.xds))
}

func (r *rig) startRouter(ctx context.Context) error {
	p, err := harness.Start(exec.Command(r.shingle, append([]string{
		"router", "--id", "router",
		"--shards", r.shardAddrs(func(s *shard) netip.AddrPort { return s.exposedLink }),
		"--xds-addr", r.router.xds.String(), "--health-addr", r.router.health.String(),
		"--cache-file", r.path("cache"), "--cache-key-file", r.path(cacheKeyFile), "--allow-origins", loopback,
		"--tls-dir", r.tlsDir("router"),
	}, r.usageFlags()...)...))
	if err != nil {
		return err
	}
	r.router.process = p
	r.started("router", p.PID(), &p.Log, p.Kill)
	return p.Await(ctx, harness.ReadyLine, 1)
}

func (r *rig) restartRouter(ctx context.Context) error {
	r.say("restarting the router")
	if err := r.router.process.Stop(); err != nil {
		return err
	}
	return r.startRouter(ctx)
}

// awaitStale waits until the router says that it is ready, and that its answers may be
// out of date.
func (r *rig) awaitStale(ctx context.Context) error {
	return poll(ctx, "the router to say that it is stale", func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.router.health.String()+"/healthz", nil)
		if err != nil {
			return err
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		var health struct{ Ready, Stale bool }
		if err := json.NewDecoder(resp.Body).Decode(&health); err != nil {
			return err
		}
		if resp.StatusCode != http.StatusOK || !health.Ready || !health.Stale {
			return fmt.Errorf("it says %s: %+v", resp.Status, health)
		}
		return nil
	})
}
