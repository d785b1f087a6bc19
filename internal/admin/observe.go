package admin

import (
	"context"
	"path"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
)

const (
	// To follow a write to Envoy costs as much as to wait for it. So this many are followed in
	// a second, and each for this long at most.
	followedPerSecond = 10
	followTimeout     = 10 * time.Second
	// unknownMethod stands for any that the API does not have, whose name the caller chose.
	unknownMethod = "unknown"
)

// An observer times calls, and traces them if it has a tracer.
type observer struct {
	tracer    trace.Tracer
	durations metric.Float64Histogram
	follows   *rate.Limiter
}

func newObserver(meter metric.Meter, tracer trace.Tracer) *observer {
	return &observer{
		tracer:    tracer,
		durations: telemetry.Durations(meter, "shingle.admin.call.duration", "Calls to the admin API, by gRPC or REST, by `method` and gRPC's `code`. Waits and streams count for as long as they last."),
		follows:   rate.NewLimiter(followedPerSecond, 2*followedPerSecond),
	}
}

// begin starts the span of a call whose token is good, in the caller's trace if it names one.
// Those who have no token get no say in what is sent to the collector.
func (o *observer) begin(c *call) {
	if o.tracer == nil {
		return
	}
	carrier, w3c := make(propagation.MapCarrier), propagation.TraceContext{}
	for _, header := range w3c.Fields() {
		carrier[header] = strings.Join(metadata.ValueFromIncomingContext(c.ctx, header), ",")
	}
	method := strings.TrimPrefix(c.method, "/")
	c.ctx, _ = o.tracer.Start(w3c.Extract(c.ctx, carrier), method, trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(c.arrived),
		trace.WithAttributes(attribute.String("rpc.system.name", "grpc"), attribute.String("rpc.method", method), attribute.String("shingle.token.id", c.caller.GetId())))
}

// end notes how a call went. The error's text stays out, as it may quote the request.
func (o *observer) end(c *call, err error) {
	code := status.Code(err)
	o.durations.Record(c.ctx, time.Since(c.arrived).Seconds(), metric.WithAttributes(attribute.String("method", path.Base(c.method)), attribute.String("code", code.String())))
	span := trace.SpanFromContext(c.ctx)
	span.SetAttributes(telemetry.Outcome.String(code.String()))
	switch code {
	case codes.Unknown, codes.DeadlineExceeded, codes.Internal, codes.Unavailable, codes.DataLoss: // not the caller's fault
		span.SetStatus(otelcodes.Error, code.String())
	}
	span.End()
}

// traceToEnvoys carries the trace of a write on to the Envoys, by waiting for it in the
// background as a caller might. The trace then rides the barrier, and no record has to hold it.
func (c *call) traceToEnvoys(reply proto.Message) {
	if !trace.SpanContextFromContext(c.ctx).IsSampled() {
		return
	}
	change, err := model.ParseChange(changeTokenIn(reply.ProtoReflect()))
	if err != nil || !c.observer.follows.Allow() {
		return
	}
	ctx, cancel := context.WithTimeout(trace.ContextWithSpan(c.running, trace.SpanFromContext(c.ctx)), followTimeout)
	go func() {
		defer cancel()
		_ = c.Changes.Wait(ctx, change) // its span says how that went
	}()
}

// changeTokenIn returns a reply's change token, or for a batch, that of its first record.
func changeTokenIn(m protoreflect.Message) (token string) {
	if written, ok := m.Interface().(interface{ GetChangeToken() string }); ok {
		return written.GetChangeToken()
	}
	m.Range(func(field protoreflect.FieldDescriptor, v protoreflect.Value) bool {
		switch {
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			for i := 0; i < v.List().Len() && token == ""; i++ {
				token = changeTokenIn(v.List().Get(i).Message())
			}
		default:
			token = changeTokenIn(v.Message())
		}
		return token == ""
	})
	return token
}
