// Package admintest gives tests an admin API on loopback, over a real etcd and
// with no Envoy behind it.
package admintest

import (
	"context"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/catalog"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/testkit/dnstest"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// A Server is a running API. It ends with the test.
type Server struct {
	Addr     string // host and port, for gRPC and REST without TLS
	Store    *storetest.Fixture
	Operator string // the secret of an operator's token
	Changes  *Waiter
	// DNS resolves the hosts of webhooks, so that no test reaches beyond loopback.
	DNS *dnstest.Server

	catalog *catalog.Catalog // which its replicas share
}

// New starts a server that is ready, has no tenants and allows origins on loopback.
// Options may change that.
func New(tb testing.TB, options ...func(*admin.Config)) *Server {
	tb.Helper()
	s := &Server{Store: storetest.New(tb), Changes: new(Waiter)}
	var err error
	s.Operator, err = admin.MintOperatorToken(tb.Context(), s.Store.Store, "test operator")
	if err != nil {
		tb.Fatal(err)
	}
	s.catalog = runCatalog(tb, s.Store.Replica())
	s.start(tb, options)
	return s
}

// Delivering is the option that has a server deliver for every webhook.
func Delivering(c *admin.Config) { c.Duties = model.AllPartitions }

// Over is the option that gives a server another store than its own.
func Over(tb testing.TB, s *store.Store) func(*admin.Config) {
	tb.Helper()
	return func(c *admin.Config) { c.Store, c.Catalog = s, runCatalog(tb, s) }
}

func runCatalog(tb testing.TB, s *store.Store) *catalog.Catalog {
	tb.Helper()
	c := catalog.New(filepath.Join(tb.TempDir(), "catalog.db"), s, slog.New(slog.NewTextHandler(tb.Output(), nil)))
	var running sync.WaitGroup
	running.Go(func() { c.Run(tb.Context()) })
	tb.Cleanup(running.Wait)
	return c
}

// Replica starts a second server on the same etcd, as another process would.
func (s *Server) Replica(tb testing.TB, options ...func(*admin.Config)) *Server {
	tb.Helper()
	replica := *s
	replica.start(tb, options)
	return &replica
}

func (s *Server) start(tb testing.TB, options []func(*admin.Config)) {
	tb.Helper()
	if s.DNS == nil {
		s.DNS = dnstest.New(tb)
	}
	ready := make(chan struct{})
	close(ready)
	config := admin.Config{
		Store:     s.Store.Replica(),
		Catalog:   s.catalog,
		Changes:   s.Changes,
		Cluster:   Cluster{},
		Origins:   origin.Policy{Allow: origin.Loopback()},
		Resolver:  s.DNS.Resolver(),
		Retention: store.DefaultRetention,
		Ready:     ready,
		Log:       slog.New(slog.NewTextHandler(tb.Output(), nil)),
	}
	for _, option := range options {
		option(&config)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	s.Addr = l.Addr().String()

	// The test's own context ends before any cleanup, while clients are still open.
	ctx, stop := context.WithCancel(context.WithoutCancel(tb.Context()))
	done := make(chan error)
	go func() { done <- admin.Serve(ctx, l, config) }()
	tb.Cleanup(func() {
		stop()
		if err := <-done; err != nil {
			tb.Error(err)
		}
	})
}

// A Waiter stands in for the Envoys. Its zero value says at once that every change
// has taken effect. It is safe for concurrent use.
type Waiter struct {
	mu      sync.Mutex
	result  error
	changes []model.Change
}

// Set makes later waits return err at once.
func (w *Waiter) Set(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.result = err
}

// Waited returns the changes that have been waited for, in order.
func (w *Waiter) Waited() []model.Change {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.changes)
}

// Wait implements [admin.Waiter].
func (w *Waiter) Wait(_ context.Context, c model.Change) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changes = append(w.changes, c)
	return w.result
}

// Judge stores a verdict on a site's current version, as a shard does when an Envoy has
// given one, and returns that version. It accepts it if rejection is nil.
func (s *Server) Judge(tb testing.TB, tenant, site string, rejection *model.Rejection) model.Version {
	tb.Helper()
	stored := s.Store.Site(tb, tenant, site)
	v := model.Version{Key: stored.Key(), UID: stored.GetMeta().GetUid(), Number: stored.GetVersion()}
	s.Store.Hear(tb, v, rejection)
	return v
}

// RejectDomain is [Server.Judge] for a name's serving record.
func (s *Server) RejectDomain(tb testing.TB, name string, rejection *model.Rejection) model.Version {
	tb.Helper()
	d := s.Store.Serving(tb, name)
	v := model.Version{Key: d.Key(), UID: d.GetMeta().GetUid(), Number: d.GetMeta().GetGeneration()}
	s.Store.Hear(tb, v, rejection)
	return v
}

// A Clock stands still until it is moved. Its zero value is ready, and it is safe for
// concurrent use.
type Clock struct{ elapsed atomic.Int64 }

// Attach is the option that gives a server's rate limits the clock.
func (c *Clock) Attach(config *admin.Config) {
	config.Now = func() time.Time { return time.Unix(1e9, c.elapsed.Load()) }
}

// Advance moves the clock.
func (c *Clock) Advance(d time.Duration) { c.elapsed.Add(int64(d)) }
