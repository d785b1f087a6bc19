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

	"google.golang.org/grpc/credentials"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
	"github.com/shingle-proxy/shingle/loadtest/chaos/network"
)

const (
	setUpLimit = 2 * time.Minute
	loopback   = "127.0.0.0/8"
)

// A shape is what differs from one kind of deployment to another.
type shape struct {
	etcdMembers, maxShards, zones int
	workers                       int  // of each Envoy
	counts                        bool // traffic, in PostgreSQL
	shardFlags                    []string
}

// A rig is the deployment: etcd, shards, an Envoy on the shards, and an Envoy behind a router,
// with mutual TLS.
type rig struct {
	options
	shape
	// label, if set, tells this rig's progress from that of others.
	label string
	// network is nil if the parts dial each other directly.
	network  *network.Network
	dir      string
	progress io.Writer
	children children

	origins         [2]*httptest.Server
	etcd            []member
	token           string
	apiCredentials  credentials.TransportCredentials
	shards          []shard
	router          router
	direct, relayed edge

	postgres *harness.Postgres // nil unless it counts

	ledger ledger
	bill   bill
	// stocked is how many cold names have been stored.
	stocked int
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) edges() []*edge { return []*edge{&r.direct, &r.relayed} }

// say reports progress, with the time in a form that can be found in the logs.
func (r *rig) say(format string, args ...any) {
	fmt.Fprintln(r.progress, strings.TrimSpace(judge.Clock(time.Now())+" "+r.label), fmt.Sprintf(format, args...))
}

// expose sets the address at which other parts reach one of a part's own.
func (r *rig) expose(part string, exposed, own *netip.AddrPort) (err error) {
	*exposed = *own
	if r.network != nil {
		*exposed, err = r.network.Expose(part, *own)
	}
	return err
}

// started takes note of a part's new process.
func (r *rig) started(part string, pid int, log *harness.Log, kill func()) {
	r.children.add(part, log, kill)
	if r.network != nil {
		r.network.Join(part, pid)
	}
}

func (r *rig) tlsDir(role string) string { return filepath.Join(r.path("pki"), role) }

func (r *rig) rootsFile() string { return filepath.Join(r.tlsDir("ca"), pki.RootsFile) }

func (r *rig) issueCertificates(context.Context) error {
	_, err := pki.Issue(r.path("pki"), pki.Request{Now: time.Now(), Lifetime: 365 * 24 * time.Hour})
	if err == nil {
		r.apiCredentials, err = credentials.NewClientTLSFromFile(r.rootsFile(), "")
	}
	return err
}

func (r *rig) setUp(ctx context.Context, shards int) (err error) {
	ctx, cancel := context.WithTimeout(ctx, setUpLimit)
	defer cancel()
	r.dir, err = os.MkdirTemp("", "shingle-chaos")
	if err != nil {
		return err
	}
	for i := range r.origins {
		r.origins[i] = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { fmt.Fprint(w, req.Host) }))
	}
	if r.counts {
		if r.postgres, err = harness.StartPostgres(ctx); err != nil {
			return err
		}
	}
	if err := errors.Join(r.planEtcd(), r.planShards(), r.planRouter()); err != nil {
		return err
	}
	r.direct.id, r.direct.xds = "direct", r.shardAddrs(func(s *shard) netip.AddrPort { return s.exposedXDS })
	r.relayed.id, r.relayed.xds = "relayed", r.router.exposed.String()

	return inTurn(ctx,
		r.issueCertificates,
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
	etcd := r.etcdAddrs(func(m member) netip.AddrPort { return m.client })
	cmd := exec.CommandContext(ctx, r.shingle, "store", subcommand, "--etcd", etcd, "--key-file", r.path(keyFile))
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
	if r.network != nil {
		r.network.Close()
	}
	if r.postgres != nil {
		defer r.postgres.Close()
	}
	return errors.Join(r.children.saveLogs(r.logs), os.RemoveAll(r.dir))
}
