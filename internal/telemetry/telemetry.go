// Package telemetry gathers a process's OpenTelemetry metrics and traces, sends them by OTLP,
// and shows the metrics to Prometheus.
//
// No label may grow with the number of tenants or domains.
package telemetry

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"time"

	bridge "go.opentelemetry.io/contrib/bridges/prometheus"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/shingle-proxy/shingle/internal/telemetry/buildinfo"
)

const (
	// flushTimeout is how long a collector may hold up a process that is stopping.
	flushTimeout = time.Second
	// maxAttribute bounds what a span keeps of text that visitors and Envoys choose.
	maxAttribute = 512
)

// A Process is what telemetry comes from.
type Process struct {
	// Role is "shard" or "router", and ID the process's name in the cluster.
	Role, ID string
}

// Telemetry is that of one process.
type Telemetry struct {
	*Metrics
	// Tracer is nil if traces go nowhere, so that nobody keeps notes for them.
	Tracer trace.Tracer
	traces *sdktrace.TracerProvider
}

// Start begins to send what c asks for, and does not wait for a collector. From then on, what
// gRPC and OpenTelemetry have to say goes to log.
func Start(ctx context.Context, c Config, p Process, log *slog.Logger) (*Telemetry, error) {
	libraryLog.Store(log)
	version := buildinfo.Version()
	// What is malformed in the variables has been refused already, unless they are disabled.
	source, _ := resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", "shingle-"+p.Role),
		attribute.String("service.instance.id", p.ID),
		attribute.String("service.version", version),
	), resource.WithFromEnv())

	options := []sdkmetric.Option{sdkmetric.WithResource(source)}
	if c.PushMetrics != "" {
		exporter, err := metricExporter(ctx, c.PushMetrics)
		if err != nil {
			return nil, fmt.Errorf("export metrics: %w", err)
		}
		ofGo := bridge.NewMetricProducer(bridge.WithGatherer(runtimeMetrics()))
		options = append(options, sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithProducer(ofGo))))
	}
	t := &Telemetry{Metrics: NewMetrics(options...)}
	Gauge(t.Meter, "shingle.build.info", "", "Always 1. It says what is running, by `role` (shard or router), `version` and `go_version`.", func(report Report) {
		report(1, attribute.String("role", p.Role), attribute.String("version", version), attribute.String("go_version", runtime.Version()))
	})

	if c.PushTraces != "" {
		exporter, err := spanExporter(ctx, c.PushTraces)
		if err != nil {
			t.Stop()
			return nil, fmt.Errorf("export traces: %w", err)
		}
		limits := sdktrace.NewSpanLimits()
		if limits.AttributeValueLengthLimit < 0 {
			limits.AttributeValueLengthLimit = maxAttribute
		}
		// The batcher's queue has a bound, beyond which it drops spans and never blocks.
		t.traces = sdktrace.NewTracerProvider(sdktrace.WithResource(source), sdktrace.WithRawSpanLimits(limits), sdktrace.WithBatcher(exporter))
		t.Tracer = t.traces.Tracer(scope)
	}
	return t, nil
}

func metricExporter(ctx context.Context, p Protocol) (sdkmetric.Exporter, error) {
	if p == GRPC {
		return otlpmetricgrpc.New(ctx)
	}
	return otlpmetrichttp.New(ctx)
}

func spanExporter(ctx context.Context, p Protocol) (sdktrace.SpanExporter, error) {
	if p == GRPC {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

// Stop sends what is left, unless that takes more than a second.
func (t *Telemetry) Stop() {
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	var flushes sync.WaitGroup
	flushes.Go(func() { reportTrouble(t.provider.Shutdown(ctx)) })
	if t.traces != nil {
		flushes.Go(func() { reportTrouble(t.traces.Shutdown(ctx)) })
	}
	flushes.Wait()
}
