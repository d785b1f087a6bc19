package node

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"net/http"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/challenge/respond"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/catalog"
	"github.com/shingle-proxy/shingle/internal/admin/setuppage"
	"github.com/shingle-proxy/shingle/internal/admin/sso"
	"github.com/shingle-proxy/shingle/internal/certs/pki"
	"github.com/shingle-proxy/shingle/internal/console"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/node/herald"
	"github.com/shingle-proxy/shingle/internal/node/inventory"
	"github.com/shingle-proxy/shingle/internal/node/janitor"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
	"github.com/shingle-proxy/shingle/internal/traffic/review"
	"github.com/shingle-proxy/shingle/router/replicas"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/shard/fleet"
	"github.com/shingle-proxy/shingle/store"
)

// peerPatience is how long a shard that has its own partitions waits to reach the rest.
const peerPatience = 10 * time.Second

// Shard is what [RunShard] needs.
type Shard struct {
	Common
	shard.MemberConfig
	Store *store.Store
	// Dir is where the shard keeps its copy. It is created if it is missing.
	Dir string
	API net.Listener
	// Link is where routers connect. It is nil for a shard that stands alone.
	Link net.Listener
	// Setup is for the pages that walk customers through DNS.
	Setup setuppage.Settings
	// Quota has the deployment's limits for a tenant, where they are not the usual ones.
	Quota *shinglev1.Quota
	// Countries says that every Envoy has a database of those, so that policies may name them.
	Countries bool
	// Edge is what domains point at. If it is zero, DNS is not checked.
	Edge dnscheck.Edge
	// Reserved has names that only vouching gives to a tenant.
	Reserved []hostname.Name
	// Retention bounds the deleted domains and the events that are kept.
	Retention store.Retention
	// UsageRetention does the same for traffic figures.
	UsageRetention ledger.Retention
	// HandoverTimeout bounds the wait for other shards when this one is to stop.
	HandoverTimeout time.Duration
	// ForgetAfter is how long a missing router or Envoy holds up waits. Zero is the default.
	ForgetAfter time.Duration
	// Supervised has the Envoys that this process runs, if they can overlap.
	Supervised fleet.Supervised
	// Issuer may be nil, and then domains have only uploaded certificates.
	Issuer issuing.Issuer
	// ACME, if set, takes the place of Issuer. It needs an Edge.
	ACME *issuing.ACME
	// ChallengeZone is zero if there is no DNS-01. ChallengeDNS is nil unless this shard serves it.
	ChallengeZone hostname.Name
	ChallengeDNS  *respond.DNS
	// SSO is nil unless staff can sign in by OpenID Connect.
	SSO *sso.Config
	// Ready, if set, is called once the shard can serve. The shard ends if it fails.
	Ready func(context.Context) error
}

func (c Shard) console(dial admin.Dialer) http.Handler {
	config := console.Config{Dial: dial, Keys: c.Store.Keyring(), Log: c.Log}
	if c.SSO != nil {
		config.SSO = sso.New(*c.SSO, c.Store, c.Log)
	}
	return console.New(config)
}

