package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/grpclog"

	"github.com/shingle-proxy/shingle/internal/telemetry/telemetrytest"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

func TestMain(m *testing.M) {
	CaptureLogs()
	m.Run()
}

// setenv leaves only the OTEL_ variables in words, which are given without that prefix.
func setenv(t *testing.T, words string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		t.Setenv("OTEL_"+name, value)
	}
}

func TestTheVariablesSayWhatIsSent(t *testing.T) {
	const endpoint = "EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 "
	for _, c := range []struct {
		env        string
		want       Config
		prometheus string
	}{
		{env: ""},
		{env: "SERVICE_NAME=edge EXPORTER_OTLP_PROTOCOL=grpc TRACES_SAMPLER=always_on TRACES_EXPORTER="},
		{env: endpoint, want: Config{PushMetrics: HTTP, PushTraces: HTTP}},
		{env: endpoint + "SDK_DISABLED=TRUE METRICS_EXPORTER=prometheus TRACES_EXPORTER=zipkin"},
		{env: endpoint + "METRICS_EXPORTER=none EXPORTER_OTLP_PROTOCOL=grpc", want: Config{PushTraces: GRPC}},
		{env: endpoint + "EXPORTER_OTLP_PROTOCOL=grpc EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf", want: Config{PushMetrics: GRPC, PushTraces: HTTP}},
		{env: "EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:4318/v1/traces", want: Config{PushTraces: HTTP}},
		{env: "METRICS_EXPORTER=otlp,Prometheus", want: Config{PushMetrics: HTTP}, prometheus: "localhost:9464"},
		{env: "METRICS_EXPORTER=prometheus EXPORTER_PROMETHEUS_HOST=::1 EXPORTER_PROMETHEUS_PORT=9000", prometheus: "[::1]:9000"},
	} {
		setenv(t, c.env)
		if got, prometheus, err := FromEnvironment(); got != c.want || prometheus != c.prometheus || err != nil {
			t.Errorf("%s: got %+v, %q, %v", c.env, got, prometheus, err)
		}
	}
}

func TestABadVariableIsNamedAndNotQuoted(t *testing.T) {
	for _, bad := range []string{
		"SDK_DISABLED=hush", "TRACES_EXPORTER=zipkin", "TRACES_EXPORTER=otlp,none", "METRICS_EXPORTER=statsd", "LOGS_EXPORTER=otlp", "PROPAGATORS=b3",
		"EXPORTER_OTLP_PROTOCOL=http/json", "EXPORTER_OTLP_ENDPOINT=127.0.0.1:4317", "EXPORTER_OTLP_METRICS_ENDPOINT=localhost:4317",
		"EXPORTER_OTLP_HEADERS=Authorization:hunter2", "EXPORTER_OTLP_TIMEOUT=10s", "EXPORTER_OTLP_COMPRESSION=zstd", "EXPORTER_OTLP_CERTIFICATE=missing.pem",
		"TRACES_SAMPLER=jaeger_remote", "TRACES_SAMPLER_ARG=10%", "TRACES_SAMPLER_ARG=NaN", "RESOURCE_ATTRIBUTES=production",
		"METRIC_EXPORT_INTERVAL=-5", "EXPORTER_PROMETHEUS_PORT=70000",
	} {
		setenv(t, "TRACES_EXPORTER=otlp METRICS_EXPORTER=otlp,prometheus "+bad)
		name, value, _ := strings.Cut(bad, "=")
		_, _, err := FromEnvironment()
		if err == nil || !strings.HasPrefix(err.Error(), "OTEL_"+name+": want ") || strings.Contains(err.Error(), value) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: the error is %v", bad, err)
		}
	}
}

