package webhook

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/webhookdb"
)

const (
	// dutyPoll is how soon a change of duties is noticed.
	dutyPoll = 250 * time.Millisecond
	// watchLife bounds the harm of a watch that has stalled, or that etcd has been rewound beneath.
	watchLife = time.Minute
	// maxViews is how many couriers read the store at a time, as all start at once.
	maxViews = 16
)

// A Composer returns a function that says what a webhook is told in each of some messages.
type Composer func(*store.Tx, *model.Webhook, []Message) func(Message) (*shinglev1.WebhookData, error)

// Config is what [Run] needs.
type Config struct {
	Store *store.Store
	// Duties returns the partitions whose webhooks are this shard's to deliver for.
	Duties  func() model.PartitionSet
	Compose Composer
	Sender  *Sender
	Meter   metric.Meter
	Log     *slog.Logger
}

// An office is what a shard's couriers share.
type office struct {
	Config
	tail     *tail
	views    chan struct{} // a semaphore
	attempts metric.Int64Counter

	shifts  map[webhookdb.Ref]shift
	reading *task // the tail, which runs only while there are couriers
}

// A shift is a courier at work for a webhook as that was at a revision.
type shift struct {
	*task
	revision int64
}

// A task is a goroutine that can be stopped.
type task struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
}

func start(ctx context.Context, run func(context.Context)) *task {
	t := new(task)
	ctx, t.cancel = context.WithCancel(ctx)
	t.done.Go(func() { run(ctx) })
	return t
}

func (t *task) stop() {
	t.cancel()
	t.done.Wait()
}

// Run delivers until ctx ends.
func Run(ctx context.Context, c Config) {
	o := &office{
		Config: c, tail: newTail(c.Store, c.Log), views: make(chan struct{}, maxViews), shifts: make(map[webhookdb.Ref]shift),
		attempts: telemetry.Must(c.Meter.Int64Counter("shingle.webhook.attempts",
			metric.WithDescription("Attempts to deliver a webhook's message, by `outcome`: accepted, failed, or abandoned for good."))),
	}
	defer o.staff(ctx, nil, model.PartitionSet{})
	changed := make(chan map[webhookdb.Ref]int64)
	defer start(ctx, func(ctx context.Context) { o.watch(ctx, changed) }).stop()
	poll := time.NewTicker(dutyPoll)
	defer poll.Stop()
	var (
		all    map[webhookdb.Ref]int64
		duties model.PartitionSet
	)
	for {
		select {
		case all = <-changed:
		case <-poll.C:
			if c.Duties() == duties {
				continue
			}
		case <-ctx.Done():
			return
		}
		duties = c.Duties()
		o.staff(ctx, all, duties)
	}
}

func (o *office) watch(ctx context.Context, changed chan<- map[webhookdb.Ref]int64) {
	for ok := true; ok; ok = wake.Sleep(ctx, dutyPoll) {
		life, cancel := context.WithTimeout(ctx, watchLife)
		_ = webhookdb.Watch(life, o.Store, func(all map[webhookdb.Ref]int64) { // the shard reports an etcd that is down
			select {
			case changed <- maps.Clone(all):
			case <-ctx.Done():
			}
		})
		cancel()
	}
}

// staff leaves one courier at work for each webhook in duties, as that webhook now is.
func (o *office) staff(ctx context.Context, all map[webhookdb.Ref]int64, duties model.PartitionSet) {
	ours := func(r webhookdb.Ref) bool { return duties.Has(model.PartitionOf(r.Owner)) }
	var ending []*task
	for r, s := range o.shifts {
		if all[r] != s.revision || !ours(r) {
			s.cancel()
			ending = append(ending, s.task)
			delete(o.shifts, r)
		}
	}
	for _, t := range ending { // each stores its progress, from which the next goes on
		t.stop()
	}
	for r, revision := range all {
		if _, staffed := o.shifts[r]; !staffed && ours(r) {
			o.shifts[r] = shift{start(ctx, func(ctx context.Context) { o.deliver(ctx, r) }), revision}
		}
	}
	switch busy := len(o.shifts) > 0; {
	case busy && o.reading == nil:
		o.reading = start(ctx, o.tail.run)
	case !busy && o.reading != nil:
		o.reading.stop()
		o.reading = nil
	}
}

// view is [store.Store.View], in turn with the other couriers.
func (o *office) view(ctx context.Context, fn func(*store.Tx) error) error {
	select {
	case o.views <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-o.views }()
	return o.Store.View(ctx, fn)
}
