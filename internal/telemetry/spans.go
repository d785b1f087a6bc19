package telemetry

import (
	"cmp"
	"context"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// The attributes that spans share.
const (
	Envoy   attribute.Key = "shingle.envoy"
	Router  attribute.Key = "shingle.router"
	Shard   attribute.Key = "shingle.shard"
	Record  attribute.Key = "shingle.record"
	Outcome attribute.Key = "shingle.outcome"
)

const traceparentHeader = "traceparent"

// Child starts a span beneath that of ctx, if that one is sampled. So code in the middle of
// a trace needs no tracer, and starts no trace of its own.
func Child(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	parent := trace.SpanFromContext(ctx)
	if !parent.SpanContext().IsSampled() {
		return ctx, noop.Span{}
	}
	return parent.TracerProvider().Tracer(scope).Start(ctx, name, options...)
}

// Traceparent returns the span of ctx in W3C's form, or "" unless it is sampled.
func Traceparent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return ""
	}
	carrier := make(propagation.MapCarrier)
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparentHeader]
}

// Join starts a span beneath another process's, if there is a tracer and a traceparent.
func Join(ctx context.Context, tracer trace.Tracer, traceparent, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if tracer == nil || traceparent == "" {
		return ctx, noop.Span{}
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceparentHeader: traceparent})
	return tracer.Start(ctx, name, append(options, trace.WithSpanKind(trace.SpanKindServer))...)
}

// End ends a span, as a failure if there is an error, whose text must be fit to be seen.
func End(span trace.Span, err error) {
	if err != nil && span.IsRecording() {
		span.SetStatus(codes.Error, err.Error())
	}
	span.End()
}

// A Lookup is the note that either end of a link keeps of a subscription's first answer. It
// becomes a span only if the request that it was for turns out to be worth a trace.
type Lookup struct {
	Asked time.Time
	// Answered and Outcome are zero until there is an answer.
	Answered time.Time
	Outcome  string
}

// KeptLookups is how many of those notes are sure to be kept at one end of a link.
const KeptLookups = 4096

// Answer notes an answer, and reports whether it is the first to a lookup, which may be nil.
// "Cannot tell" is not one.
func (l *Lookup) Answer(known, found bool) bool {
	if l == nil || l.Outcome != "" || !known {
		return false
	}
	l.Answered, l.Outcome = time.Now(), "absent"
	if found {
		l.Outcome = "found"
	}
	return true
}

// End ends the span of a lookup when that was answered, or else now.
func (l *Lookup) End(span trace.Span) {
	span.SetAttributes(Outcome.String(cmp.Or(l.Outcome, "pending")))
	span.End(trace.WithTimestamp(l.Answered))
}
