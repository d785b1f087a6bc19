// Package telemetrytest has an OTLP collector for tests.
package telemetrytest

import (
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"

	metricsv1 "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// A Span is one that has been received. Its ids are in hexadecimal.
type Span struct {
	Name, Trace, ID, Parent string
	// Attributes has its own that are text, and those of its process.
	Attributes map[string]string
	// GRPC says that it came by gRPC, and not as plain HTTP.
	GRPC bool
}

// A Collector takes both forms of OTLP at one URL.
type Collector struct {
	URL string

	mu      sync.Mutex
	spans   []Span
	metrics []string
}

// NewCollector starts a collector on loopback, which lasts as long as the test.
func NewCollector(tb testing.TB) *Collector {
	tb.Helper()
	c, rpc := new(Collector), grpc.NewServer()
	tracev1.RegisterTraceServiceServer(rpc, traceService{collector: c})
	metricsv1.RegisterMetricsServiceServer(rpc, metricsService{collector: c})
	mux := http.NewServeMux()
	mux.Handle("/", rpc)
	mux.HandleFunc("POST /v1/traces", func(_ http.ResponseWriter, r *http.Request) {
		if req := new(tracev1.ExportTraceServiceRequest); read(r, req) {
			c.addSpans(req, false)
		}
	})
	mux.HandleFunc("POST /v1/metrics", func(_ http.ResponseWriter, r *http.Request) {
		if req := new(metricsv1.ExportMetricsServiceRequest); read(r, req) {
			c.addMetrics(req)
		}
	})
	server := httptest.NewUnstartedServer(mux)
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	tb.Cleanup(func() { server.Config.Close() }) // which waits for no client
	c.URL = server.URL
	return c
}

func read(r *http.Request, m proto.Message) bool {
	body, err := io.ReadAll(r.Body)
	return err == nil && proto.Unmarshal(body, m) == nil
}

// Spans returns those that have come.
func (c *Collector) Spans() []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// HasMetric reports whether a metric has come.
func (c *Collector) HasMetric(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.metrics, name)
}

func (c *Collector) addSpans(req *tracev1.ExportTraceServiceRequest, byGRPC bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range req.GetResourceSpans() {
		for _, scope := range process.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				c.spans = append(c.spans, Span{
					Name: s.GetName(), Trace: hex.EncodeToString(s.GetTraceId()), ID: hex.EncodeToString(s.GetSpanId()), Parent: hex.EncodeToString(s.GetParentSpanId()),
					Attributes: texts(slices.Concat(process.GetResource().GetAttributes(), s.GetAttributes())), GRPC: byGRPC,
				})
			}
		}
	}
}

func texts(attributes []*commonv1.KeyValue) map[string]string {
	m := make(map[string]string)
	for _, a := range attributes {
		m[a.GetKey()] = a.GetValue().GetStringValue()
	}
	return m
}

func (c *Collector) addMetrics(req *metricsv1.ExportMetricsServiceRequest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, process := range req.GetResourceMetrics() {
		for _, scope := range process.GetScopeMetrics() {
			for _, m := range scope.GetMetrics() {
				c.metrics = append(c.metrics, m.GetName())
			}
		}
	}
}

type traceService struct {
	tracev1.UnimplementedTraceServiceServer
	collector *Collector
}

func (s traceService) Export(_ context.Context, req *tracev1.ExportTraceServiceRequest) (*tracev1.ExportTraceServiceResponse, error) {
	s.collector.addSpans(req, true)
	return new(tracev1.ExportTraceServiceResponse), nil
}

type metricsService struct {
	metricsv1.UnimplementedMetricsServiceServer
	collector *Collector
}

func (s metricsService) Export(_ context.Context, req *metricsv1.ExportMetricsServiceRequest) (*metricsv1.ExportMetricsServiceResponse, error) {
	s.collector.addMetrics(req)
	return new(metricsv1.ExportMetricsServiceResponse), nil
}
