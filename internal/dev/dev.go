// Package dev runs all of Shingle on one machine for trying it out: embedded etcd, a
// shard with a local CA, and an Envoy.
package dev

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/netip"
	"os"
	"time"

	"github.com/shingle-proxy/shingle/internal/dnscheck"
	"github.com/shingle-proxy/shingle/internal/envoyproc"
	"github.com/shingle-proxy/shingle/internal/etcdembed"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/issuing"
	"github.com/shingle-proxy/shingle/internal/node"
	"github.com/shingle-proxy/shingle/internal/origin"
	"github.com/shingle-proxy/shingle/internal/render"
	"github.com/shingle-proxy/shingle/store"
)

// Config is what [Run] needs.
type Config struct {
	// Dir holds everything that is kept, and the env file.
	Dir string
	// Envoy is its binary. See [envoyproc.Find].
	Envoy   string
	Workers int
	// Settings are Envoy's. The public HTTPS port is that of its address.
	render.Settings
	// An address that is zero, here or in Settings, gets its usual port, or if that is taken, any.
	API, XDS netip.AddrPort
	// AllowOrigins has ranges to allow besides loopback.
	AllowOrigins []netip.Prefix
	// DNS, Edge and Reserved are those of a [node.Shard].
	DNS      netip.AddrPort
	Edge     dnscheck.Edge
	Reserved []hostname.Name
	// ACME, if set, takes the place of the local CA.
	ACME *issuing.ACME
	// Sample adds a domain that is served by a built-in origin.
	Sample bool

	Out      io.Writer // gets the greeting, and an access log that is for standard output
	EnvoyLog io.Writer
	Log      *slog.Logger
}

// A deployment is one run.
type deployment struct {
	Config
	dir   dataDir
	store *store.Store
	ca    *issuing.Local
	admin netip.AddrPort // Envoy's
}

// Run serves until ctx ends, and then returns nil, with Envoy stopped.
func Run(ctx context.Context, c Config) error {
	d := &deployment{Config: c}
	if err := d.run(ctx); ctx.Err() == nil || !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (d *deployment) run(ctx context.Context) (err error) {
	if d.Envoy, err = envoyproc.Find(d.Envoy); err != nil {
		return err
	}
	if d.dir, err = openDataDir(d.Dir); err != nil {
		return err
	}
	defer d.dir.close()
	api, xds, err := d.listen()
	if err != nil {
		return err
	}
	defer api.Close()
	defer xds.Close()
	if err := d.checkSettings(); err != nil {
		return err
	}

	keyring, err := d.dir.keyring()
	if err != nil {
		return err
	}
	etcd, err := etcdembed.Start(ctx, etcdembed.Config{Dir: d.dir.path(etcdDir)})
	if err != nil {
		return err
	}
	defer etcd.Close()
	client, err := etcd.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	d.store = store.New(client, store.DefaultPrefix, keyring)
	d.ca = issuing.NewLocal(d.store)
	if err := d.initStore(ctx); err != nil {
		return err
	}

	return node.RunShard(ctx, node.Shard{
		Common:          node.Common{ID: "dev", XDS: xds, Origins: origin.Policy{Allow: append(origin.Loopback(), d.AllowOrigins...)}, DNS: d.DNS, Log: d.Log},
		Edge:            d.Edge,
		Reserved:        d.Reserved,
		Store:           d.store,
		Retention:       store.DefaultRetention,
		Dir:             d.dir.path(shardDir),
		API:             api,
		HandoverTimeout: time.Second, // there is nobody to wait for
		Issuer:          d.ca,
		ACME:            d.ACME,
		Ready:           d.serve,
	})
}

func (d *deployment) initStore(ctx context.Context) error {
	err := d.store.Check(ctx)
	if !errors.Is(err, store.ErrNoStore) {
		return err
	}
	// A shard would go on serving a copy of the old store, and never follow the new.
	if _, err := os.Stat(d.dir.path(shardDir)); err == nil {
		return fmt.Errorf("%s has lost its store; put it back, or remove %s to start afresh", d.dir.path(etcdDir), d.dir.root)
	}
	return d.store.Init(ctx)
}

// serve runs Envoy, and says that all is ready once it is.
func (d *deployment) serve(ctx context.Context) error {
	token, err := d.operatorToken(ctx)
	if err != nil {
		return err
	}
	root, err := d.ca.RootPEM(ctx)
	if err != nil {
		return err
	}
	if err := d.dir.write(caFile, root); err != nil {
		return err
	}
	if d.Sample {
		stop, err := d.addSample(ctx, token)
		if err != nil {
			return fmt.Errorf("add the sample domain: %w", err)
		}
		defer stop()
	}
	return d.superviseEnvoy(ctx, func() error {
		if err := d.dir.write(envFile, d.env(token)); err != nil {
			return err
		}
		return d.greet()
	})
}
