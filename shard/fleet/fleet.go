// Package fleet keeps the record of the routers and Envoys that may be serving visitors.
//
// A router or Envoy that is cut off goes on serving what it has, and looks just like one that
// has died. So each is put on record in etcd when a shard first sees it, and stays there until
// it says goodbye, restarts, is dismissed by the operator, or has been missing for a set time.
// A wait has to hear from all that are on record.
package fleet

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/membership"
)

const (
	// DefaultForgetAfter is how long a missing process holds up waits, unless that is set.
	DefaultForgetAfter = 10 * time.Minute
	// syncInterval is how often the record is read, to learn what other shards have changed.
	syncInterval = time.Second
	// syncPause gathers the changes of a fleet that connects all at once.
	syncPause = 50 * time.Millisecond
	// maxIDBytes bounds an id and an instance, which their processes choose.
	maxIDBytes = 256
)

// A Registry is one shard's view of the fleet, and keeps etcd's record in line with it. It is
// safe for concurrent use.
type Registry struct {
	store *store.Store
	log   *slog.Logger
	wake  chan struct{}

	mu    sync.Mutex
	table *table
}

// New returns a registry, which stores nothing until [Registry.Run] is called.
func New(s *store.Store, forgetAfter time.Duration, log *slog.Logger) *Registry {
	return &Registry{store: s, log: log, wake: make(chan struct{}, 1), table: newTable(forgetAfter, time.Now())}
}

// Supervise tells the registry of Envoys whose ends it need not guess.
func (r *Registry) Supervise(envoys Supervised) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table.supervised = envoys
}

func process(kind model.ProcessKind, p interface {
	GetId() string
	GetInstance() string
}) model.Process {
	instance := strings.ReplaceAll(textutil.Cut(p.GetInstance(), maxIDBytes), "/", "")
	return model.Process{Kind: kind, ID: textutil.Cut(p.GetId(), maxIDBytes), Instance: instance}
}

// Receive takes in a message from a router, whose latest report is given.
func (r *Registry) Receive(router *shinglev1.Router, up *link.Up) {
	if router == nil || up.GetReport() == nil && len(up.GetArrived())+len(up.GetDeparted()) == 0 && !up.GetGoodbye() {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t, now, news := r.table, time.Now(), false
	if router.GetInstance() == "" {
		r.release(router.GetEnvoys(), now)
		return
	}
	for _, envoy := range up.GetArrived() {
		news = t.arrive(process(model.EnvoyProcess, envoy), router.GetId(), now) || news
	}
	for _, envoy := range up.GetReport().GetEnvoys() {
		if envoy.GetInstance() != "" {
			news = t.see(process(model.EnvoyProcess, envoy), router.GetId(), now) || news
		}
	}
	for _, envoy := range up.GetDeparted() {
		t.leave(process(model.EnvoyProcess, envoy), now)
	}
	if up.GetGoodbye() {
		t.leave(process(model.RouterProcess, router), now)
	}
	news = t.see(process(model.RouterProcess, router), "", now) || news
	if news || up.GetGoodbye() || len(up.GetDeparted()) > 0 {
		wake.Signal(r.wake)
	}
}

// Lost takes in the last report of a router whose link has ended. A router that was stale is
// missing at once, or doctor would be content from the end of its reports until it was missed.
func (r *Registry) Lost(router *shinglev1.Router) {
	if router.GetStale() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.table.lose(process(model.RouterProcess, router))
	}
}

// release takes off the record the Envoys of a router that has no instance. In the middle of an
// upgrade there are such routers, and they would not pass on a goodbye.
func (r *Registry) release(envoys []*shinglev1.Envoy, now time.Time) {
	ids := make(map[string]bool)
	for _, envoy := range envoys {
		ids[process(model.EnvoyProcess, envoy).ID] = true
	}
	for p := range r.table.entries {
		if p.Kind == model.EnvoyProcess && ids[p.ID] {
			r.table.leave(p, now)
		}
	}
}

