package collect

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	metricsv3 "github.com/envoyproxy/go-control-plane/envoy/service/metrics/v3"
	logsv1 "go.opentelemetry.io/proto/otlp/collector/logs/v1"
	"google.golang.org/grpc"

	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// Register adds the services that Envoy reports to.
func (c *Collector) Register(server grpc.ServiceRegistrar) {
	metricsv3.RegisterMetricsServiceServer(server, counters{collector: c})
	logsv1.RegisterLogsServiceServer(server, details{collector: c})
}

type counters struct {
	metricsv3.UnimplementedMetricsServiceServer

	collector *Collector
}

// StreamMetrics takes all of one Envoy's stats, each time that it flushes them.
func (s counters) StreamMetrics(stream metricsv3.MetricsService_StreamMetricsServer) error {
	var name string // which only the first message has
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return stream.SendAndClose(new(metricsv3.StreamMetricsResponse))
		} else if err != nil {
			return err
		}
		if id := message.GetIdentifier(); id != nil {
			name = textutil.Scrub(id.GetNode().GetId())
		}
		if r, ok := readingOf(name, message); ok && s.collector.Counts() {
			s.collector.Read(r)
		}
	}
}

func readingOf(name string, message *metricsv3.StreamMetricsMessage) (traffic.Reading, bool) {
	return traffic.NewReading(name, time.Now(), func(yield func(string, float64) bool) {
		for _, family := range message.GetEnvoyMetrics() {
			for _, m := range family.GetMetric() {
				if storable(family.GetName()) && !yield(family.GetName(), m.GetCounter().GetValue()+m.GetGauge().GetValue()) {
					return
				}
			}
		}
	})
}

// storable reports whether PostgreSQL takes text. Any that it refused would hold up all the rest.
func storable(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

type details struct {
	logsv1.UnimplementedLogsServiceServer

	collector *Collector
}

// Export takes the lines that one of an Envoy's workers has gathered.
func (s details) Export(ctx context.Context, req *logsv1.ExportLogsServiceRequest) (*logsv1.ExportLogsServiceResponse, error) {
	for _, resource := range req.GetResourceLogs() {
		for _, scope := range resource.GetScopeLogs() {
			for _, record := range scope.GetLogRecords() {
				line := record.GetBody().GetStringValue()
				if r, ok := traffic.ParseRequest(line); ok && storable(line) && s.collector.Counts() {
					s.collector.Count(ctx, &r)
				}
			}
		}
	}
	return new(logsv1.ExportLogsServiceResponse), nil
}
