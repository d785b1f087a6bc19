package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/harness"
	"github.com/shingle-proxy/shingle/internal/keyfile"
)

const (
	setUpLimit = 2 * time.Minute
	loopback   = "127.0.0.0/8"
)

// A rig is the deployment: three etcd members, up to six shards in two zones, an Envoy on
// the shards, and an Envoy behind a router.
type rig struct {
	options
	dir      string
	progress io.Writer
	children children

	origins         [2]*httptest.Server
	etcd            [3]member
	token           string
	shards          [6]shard
	router          router
	direct, relayed edge

	ledger ledger
	// stocked is how many cold names have been stored.
	stocked int
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) edges() []*edge { return []*edge{&r.direct, &r.relayed} }

// say reports progress, with the time in a form that can be found in the logs.
func (r *rig) say(format string, args ...any) {
	fmt.Fprintln(r.progress, clock(time.Now()), fmt.Sprintf(format, args...))
}

func clock(t time.Time) string { return t.Format("15:04:05.000") }

func (r *rig) setUp(ctx context.Context, shards int) (err error) {
	ctx, cancel := context.WithTimeout(ctx, setUpLimit)
	defer cancel()
	if r.dir, err = os.MkdirTemp("", "shingle-chaos"); err != nil {
		return err
	}
	for i := range r.origins {
		r.origins[i] = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Host) }))
	}
	if err := errors.Join(r.planEtcd(), r.planShards(), harness.Reserve(&r.router.xds, &r.router.health)); err != nil {
		return err
	}
	r.direct.id, r.direct.xds = "direct", r.shardAddrs(func(s *shard) netip.AddrPort { return s.XDS })
	r.relayed.id, r.relayed.xds = "relayed", r.router.xds.String()

	return inTurn(ctx,
		r.startEtcd(realData),
		r.initStore,
		func(ctx context.Context) error { return r.growTo(ctx, shards) },
		func(context.Context) error { return keyfile.Create(r.path(cacheKeyFile)) },
		r.startRouter,
		func(ctx context.Context) error { return r.startEnvoy(ctx, &r.direct) },
		func(ctx context.Context) error { return r.startEnvoy(ctx, &r.relayed) },
		r.settle, r.storeSites, r.warmUp,
	)
}

// store runs a subcommand of `shingle store`, and returns what it prints.
func (r *rig) store(ctx context.Context, subcommand string) (string, error) {
	r.say("running shingle store %s", subcommand)
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, r.shingle, "store", subcommand, "--etcd", r.etcdAddrs(), "--key-file", r.path(keyFile))
	cmd.Stderr = &complaints
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("shingle store %s: %w: %s", subcommand, err, &complaints)
	}
	return strings.TrimSpace(string(out)), nil
}

func (r *rig) initStore(ctx context.Context) (err error) {
	r.token, err = r.store(ctx, "init")
	return err
}

func (r *rig) adoptStore(ctx context.Context) error {
	_, err := r.store(ctx, "adopt")
	return err
}

// close ends every process, however far setUp or a fault got.
func (r *rig) close() error {
	r.children.killAll()
	for i := range r.shards {
		r.shards[i].hangUp()
	}
	for _, origin := range r.origins {
		if origin != nil {
			origin.Close()
		}
	}
	return errors.Join(r.children.saveLogs(r.logs), os.RemoveAll(r.dir))
}