// Run keeps the record current until ctx ends. The shard's follower logs what is wrong with etcd.
func (r *Registry) Run(ctx context.Context) {
	for reported := make(map[model.Process]bool); ctx.Err() == nil; wake.Sleep(ctx, syncPause) {
		_ = r.Sync(ctx) // the next one does what this one has not
		reported = r.logMissing(reported)
		select {
		case <-r.wake:
		case <-time.After(syncInterval):
		case <-ctx.Done():
		}
	}
}

// logMissing logs the missing processes that have not been reported, and returns all that have.
func (r *Registry) logMissing(reported map[model.Process]bool) map[model.Process]bool {
	now := make(map[model.Process]bool)
	for _, m := range r.Missing() {
		now[m.Process] = true
		if !reported[m.Process] {
			r.log.Warn("a router or Envoy has gone without a goodbye, and holds up waits", "kind", m.Kind, "id", m.ID, "until", m.Until)
		}
	}
	return now
}

// Sync reads the record, and writes to it what this shard has seen.
func (r *Registry) Sync(ctx context.Context) error {
	if err := r.Read(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	add, remove := r.current().due()
	r.mu.Unlock()
	return errors.Join(r.remove(ctx, remove), membership.AddProcesses(ctx, r.store, add))
}

// Read learns of the processes that other shards have put on record.
func (r *Registry) Read(ctx context.Context) error {
	stored, at, err := membership.Processes(ctx, r.store)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table.load(stored, at, time.Now())
	return nil
}

func (r *Registry) remove(ctx context.Context, processes []model.Process) error {
	if err := membership.RemoveProcesses(ctx, r.store, processes); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.table.removed(processes)
	return nil
}

// current returns the table, less those that it no longer has to keep. r.mu is held.
func (r *Registry) current() *table {
	for _, p := range r.table.retire(time.Now()) {
		r.log.Warn("a missing router or Envoy no longer holds up waits, though it may still be serving", "kind", p.Kind, "id", p.ID)
	}
	return r.table
}

// Missing returns the processes that have gone without a goodbye, routers first.
func (r *Registry) Missing() []model.Missing {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current().missing(time.Now())
}

// Full reports whether the record has no room for another process.
func (r *Registry) Full() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.table.full()
}

// A Sighting is a process that is on record, and when this shard last saw it.
type Sighting struct {
	model.Process
	Seen    time.Time
	Missing bool
}

// Except returns the processes on record that are not among the given instances.
func (r *Registry) Except(instances map[string]bool) (rest []Sighting) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for p, e := range r.table.entries {
		if !e.gone && !instances[p.Instance] {
			rest = append(rest, Sighting{p, e.seen, e.missing(now)})
		}
	}
	return rest
}

// Dismiss takes off the record the missing processes that have an id, and the missing Envoys
// that were last seen at a router with that id. It returns them.
func (r *Registry) Dismiss(ctx context.Context, id string, dryRun bool) ([]model.Missing, error) {
	if err := r.Read(ctx); err != nil {
		return nil, err
	}
	dismissed := slices.DeleteFunc(r.Missing(), func(m model.Missing) bool { return m.ID != id })
	if slices.ContainsFunc(dismissed, func(m model.Missing) bool { return m.Kind == model.RouterProcess }) {
		dismissed = slices.DeleteFunc(r.Missing(), func(m model.Missing) bool { return m.ID != id && m.Router != id })
	}
	if dryRun {
		return dismissed, nil
	}
	var processes []model.Process
	for _, m := range dismissed {
		processes = append(processes, m.Process)
	}
	if err := membership.RemoveProcesses(ctx, r.store, processes); err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range processes {
		delete(r.table.entries, p)
		r.log.Info("a missing router or Envoy was dismissed", "kind", p.Kind, "id", p.ID)
	}
	return dismissed, nil
}
