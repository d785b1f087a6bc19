package cache_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/router"
	"github.com/shingle-proxy/shingle/router/cache"
)

// shards is an upstream, whose replicas all come and go together.
type shards struct {
	t    *testing.T
	wake chan struct{}

	mu         sync.Mutex
	records    map[model.Key]model.Record
	revision   int64
	down, slow bool               // slow ones are reachable, and have yet to answer
	subscribed map[model.Key]bool // true while an answer is due
	subscribes int
}

// change runs fn, and waits for all that follows from it at once.
func (s *shards) change(fn func()) {
	s.mu.Lock()
	fn()
	s.mu.Unlock()
	wake.Signal(s.wake)
	synctest.Wait()
}

func (s *shards) set(key model.Key, record model.Record) {
	s.change(func() {
		s.records[key] = record
		s.revision++
		if _, ok := s.subscribed[key]; ok {
			s.subscribed[key] = true
		}
	})
}

// serve writes a domain whose certificate is told apart by its label.
func (s *shards) serve(name, label string) {
	d := &model.Domain{
		Hostname: name, Tenant: "acme", TenantUid: 1,
		Site:        &model.SiteRef{Tenant: "acme", Id: "web", Uid: 1},
		Certificate: &model.Certificate{Leaf: []byte(label)},
	}
	s.set(d.Key(), d)
}

func (s *shards) Subscribe(key model.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.subscribed[key]; ok {
		s.t.Errorf("subscribed to %s twice", key)
	}
	s.subscribed[key] = true
	s.subscribes++
	wake.Signal(s.wake)
}

func (s *shards) Unsubscribe(key model.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, ok := s.subscribed[key]; !ok {
		s.t.Errorf("unsubscribed from %s without a subscription", key)
	}
	delete(s.subscribed, key)
}

func (s *shards) Drain() (answers []model.Answer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, due := range s.subscribed {
		if due && !s.down && !s.slow {
			s.subscribed[key] = false
			answer := model.Answer{Key: key, Position: model.Position{Epoch: 1, Revision: s.revision}, Record: s.records[key]}
			if _, ok := answer.Record.(*model.Domain); ok {
				answer.PrivateKey = privateKey
			}
			answers = append(answers, answer)
		}
	}
	return answers
}

func (s *shards) Reachable(model.Partition) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.down
}

func (s *shards) Wake() <-chan struct{}                                                 { return s.wake }
func (*shards) Await(context.Context, model.Position) error                             { return nil }
func (*shards) Allows(netip.Addr, []netip.Prefix) bool                                  { return true }
func (*shards) Follow(context.Context, string, []netip.Prefix, func(origin.Resolution)) {}

var privateKey = certs.Key("the private key")

// A relay is a real router on a cache, in a synctest bubble.
type relay struct {
	*shards
	config cache.Config
	log    bytes.Buffer
	cache  *cache.Cache
	router *router.Router
	stop   func()
}

// newRelay returns one that has not started, on shards that have a tenant and its site.
func newRelay(t *testing.T, idle int) *relay {
	t.Helper()
	r := &relay{shards: &shards{t: t, wake: make(chan struct{}, 1), records: map[model.Key]model.Record{}}}
	r.config = cache.Config{Upstream: r.shards, Idle: idle, Log: slog.New(slog.NewTextHandler(&r.log, nil))}
	config := &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"app": {Url: "http://192.0.2.1"}}}
	r.set(model.TenantKey("acme"), &model.Tenant{Meta: &model.Meta{Uid: 1}, Id: "acme"})
	r.set(model.SiteKey("acme", "web"), &model.Site{Meta: &model.Meta{Uid: 1}, Tenant: "acme", Id: "web", Config: config})
	return r
}

func (r *relay) withDisk() *relay {
	dir := r.t.TempDir()
	r.config.Path, r.config.KeyFile = filepath.Join(dir, "cache.db"), filepath.Join(dir, "cache.key")
	return r
}

func (r *relay) start() {
	r.t.Helper()
	r.subscribed = map[model.Key]bool{}
	c, err := cache.Open(r.config)
	if err != nil {
		r.t.Fatal(err)
	}
	rt := router.New(c, r.shards, r.config.Log)
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	running.Go(func() { rt.Run(ctx) })
	running.Go(func() {
		if err := c.Run(ctx); err != nil {
			r.t.Errorf("Run: %v", err)
		}
	})
	r.cache, r.router = c, rt
	r.stop = func() {
		cancel()
		running.Wait()
		if err := c.Close(); err != nil {
			r.t.Errorf("Close: %v", err)
		}
	}
	r.t.Cleanup(r.stop)
}

func (r *relay) wantRestored(want int) {
	r.t.Helper()
	if got := r.cache.Restored(); got != want {
		r.t.Errorf("restored %d records, want %d", got, want)
	}
}

// wantDomains checks the names that the upstream has subscriptions to.
func (r *relay) wantDomains(want ...string) {
	r.t.Helper()
	var got []string
	r.change(func() {
		for key := range r.subscribed {
			if key.Kind == model.KindDomain {
				got = append(got, key.ID)
			}
		}
	})
	slices.Sort(got)
	if !slices.Equal(got, want) {
		r.t.Errorf("subscribed to %v, want %v", got, want)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// What a name can have in place of a certificate's label.
const cannotTell, notServed = "cannot-tell", "not-served"

// An envoy watches some names.
type envoy struct {
	t       *testing.T
	watcher ondemand.Watcher
	names   []hostname.Name
}

func (r *relay) connect(names ...string) envoy {
	e := envoy{t: r.t, watcher: r.router.NewWatcher()}
	for _, name := range names {
		e.names = append(e.names, hostname.MustParse(name))
		e.watcher.Watch(hostname.MustParse(name))
	}
	synctest.Wait()
	return e
}

// want checks the certificate of each name, by labels with spaces between them.
func (e envoy) want(labels string) envoy {
	e.t.Helper()
	synctest.Wait()
	for i, label := range strings.Fields(labels) {
		entry, got := e.watcher.Lookup(e.names[i]), "another certificate"
		switch {
		case !entry.Known:
			got = cannotTell
		case entry.Secret == nil:
			got = notServed
		case entry.Secret.Hash == render.Secret(certs.Bundle{Leaf: []byte(label), Key: privateKey}).Hash:
			got = label
		}
		if got != label {
			e.t.Errorf("%s: got %s, want %s", e.names[i], got, label)
		}
	}
	return e
}

func (e envoy) leave() {
	for _, name := range e.names {
		e.watcher.Unwatch(name)
	}
}
