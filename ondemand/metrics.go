package ondemand

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/shingle-proxy/shingle/internal/telemetry"
)

// shownRejections is how many of the latest rejections have a series of their own.
const shownRejections = 10

type metrics struct {
	rejections metric.Int64Counter

	mu     sync.Mutex
	latest []rejectionSeries
}

type rejectionSeries struct {
	labels attribute.Set
	time   time.Time
}

func newMetrics(meter metric.Meter) *metrics {
	m := &metrics{
		rejections: telemetry.Must(meter.Int64Counter("shingle.rejections",
			metric.WithDescription("Versions of records that an Envoy has rejected, by kind of record."))),
	}
	telemetry.Must(meter.Int64ObservableGauge("shingle.rejection.timestamp", metric.WithUnit("s"),
		metric.WithDescription("When each of the latest rejections was, with the record, the Envoy and its reason."),
		metric.WithInt64Callback(m.observeRejections)))
	return m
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
