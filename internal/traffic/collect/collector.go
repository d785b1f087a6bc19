// Package collect takes in what Envoys report of their traffic, and stores it in the ledger. Nothing that
// takes a report waits for the database.
package collect

import (
	"context"
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/internal/traffic/ledger"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	storeInterval = 2 * time.Second
	// storeTimeout is for one batch or reading, however large.
	storeTimeout = 2 * time.Minute
	// lastStoreTimeout is how long a process that stops waits for the database.
	lastStoreTimeout = 3 * time.Second

	// While the database is away, the last reading of each hour is kept, so that traffic still counts in its own.
	// Beyond maxHours it counts in a later one, and beyond maxEnvoys only once its Envoy reports again.
	maxHours, maxEnvoys = 3, 1000
)

// A Collector is that of one router.
type Collector struct {
	ledger *ledger.Ledger
	log    *slog.Logger
	lost   metric.Int64Counter

	// These are for Run alone. The sealed batch is tried again, under the same mark, until it is stored.
	source ledger.Source
	sealed *traffic.Batch

	mu       sync.Mutex
	open     *traffic.Batch
	readings map[string][]traffic.Reading // by process, oldest first
	departed []string                     // processes
	stored   time.Time
}

// New returns the collector of a process with a name. If l is nil, it drops all that it is sent.
func New(name string, l *ledger.Ledger, meter metric.Meter, log *slog.Logger) *Collector {
	c := &Collector{
		ledger: l, log: log, source: ledger.Source{ID: "router " + rand.Text(), Name: name},
		open: traffic.NewBatch(), readings: make(map[string][]traffic.Reading), stored: time.Now(),
		lost: telemetry.Must(meter.Int64Counter("shingle.usage.lost_details",
			metric.WithDescription("Requests whose details were dropped, as too many were waiting for the database of traffic figures."))),
	}
	c.lost.Add(context.Background(), 0)
	telemetry.Must(meter.Float64ObservableGauge("shingle.usage.lag", metric.WithUnit("s"),
		metric.WithDescription("How long ago this process last stored all its traffic figures. It is 0 if those are off."),
		metric.WithFloat64Callback(func(_ context.Context, o metric.Float64Observer) error {
			o.Observe(c.lag().Seconds())
			return nil
		})))
	return c
}

// Counts reports whether there is a ledger.
func (c *Collector) Counts() bool { return c.ledger != nil }

func (c *Collector) lag() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ledger == nil {
		return 0
	}
	return time.Since(c.stored)
}

// Read takes a reading in the place of any other of its Envoy from the same hour.
func (c *Collector) Read(r traffic.Reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held, known := c.readings[r.Process]
	if !known && len(c.readings) >= maxEnvoys {
		return
	}
	held = append(slices.DeleteFunc(held, func(earlier traffic.Reading) bool {
		return earlier.Received.Truncate(time.Hour).Equal(r.Received.Truncate(time.Hour))
	}), r)
	c.readings[r.Process] = slices.Delete(held, 0, max(0, len(held)-maxHours))
}

// Count takes a request that has just ended.
func (c *Collector) Count(ctx context.Context, r *traffic.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.open.Add(r, time.Now()) {
		c.lost.Add(ctx, 1)
	}
}

// RefusedNames takes a number of handshakes for names that nobody serves.
func (c *Collector) RefusedNames(n int64) {
	if c.Counts() {
		c.Count(context.Background(), &traffic.Request{Account: traffic.Nobody, Figures: traffic.Figures{traffic.UnknownNames: n}})
	}
}

// Departed takes the goodbye of the Envoy with an instance.
func (c *Collector) Departed(instance string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ledger != nil && len(c.departed) < maxEnvoys {
		c.departed = append(c.departed, traffic.ProcessOf(instance))
	}
}

// Run stores what has come every few seconds until ctx ends, and then once more.
func (c *Collector) Run(ctx context.Context) {
	if c.ledger == nil {
		return
	}
	for failing := false; wake.Sleep(ctx, storeInterval); {
		err := c.Store(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			c.log.Warn("cannot store traffic figures; they wait in memory and in Envoy", "error", err)
		} else if err == nil && failing {
			c.log.Info("storing traffic figures again")
		}
		failing = err != nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastStoreTimeout)
	defer cancel()
	err := c.Store(ctx)
	if err == nil {
		err = c.ledger.End(ctx, c.source.ID)
	}
	if err != nil {
		c.log.Warn("stopping with traffic figures that are not stored", "error", err)
	}
}

// Store stores all that has come. Only one call may be under way.
func (c *Collector) Store(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	c.mu.Lock()
	began, readings, departed := time.Now(), slices.Concat(slices.Collect(maps.Values(c.readings))...), slices.Clone(c.departed)
	c.mu.Unlock()

	// Readings go first, as a router's batch says that it has stored all that it had by then.
	for _, r := range readings {
		if err := c.ledger.AddReading(ctx, r); err != nil {
			return err
		}
		c.forget(r)
	}
	for _, process := range departed {
		if err := c.ledger.End(ctx, process); err != nil {
			return err
		}
	}
	if err := c.storeSealed(ctx); err != nil {
		return err
	}
	c.mu.Lock()
	c.departed = c.departed[len(departed):]
	c.sealed, c.open = c.open, traffic.NewBatch()
	c.mu.Unlock()
	c.source.Mark, c.source.Time = c.source.Mark+1, began
	return c.storeSealed(ctx)
}

func (c *Collector) storeSealed(ctx context.Context) error {
	if c.sealed == nil {
		return nil
	}
	if err := c.ledger.AddBatch(ctx, c.source, c.sealed); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sealed, c.stored = nil, c.source.Time
	return nil
}

// forget drops a reading that has been stored, unless a newer one has taken its place.
func (c *Collector) forget(stored traffic.Reading) {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := slices.DeleteFunc(c.readings[stored.Process], func(r traffic.Reading) bool { return r.Received.Equal(stored.Received) })
	if c.readings[stored.Process] = held; len(held) == 0 {
		delete(c.readings, stored.Process)
	}
}
