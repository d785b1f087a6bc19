package ondemand

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/telemetry"
)

// shownRejections is how many of the latest rejections have a series of their own.
const shownRejections = 10

type metrics struct {
	rejections metric.Int64Counter
	events     [events]series

	mu     sync.Mutex
	latest []rejectionSeries
}

type series struct {
	counter metric.Int64Counter
	labels  metric.AddOption
}

type rejectionSeries struct {
	labels attribute.Set
	time   time.Time
}

func newMetrics(meter metric.Meter, envoys func() []*shinglev1.Envoy) *metrics {
	m := new(metrics)
	counter := func(name, description string) metric.Int64Counter {
		return telemetry.Must(meter.Int64Counter(name, metric.WithDescription(description)))
	}
	pair := func(secrets, hosts event, c metric.Int64Counter) {
		for e, resource := range map[event]string{secrets: "secret", hosts: "host"} {
			m.events[e] = series{c, metric.WithAttributeSet(attribute.NewSet(attribute.String("resource", resource)))}
			c.Add(context.Background(), 0, m.events[e].labels) // so that the first shows as an increase
		}
	}
	pair(loadedSecrets, loadedHosts, counter("shingle.loads", "Secrets and hosts that a visitor has waited for."))
	pair(unknownSNIs, unknownHosts, counter("shingle.unknown", "Secrets and hosts that were asked for and are not served."))
	pair(evictedSecrets, evictedHosts, counter("shingle.evictions", "Secrets and hosts taken from an Envoy to make room, or for being idle."))
	pair(shedHandshakes, shedRequests, counter("shingle.shed", "Secrets and hosts that were refused because no shard answered in time, or too many were waiting."))

	gauge := func(name, unit, description string, of func(*shinglev1.Envoy) int64) {
		telemetry.Must(meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description),
			metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
				var sum int64
				for _, e := range envoys() {
					sum += of(e)
				}
				o.Observe(sum)
				return nil
			})))
	}
	gauge("shingle.envoys", "{envoy}", "Envoys that are connected.", func(*shinglev1.Envoy) int64 { return 1 })
	gauge("shingle.envoy.names", "{name}", "Names that they hold or have asked for.", func(e *shinglev1.Envoy) int64 { return int64(e.GetHostnameCount()) })
	gauge("shingle.envoy.spent", "By", "What those take of their budgets.", (*shinglev1.Envoy).GetSpentBytes)
	gauge("shingle.envoy.budget", "By", "Their budgets.", (*shinglev1.Envoy).GetBudgetBytes)

	m.rejections = counter("shingle.rejections", "Versions of records that an Envoy has rejected, by kind of record.")
	telemetry.Must(meter.Int64ObservableGauge("shingle.rejection.timestamp", metric.WithUnit("s"),
		metric.WithDescription("When each of the latest rejections was, with the record, the Envoy and its reason."),
		metric.WithInt64Callback(m.observeRejections)))
	return m
}

// count takes in a tally, and clears it.
func (m *metrics) count(ctx context.Context, t *tally) {
	for e, n := range t {
		if n > 0 {
			m.events[e].counter.Add(ctx, n, m.events[e].labels)
		}
	}
	*t = tally{}
}

func (m *metrics) noteRejection(ctx context.Context, envoy string, f Finding) {
	key := f.Version.Key
	m.rejections.Add(ctx, 1, metric.WithAttributes(attribute.String("kind", string(key.Kind))))
	labels := attribute.NewSet(attribute.String("key", key.String()), attribute.Int64("version", f.Version.Number),
		attribute.String("envoy", envoy), attribute.String("reason", f.Reason))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = slices.DeleteFunc(m.latest, func(r rejectionSeries) bool { return r.labels.Equals(&labels) })
	m.latest = append(m.latest[max(0, len(m.latest)-shownRejections+1):], rejectionSeries{labels, time.Now()})
}

func (m *metrics) observeRejections(_ context.Context, o metric.Int64Observer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.latest {
		o.Observe(r.time.Unix(), metric.WithAttributeSet(r.labels))
	}
	return nil
}
