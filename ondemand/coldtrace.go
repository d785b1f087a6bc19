package ondemand

import (
	"context"
	"slices"
	"strings"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// typeNames are what metrics and spans call the types of resource.
var typeNames = map[string]string{
	render.ListenerType: "listener",
	render.ScopeType:    "scope",
	render.TableType:    "table",
	render.ClusterType:  "cluster",
	render.HostType:     "host",
	render.SecretType:   "secret",
}

// A coldTracer writes the trace of a cold request once that is over, from the times that were
// noted on the way. Only then is it known whether the name was junk, of which anybody can send
// any amount, so each outcome has an allowance of its own. It is safe for concurrent use.
type coldTracer struct {
	tracer     trace.Tracer
	lookups    func(context.Context, hostname.Name, time.Time)
	allowances [outcomes]*rate.Limiter
}

// newColdTracer returns nil if c has no tracer.
func newColdTracer(c ServerConfig) *coldTracer {
	if c.Tracer == nil {
		return nil
	}
	return &coldTracer{tracer: c.Tracer, lookups: c.TraceLookups, allowances: [outcomes]*rate.Limiter{
		served:   rate.NewLimiter(20, 100),
		refused:  rate.NewLimiter(1, 10),
		rejected: rate.NewLimiter(1, 10),
	}}
}

// hasRoom reports whether a request with an outcome could be traced now.
func (t *coldTracer) hasRoom(o outcome, now time.Time) bool {
	return t != nil && t.allowances[o].TokensAt(now) >= 1
}

func (t *coldTracer) trace(ctx context.Context, envoy string, request cold, now time.Time) {
	if !t.hasRoom(request.outcome, now) {
		return
	}
	ctx, span := t.tracer.Start(ctx, "cold request", trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(request.asked),
		trace.WithAttributes(telemetry.Envoy.String(envoy), telemetry.Outcome.String(request.outcome.String()),
			attribute.String("shingle.hostname", request.hostname()), attribute.String("shingle.resource", request.resource())))
	defer span.End(trace.WithTimestamp(now))
	if !span.SpanContext().IsSampled() {
		return
	}
	t.allowances[request.outcome].ReserveN(now, 1)
	if name, ok := hostname.FromWire(request.hostname()); ok && t.lookups != nil {
		t.lookups(ctx, name, request.asked)
	}
	for _, response := range request.responses {
		response.trace(ctx, now)
	}
	if request.outcome == rejected {
		span.SetStatus(codes.Error, "Envoy rejected the answer")
	}
}

func (w want) hostname() string {
	if name, ok := render.ParseMiss(w.name); ok && w.isHost {
		return name.String()
	}
	return w.name
}

// needed returns those of a flush's responses, which end with a request's answer, that it had
// to wait for: any new clusters and route tables, its stub, and that answer.
func needed(request cold, responses []*delta.Response) (its []*delta.Response) {
	last := len(responses) - 1
	if request.outcome == served {
		name, _ := hostname.FromWire(request.hostname())
		isItsStub := func(r *discoveryv3.Resource) bool { return strings.HasSuffix(r.GetName(), "/"+name.String()) }
		isSite := func(r *discoveryv3.Resource) bool { return render.IsSiteTable(r.GetName()) }
		for _, r := range responses[:last] {
			if r.GetTypeUrl() == render.ClusterType || r.GetTypeUrl() == render.TableType && slices.ContainsFunc(r.GetResources(), isSite) ||
				r.GetTypeUrl() == render.HostType && slices.ContainsFunc(r.GetResources(), isItsStub) {
				its = append(its, r)
			}
		}
	}
	return append(its, responses[last])
}

// A transit is the time from a response until Envoy's answer to it.
type transit struct {
	typeURL        string
	sent, answered time.Time
	rejection      string
}

func (t *transit) settle(req *delta.Request, now time.Time) {
	t.answered = now
	if req.GetErrorDetail() != nil {
		t.rejection = delta.RejectionReason(req)
	}
}

func (t *transit) trace(ctx context.Context, now time.Time) {
	_, span := telemetry.Child(ctx, "send "+typeNames[t.typeURL], trace.WithSpanKind(trace.SpanKindClient), trace.WithTimestamp(t.sent))
	answer := "ack"
	switch {
	case t.answered.IsZero():
		answer = "pending"
	case t.rejection != "":
		answer, now = "nack", t.answered
		span.SetStatus(codes.Error, t.rejection)
	default:
		now = t.answered
	}
	span.SetAttributes(telemetry.Outcome.String(answer))
	span.End(trace.WithTimestamp(now))
}