func start(t *testing.T, env string) (*Telemetry, *harness.Log) {
	t.Helper()
	setenv(t, env)
	c, _, err := FromEnvironment()
	if err != nil {
		t.Fatal(err)
	}
	log := new(harness.Log)
	telemetry, err := Start(t.Context(), c, Process{Role: "shard", ID: "one"}, slog.New(slog.NewJSONHandler(log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	return telemetry, log
}

func TestEitherProtocolCarriesBothSignals(t *testing.T) {
	for _, protocol := range []Protocol{GRPC, HTTP} {
		collector := telemetrytest.NewCollector(t)
		telemetry, _ := start(t, "EXPORTER_OTLP_ENDPOINT="+collector.URL+" EXPORTER_OTLP_PROTOCOL="+string(protocol)+" SERVICE_NAME=edge RESOURCE_ATTRIBUTES=region=north")
		_, span := telemetry.Tracer.Start(t.Context(), "work")
		span.SetAttributes(Envoy.String(strings.Repeat("x", 10*maxAttribute)))
		span.End()
		if err1, err2 := telemetry.traces.Shutdown(t.Context()), telemetry.provider.Shutdown(t.Context()); err1 != nil || err2 != nil { // Stop, with no hurry
			t.Fatal(err1, err2)
		}
		spans := collector.Spans()
		if len(spans) != 1 || spans[0].GRPC != (protocol == GRPC) {
			t.Fatalf("%s: got %v", protocol, spans)
		}
		if a := spans[0].Attributes; a["service.name"] != "edge" || a["region"] != "north" || a["service.instance.id"] != "one" || len(a[string(Envoy)]) != maxAttribute {
			t.Errorf("%s: the attributes are %v", protocol, a)
		}
		if !collector.HasMetric("shingle.build.info") || !collector.HasMetric("go_goroutines") {
			t.Errorf("%s: metrics are missing", protocol)
		}
	}
}

func TestOnlySampledSpansGoOn(t *testing.T) {
	collector := telemetrytest.NewCollector(t)
	telemetry, _ := start(t, "EXPORTER_OTLP_TRACES_ENDPOINT="+collector.URL+"/v1/traces TRACES_SAMPLER=parentbased_traceidratio TRACES_SAMPLER_ARG=0")
	defer telemetry.Stop()
	ctx, _ := telemetry.Tracer.Start(t.Context(), "unsampled")
	if _, child := Child(ctx, "child"); child.IsRecording() || Traceparent(ctx) != "" {
		t.Error("a span that is not sampled has a child")
	}
	ctx, _ = Join(t.Context(), telemetry.Tracer, "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "sampled")
	if _, child := Child(ctx, "child"); !child.IsRecording() || !strings.Contains(Traceparent(ctx), "0af7651916cd43dd8448eb211c80319c") {
		t.Error("a caller's trace does not go on")
	}
}

func TestACollectorThatHangsHoldsUpNothingAndIsLoggedOnce(t *testing.T) {
	troubles = rate.Sometimes{Interval: troubles.Interval}
	ctx, release := context.WithCancel(t.Context())
	var requests atomic.Int32
	reached := make(chan struct{})
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if requests.Add(1) == 1 {
			close(reached)
		}
		<-ctx.Done()
	}))
	defer collector.Close()
	defer release()
	// With these timeouts, anything that waited for the collector would outlast the test.
	telemetry, log := start(t, "EXPORTER_OTLP_ENDPOINT="+collector.URL+" EXPORTER_OTLP_TIMEOUT=36000000 BSP_EXPORT_TIMEOUT=36000000 METRIC_EXPORT_TIMEOUT=36000000")
	for range 10_000 { // several times what the queue holds
		_, span := telemetry.Tracer.Start(t.Context(), "work")
		span.End()
	}
	<-reached
	telemetry.Stop()
	if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "telemetry is being lost") {
		t.Errorf("the log is:\n%s", text)
	}
}

func TestGRPCsErrorsGoToTheLog(t *testing.T) {
	telemetry, log := start(t, "")
	defer telemetry.Stop()
	grpclog.Component("transport").Warning("a dial failed")
	grpclog.Component("transport").Errorf("broken %s", "frame")
	if text := log.String(); telemetry.Tracer != nil || strings.Contains(text, "dial") || !strings.Contains(text, `"level":"ERROR","msg":"[transport] broken frame","library":"grpc"`) {
		t.Errorf("the tracer is %v, and the log:\n%s", telemetry.Tracer, text)
	}
}
