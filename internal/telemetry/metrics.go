package telemetry

import (
	"context"
	"net/http"
	"regexp"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/attribute"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

const (
	// scope is the name of Shingle's meter and tracer.
	scope = "shingle"
	// maxScrapes is how many are answered at once. Others get 503.
	maxScrapes = 16
)

// Metrics are those of one process. As a handler, it serves GET /metrics.
type Metrics struct {
	http.Handler
	Meter    metric.Meter
	provider *sdkmetric.MeterProvider
}

// NewMetrics returns metrics that have only those of the Go runtime and the process.
func NewMetrics(options ...sdkmetric.Option) *Metrics {
	registry := runtimeMetrics()
	exporter := Must(otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo()))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	provider := sdkmetric.NewMeterProvider(append(options, sdkmetric.WithReader(exporter))...)
	return &Metrics{mux, provider.Meter(scope), provider}
}

func runtimeMetrics() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	// Unlike the heap's size, what the last collection found live does not swing with garbage.
	liveHeap := collectors.WithGoCollectorRuntimeMetrics(collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/gc/heap/live:bytes$`)})
	registry.MustRegister(collectors.NewGoCollector(liveHeap), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// Must returns a new instrument. Making one fails only if its name is malformed.
func Must[T any](instrument T, err error) T {
	if err != nil {
		panic("telemetry: " + err.Error())
	}
	return instrument
}

// A Report gives the value of one series of a gauge.
type Report func(value int64, labels ...attribute.KeyValue)

// Gauge makes a gauge whose series are those that read reports when metrics are collected.
func Gauge(meter metric.Meter, name, unit, description string, read func(Report)) {
	Must(meter.Int64ObservableGauge(name, metric.WithUnit(unit), metric.WithDescription(description),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			read(func(value int64, labels ...attribute.KeyValue) { o.Observe(value, metric.WithAttributes(labels...)) })
			return nil
		})))
}

// Flag makes a gauge that is 1 while something holds, and otherwise 0.
func Flag(meter metric.Meter, name, description string, holds func() bool) {
	Gauge(meter, name, "", description, func(report Report) {
		if holds() {
			report(1)
		} else {
			report(0)
		}
	})
}

// DurationBuckets are in seconds. Alerts name them.
var DurationBuckets = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10}

// Durations makes a histogram of seconds.
func Durations(meter metric.Meter, name, description string) metric.Float64Histogram {
	return Must(meter.Float64Histogram(name, metric.WithUnit("s"), metric.WithDescription(description),
		metric.WithExplicitBucketBoundaries(DurationBuckets...)))
}
