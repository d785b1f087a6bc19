package node

import (
	"context"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/shard/fleet"
	"github.com/shingle-proxy/shingle/store"
)

// spaceInterval is how often a shard asks etcd how full it is.
const spaceInterval = 15 * time.Second

// measure adds the gauges that every process has: the cluster as its router sees it.
func (f *front) measure(leaving <-chan struct{}) {
	meter := f.telemetry.Meter
	telemetry.Flag(meter, "shingle.ready", "1 from when the process lets Envoys in until it begins to stop.",
		func() bool { return wake.Closed(f.ready) && !wake.Closed(leaving) })
	telemetry.Flag(meter, "shingle.router.stale", "1 while some partition has no holder that answers this process and follows etcd.", f.shards.Stale)
	telemetry.Flag(meter, "shingle.resolver.failing", "1 while the DNS resolver of this process fails for every name.", func() bool { return f.resolver.Failure() != nil })
	telemetry.Gauge(meter, "shingle.tls.expiry.timestamp", "s", "When the process's own certificate for mutual TLS ends, or 0 if it has none.", func(report telemetry.Report) {
		if id := f.Security.Identity; id != nil {
			report(id.Expiry().Unix())
		} else {
			report(0)
		}
	})
	telemetry.Gauge(meter, "shingle.partitions", "{partition}", "Partitions, by how many `holders` answer this process for them: none, one or several.", func(report telemetry.Report) {
		c := f.shards.Describe()
		none, one := c.GetUnheldPartitionCount(), c.GetSingleHolderPartitionCount()
		for holders, n := range map[string]int32{"none": none, "one": one, "several": c.GetPartitionCount() - none - one} {
			report(int64(n), attribute.String("holders", holders))
		}
	})
	telemetry.Gauge(meter, "shingle.shards", "{shard}", "Shards on the roster, by their `state` as this process finds it: reachable or unreachable.", func(report telemetry.Report) {
		counts := make(map[bool]int64)
		for _, s := range f.shards.Describe().GetShards() {
			counts[s.GetReachable()]++
		}
		report(counts[true], attribute.String("state", "reachable"))
		report(counts[false], attribute.String("state", "unreachable"))
	})
}

// measureShard adds the gauges of the shard in this process.
func (f *front) measureShard() {
	meter := f.telemetry.Meter
	self := func() *shinglev1.Shard { // nil until it is on the roster
		for _, s := range f.shards.Describe().GetShards() {
			if s.GetId() == f.ID {
				return s
			}
		}
		return nil
	}
	telemetry.Flag(meter, "shingle.shard.stale", "1 while this shard does not follow etcd, and so answers from a copy that grows old.", func() bool {
		s := self()
		return !s.GetReachable() || s.GetStale()
	})
	telemetry.Gauge(meter, "shingle.shard.lag", "{revision}", "How many of etcd's revisions this shard is behind the foremost.",
		func(report telemetry.Report) { report(self().GetLagRevisions()) })
	telemetry.Gauge(meter, "shingle.shard.partitions", "{partition}", "This shard's partitions, by `state`: assigned or loaded.", func(report telemetry.Report) {
		s := self()
		report(int64(s.GetAssignedPartitionCount()), attribute.String("state", "assigned"))
		report(int64(s.GetLoadedPartitionCount()), attribute.String("state", "loaded"))
	})
	telemetry.Gauge(meter, "shingle.shard.disk.size", "By", "The size of the disk that this shard's copy is on.",
		func(report telemetry.Report) { report(f.shard.Health().GetDiskBytes()) })
	telemetry.Gauge(meter, "shingle.shard.disk.free", "By", "The free space on that disk.",
		func(report telemetry.Report) { report(f.shard.Health().GetFreeBytes()) })
	telemetry.Flag(meter, "shingle.shard.unwritable", "1 while this shard cannot write its copy.", func() bool { return f.shard.Health().GetWriteError() != "" })
	telemetry.Gauge(meter, "shingle.shard.damage.timestamp", "s", "When this shard last found its copy damaged, or 0 if it has not since it started.",
		func(report telemetry.Report) { report(f.shard.Health().GetDamageUnixMilli() / 1000) })
	telemetry.Must(meter.Int64ObservableCounter("shingle.shard.unreadable", metric.WithDescription("Times that this shard has met a record that it cannot read."),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(f.shard.UnreadableMet())
			return nil
		})))
}

func measureMissing(meter metric.Meter, registry *fleet.Registry) {
	telemetry.Gauge(meter, "shingle.missing", "{process}", "Routers and Envoys that have gone without a goodbye and hold up waits, by `kind`: router or envoy.", func(report telemetry.Report) {
		counts := map[model.ProcessKind]int64{model.RouterProcess: 0, model.EnvoyProcess: 0}
		for _, m := range registry.Missing() {
			counts[m.Kind]++
		}
		for kind, n := range counts {
			report(n, attribute.String("kind", string(kind)))
		}
	})
}

// measureEtcd reports how full etcd is until ctx ends. It asks in the background, so that a
// scrape never waits for etcd, and reports nothing while there is no answer.
func measureEtcd(ctx context.Context, meter metric.Meter, s *store.Store) {
	var latest atomic.Pointer[store.Space]
	gauge := func(name, unit, description string, of func(*store.Space) int64) {
		telemetry.Gauge(meter, name, unit, description, func(report telemetry.Report) {
			if space := latest.Load(); space != nil && !space.Denied {
				report(of(space))
			}
		})
	}
	gauge("shingle.etcd.size", "By", "The size of the database of the etcd member that this shard talks to.", func(s *store.Space) int64 { return s.Size })
	gauge("shingle.etcd.used", "By", "What would be left of that database after defragmenting.", func(s *store.Space) int64 { return s.InUse })
	gauge("shingle.etcd.quota", "By", "The size at which that member refuses writes. It is 0 before etcd 3.6.", func(s *store.Space) int64 { return s.Quota })
	gauge("shingle.etcd.full", "", "1 while etcd refuses writes for want of space.", func(s *store.Space) int64 {
		if s.Full {
			return 1
		}
		return 0
	})
	telemetry.Flag(meter, "shingle.etcd.denied", "1 while etcd answers, but will not tell this shard's user its size.", func() bool {
		space := latest.Load()
		return space != nil && space.Denied
	})
	for {
		if space, err := s.Space(ctx); err == nil {
			latest.Store(&space)
		} else { // the shard logs what is wrong with etcd
			latest.Store(nil)
		}
		if !wake.Sleep(ctx, spaceInterval) {
			return
		}
	}
}
