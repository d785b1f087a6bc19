package ondemand

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// shownRejections is how many of the latest rejections have a series of their own.
const shownRejections = 10

type metrics struct {
	rejections metric.Int64Counter
	nacks      metric.Int64Counter
	events     [delta.Events]series

	colds                  metric.Float64Histogram
	coldSecrets, coldHosts [outcomes][]metric.RecordOption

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
	pair := func(secrets, hosts delta.Event, c metric.Int64Counter) {
		for e, resource := range map[delta.Event]string{secrets: "secret", hosts: "host"} {
			m.events[e] = series{c, metric.WithAttributeSet(attribute.NewSet(attribute.String("resource", resource)))}
			c.Add(context.Background(), 0, m.events[e].labels) // so that the first shows as an increase
		}
	}
	pair(delta.LoadedSecrets, delta.LoadedHosts, counter("shingle.loads", "Secrets and hosts that a visitor has waited for, by `resource`: secret or host."))
	pair(delta.UnknownSNIs, delta.UnknownHosts, counter("shingle.unknown", "Secrets and hosts that were asked for and are not served, by `resource`: secret or host."))
	pair(delta.EvictedSecrets, delta.EvictedHosts, counter("shingle.evictions", "Secrets and hosts taken from an Envoy to make room, or for being idle, by `resource`: secret or host."))
	pair(delta.ShedHandshakes, delta.ShedRequests, counter("shingle.shed", "Secrets and hosts that were refused because no shard answered in time, or too many were waiting, by `resource`: secret or host."))

	gauge := func(name, unit, description string, of func(*shinglev1.Envoy) int64) {
		telemetry.Gauge(meter, name, unit, description, func(report telemetry.Report) {
			var sum int64
			for _, e := range envoys() {
				sum += of(e)
			}
			report(sum)
		})
	}
	gauge("shingle.envoys", "{envoy}", "Envoys that are connected.", func(*shinglev1.Envoy) int64 { return 1 })
	gauge("shingle.envoy.names", "{name}", "Names that the connected Envoys hold or have asked for.", func(e *shinglev1.Envoy) int64 { return int64(e.GetHostnameCount()) })
	gauge("shingle.envoy.spent", "By", "What the connected Envoys have spent of their budgets.", (*shinglev1.Envoy).GetSpentBytes)
	gauge("shingle.envoy.budget", "By", "The sum of the connected Envoys' budgets.", (*shinglev1.Envoy).GetBudgetBytes)

	m.nacks = counter("shingle.nacks", "Responses that an Envoy has rejected, by `type`: listener, scope, table, cluster, host or secret. A site's routes count as `host`.")
	for _, name := range typeNames {
		m.nacks.Add(context.Background(), 0, metric.WithAttributes(attribute.String("type", name)))
	}
	m.rejections = counter("shingle.rejections", "Versions of records that an Envoy has rejected, by `kind` of record: site or domain.")
	for _, kind := range []model.Kind{model.KindSite, model.KindDomain} {
		m.rejections.Add(context.Background(), 0, metric.WithAttributes(attribute.String("kind", string(kind))))
	}
	telemetry.Gauge(meter, "shingle.rejection.timestamp", "s", "When each of the last 10 rejections was, with the record's `key` and `version`, the `envoy` and its `reason`.", m.reportRejections)

	m.colds = telemetry.Durations(meter, "shingle.cold.duration",
		"Cold requests, from Envoy's subscribe until it acknowledges the answer, by `resource` (secret or host) and `outcome` (served, refused or rejected).")
	for o := range outcomes {
		labels := func(w want) []metric.RecordOption {
			return []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(attribute.String("resource", w.resource()), attribute.String("outcome", o.String())))}
		}
		m.coldSecrets[o], m.coldHosts[o] = labels(want{}), labels(want{isHost: true})
	}
	return m
}

func (m *metrics) noteCold(ctx context.Context, request cold, now time.Time) {
	labels := &m.coldSecrets
	if request.isHost {
		labels = &m.coldHosts
	}
	m.colds.Record(ctx, now.Sub(request.asked).Seconds(), labels[request.outcome]...)
}

func (m *metrics) noteNACK(ctx context.Context, typeURL string) {
	if name, ok := typeNames[typeURL]; ok {
		m.nacks.Add(ctx, 1, metric.WithAttributes(attribute.String("type", name)))
	}
}

// count takes in what a stream has counted.
func (m *metrics) count(ctx context.Context, t delta.Tally) {
	for e, n := range t {
		if n > 0 {
			m.events[e].counter.Add(ctx, n, m.events[e].labels)
		}
	}
}

func (m *metrics) noteRejection(ctx context.Context, envoy string, f delta.Outcome) {
	key := f.Version.Key
	m.rejections.Add(ctx, 1, metric.WithAttributes(attribute.String("kind", string(key.Kind))))
	labels := attribute.NewSet(attribute.String("key", key.String()), attribute.Int64("version", f.Version.Number),
		attribute.String("envoy", envoy), attribute.String("reason", f.Reason))
	m.mu.Lock()
	defer m.mu.Unlock()
	m.latest = slices.DeleteFunc(m.latest, func(r rejectionSeries) bool { return r.labels.Equals(&labels) })
	m.latest = append(m.latest[max(0, len(m.latest)-shownRejections+1):], rejectionSeries{labels, time.Now()})
}

func (m *metrics) reportRejections(report telemetry.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.latest {
		report(r.time.Unix(), r.labels.ToSlice()...)
	}
}