// RunShard serves until ctx ends, and then leaves the cluster in good order and returns
// nil, or until a part of the process fails.
func RunShard(ctx context.Context, c Shard) (err error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	s, err := shard.Open(shard.Config{ID: c.ID, Path: filepath.Join(c.Dir, "shard.db"), Store: c.Store, Log: c.Log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	registry := fleet.New(c.Store, cmp.Or(c.ForgetAfter, fleet.DefaultForgetAfter), c.Log)
	registry.Supervise(c.Supervised)
	server := shard.NewServer(s, registry)
	defer server.Close()
	f, err := c.newFront(ctx, "shard", replicas.Config{Local: server.Connect})
	if err != nil {
		return err
	}
	defer f.telemetry.Stop()
	verifier, err := c.verifier(server, f.resolver)
	if err != nil {
		return err
	}
	f.shard, server.Tracer, c.Reaches = s, f.telemetry.Tracer, f.shards.Reaches
	cluster := cluster{f.shards, server, registry}
	member := shard.NewMember(s, c.MemberConfig)

	var scheduler *issuing.Scheduler
	if c.ACME != nil {
		scheduler = c.scheduler(s, server, verifier, f.telemetry.Meter)
	}

	f.inventory = inventory.New(s, f.telemetry.Meter)

	group, working, staying, stop := lifetimes(ctx)
	f.start(working, group, f.shards, staying.Done())
	if c.Telemetry.Measures() {
		f.measureShard()
		measureMissing(f.telemetry.Meter, registry)
		group.Go(func() error { measureEtcd(staying, f.telemetry.Meter, c.Store); return nil })
	}
	if c.ChallengeDNS != nil {
		group.Go(func() error { c.ChallengeDNS.Serve(working, f.board); return nil })
	}
	group.Go(func() error { return s.Run(working) })
	group.Go(func() error { server.Run(working); return nil })
	group.Go(func() error { s.Corroborate(working, server.Health); return nil })
	f.watch(working, group, "shard", s.Probe)
	f.watch(working, group, "link server", server.Probe)
	group.Go(func() error { registry.Run(working); return nil })
	group.Go(func() error { f.inventory.Run(staying); return nil })
	group.Go(func() error { return member.Run(working) })
	if c.Link != nil {
		group.Go(func() error {
			return server.Serve(working, c.Link, c.Security.ServerCredentials(pki.Shard, pki.Router))
		})
	}
	names := catalog.New(filepath.Join(c.Dir, "catalog.db"), c.Store, c.Log)
	group.Go(func() error {
		select {
		case <-s.Ready(): // visitors come first, and both loads read much of the store
			names.Run(working)
		case <-working.Done():
		}
		return nil
	})
	api := admin.Config{
		Store: c.Store, Changes: server, Cluster: cluster, Origins: c.Origins, Countries: c.Countries, Ready: f.ready, Leaving: staying.Done(), Log: c.Log,
		Catalog: names, Resolver: f.resolver, Duties: s.Duties, Setup: c.Setup, Console: c.console,
		Verifier: verifier, Reserved: c.reserved(), ACME: c.ACME, Ledger: c.Ledger, UsageRetention: c.UsageRetention,
		Quota: c.Quota, Space: c.Store.Space, Retention: c.Retention, Meter: f.telemetry.Meter, Tracer: f.telemetry.Tracer,
	}
	group.Go(func() error { return admin.Serve(working, c.Security.APIListener(c.API), api) })
	if c.Setup.Listener != nil {
		group.Go(func() error { return admin.ServeSetup(working, api) })
	}
	if verifier != nil {
		group.Go(func() error { verifier.Run(staying, s); return nil })
	}
	if scheduler != nil {
		group.Go(func() error { scheduler.Run(staying); return nil })
	} else if c.Issuer != nil {
		group.Go(func() error {
			issuing.Run(staying, issuing.Config{Store: c.Store, Copy: s, Duties: s.Duties, Issuer: c.Issuer, Log: c.Log})
			return nil
		})
	}
	group.Go(func() error {
		janitor.Janitor{Store: c.Store, Retention: c.Retention, Duties: s.Duties, Meter: f.telemetry.Meter, Log: c.Log}.Run(staying)
		return nil
	})
	group.Go(func() error { herald.Run(staying, c.Store, s, c.Log); return nil })
	if c.Ledger != nil {
		reviewer := &review.Reviewer{Ledger: c.Ledger, Retention: c.UsageRetention, Store: c.Store, Copy: s, Log: c.Log}
		group.Go(func() error { reviewer.Run(staying); return nil })
	}
	group.Go(func() error { spread(staying, c.ID, cluster.Describe, f.xds.Shed); return nil })
	group.Go(func() error {
		select {
		case <-s.Ready():
		case <-staying.Done():
		}
		if staying.Err() == nil && f.open(staying, time.After(peerPatience)) && c.Ready != nil {
			return c.Ready(staying)
		}
		return nil
	})

	<-staying.Done()
	if working.Err() == nil {
		handover, cancel := context.WithTimeout(working, c.HandoverTimeout)
		defer cancel()
		if err := member.Leave(handover); err != nil {
			c.Log.Warn("stopping without having handed over partitions", "reason", err)
		}
		f.leave(working)
		storing, cancel := context.WithTimeout(working, goodbyeTimeout)
		defer cancel()
		_ = registry.Sync(storing) // any other shard that is running stores the goodbye too
	}
	stop()
	return group.Wait()
}
