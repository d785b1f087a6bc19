package issuing_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/issuing"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/letsencrypt/pebble/v2/va.VAImpl.processTasks"))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const life = 90 * 24 * time.Hour

// A rig is a store with tenants "acme" and "other", a shard, and an issuer that
// counts what it is asked for.
type rig struct {
	*storetest.Fixture
	shard *shard.Shard
	ca    *certs.CA

	// These are set while no manager runs.
	now time.Time
	// meddle may act during an issue, and spoil its result.
	meddle func(name string, attempt int, b *certs.Bundle) error

	mu    sync.Mutex
	asked map[string]int
}

// background runs fn until the test ends or stop is called.
func background(t *testing.T, fn func(context.Context)) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { fn(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{Fixture: storetest.New(t), now: time.Now(), asked: make(map[string]int)}
	r.AddTenant(t, "acme")
	r.AddTenant(t, "other")
	var err error
	r.ca, err = certs.NewCA("test", r.now)
	must(t, err)
	r.shard, err = shard.Open(shard.Config{Path: filepath.Join(t.TempDir(), "shard.db"), Store: r.Store, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { r.shard.Close() })
	r.shard.Assign(model.AllPartitions())
	background(t, func(ctx context.Context) { must(t, r.shard.Run(ctx)) })
	return r
}

// manage starts a manager once the shard has all that was written.
func (r *rig) manage(t *testing.T) (stop func()) {
	t.Helper()
	<-r.shard.Ready()
	claim := storetest.Domain("acme", "barrier.test")
	claim.Proof = 0
	r.Put(t, claim)
	must(t, r.shard.Await(t.Context(), r.Delete(t, "acme", "barrier.test")))
	return background(t, func(ctx context.Context) {
		issuing.Run(ctx, issuing.Config{
			Store: r.Store, Copy: r.shard, Duties: model.AllPartitions, Issuer: r, Log: slog.New(slog.DiscardHandler),
			Now: func() time.Time { return r.now },
		})
	})
}

func (*rig) Source() shinglev1.Certificate_Source { return shinglev1.Certificate_LOCAL_CA }

func (r *rig) Issue(_ context.Context, name hostname.Name) (certs.Bundle, error) {
	r.mu.Lock()
	r.asked[name.String()]++
	attempt := r.asked[name.String()]
	r.mu.Unlock()
	b, err := r.ca.Issue(r.now, life, name)
	if err == nil && r.meddle != nil {
		err = r.meddle(name.String(), attempt, &b)
	}
	return b, err
}

func (r *rig) attempts(name string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked[name]
}

// awaitIssued returns once name has a certificate that was issued at r.now.
func (r *rig) awaitIssued(name string) {
	session, key := r.shard.NewSession(), model.Key{Kind: model.KindDomain, ID: name}
	session.Subscribe(key)
	defer session.Unsubscribe(key)
	for range session.Wake() {
		for answer := range session.Drain() {
			if d, _ := answer.Record.(*model.Domain); d.GetCertificate().GetNotAfterUnix() == r.now.Add(life).Unix() {
				return
			}
		}
	}
}
