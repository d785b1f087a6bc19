// Package node puts together the parts of a shard process: the copy, the router, the
// xDS server, the admin API and the issuer.
package node

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/issuing"
	"github.com/shingle-proxy/shingle/internal/origin"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/router"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/store"
)

// Config is what [Run] needs.
type Config struct {
	Store *store.Store
	// Dir is where the shard keeps its copy. It is created if it is missing.
	Dir string
	// API and XDS are served without TLS.
	API, XDS net.Listener
	Origins  origin.Policy
	// Issuer may be nil, and then domains have only uploaded certificates.
	Issuer issuing.Issuer
	Log    *slog.Logger
	// Ready, if set, is called once the node can serve. The node ends if it fails.
	Ready func(context.Context) error
}

// Run serves until ctx ends, and then returns nil, or until a part of the node fails.
func Run(ctx context.Context, c Config) (err error) {
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return err
	}
	s, err := shard.Open(shard.Config{Path: filepath.Join(c.Dir, "shard.db"), Store: c.Store, Log: c.Log})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()

	r := router.New(s.NewSession(), &origin.Resolver{Policy: c.Origins, Lookup: net.DefaultResolver.LookupNetIP, Log: c.Log})
	xds := ondemand.NewServer(r, s.Ready(), c.Log)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Run(ctx) })
	group.Go(func() error { r.Run(ctx); return nil })
	group.Go(func() error { return xds.Serve(ctx, c.XDS) })
	group.Go(func() error {
		return admin.Serve(ctx, c.API, admin.Config{Store: c.Store, Changes: xds, Origins: c.Origins, Ready: s.Ready(), Log: c.Log})
	})
	if c.Issuer != nil {
		group.Go(func() error {
			issuing.Run(ctx, issuing.Config{Store: c.Store, Copy: s, Issuer: c.Issuer, Log: c.Log})
			return nil
		})
	}
	group.Go(func() error {
		select {
		case <-s.Ready():
		case <-ctx.Done():
			return nil
		}
		c.Log.Info("ready", "api", c.API.Addr().String(), "xds", c.XDS.Addr().String())
		if c.Ready == nil {
			return nil
		}
		return c.Ready(ctx)
	})
	return group.Wait()
}
