package ondemand

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

func newTestColds(tracer trace.Tracer) (*colds, *telemetry.Metrics) {
	page := telemetry.NewMetrics()
	return &colds{metrics: newMetrics(page.Meter, func() []*shinglev1.Envoy { return nil }), tracer: newColdTracer(ServerConfig{Tracer: tracer})}, page
}

// exchangeFor returns the messages of a handshake that ends in an outcome.
func exchangeFor(name, nonce string, o outcome) (subscribe *delta.Request, response []*delta.Response, answer *delta.Request) {
	subscribe = &delta.Request{TypeUrl: render.SecretType, ResourceNamesSubscribe: []string{name}}
	r, answer := &delta.Response{TypeUrl: render.SecretType, Nonce: nonce}, &delta.Request{TypeUrl: render.SecretType, ResponseNonce: nonce}
	if o == refused {
		r.RemovedResources = []string{name}
	} else {
		r.Resources = []*discoveryv3.Resource{{Name: name, Resource: new(anypb.Any)}}
	}
	if o == rejected {
		answer.ErrorDetail = &statuspb.Status{Message: "bad key"}
	}
	return subscribe, []*delta.Response{r}, answer
}

func TestJunkIsAllTimedButHardlyTraced(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	c, page := newTestColds(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.AlwaysSample()), sdktrace.WithSpanProcessor(spans)).Tracer(""))
	began := time.Now()
	for i := range 5000 {
		o := refused
		switch i {
		case 4000:
			o = served
		case 4001:
			o = rejected
		}
		subscribe, response, answer := exchangeFor(fmt.Sprintf("n%d.test", i), strconv.Itoa(i), o)
		c.received(t.Context(), subscribe, began)
		c.sending(response, began.Add(time.Millisecond))
		c.received(t.Context(), answer, began.Add(30*time.Millisecond))
	}

	traces := make(map[string]int)
	for _, span := range spans.Ended() {
		for _, a := range span.Attributes() {
			if a.Key == telemetry.Outcome && span.Name() == "cold request" && span.EndTime().Sub(span.StartTime()) == 30*time.Millisecond {
				traces[a.Value.AsString()]++
			}
		}
	}
	if got, want := fmt.Sprint(traces), "map[refused:10 rejected:1 served:1]"; got != want {
		t.Errorf("the traces are %s, want %s", got, want)
	}
	reply := httptest.NewRecorder()
	page.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, want := range []string{
		`{outcome="refused",resource="secret",le="0.025"} 0`, `{outcome="refused",resource="secret",le="0.05"} 4998`,
		`{outcome="served",resource="secret",le="0.05"} 1`, `{outcome="rejected",resource="secret",le="0.05"} 1`,
	} {
		if !strings.Contains(reply.Body.String(), "shingle_cold_duration_seconds_bucket"+want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if n := c.open + len(c.waiting) + len(c.answered) + len(c.transits); n > 0 {
		t.Errorf("%d notes are left", n)
	}
}

func TestOnlySoManyColdRequestsAreTimedAndNoneThatEnvoyHolds(t *testing.T) {
	c, _ := newTestColds(nil)
	c.received(t.Context(), &delta.Request{
		TypeUrl: render.HostType, ResourceNamesSubscribe: []string{"*", "t0/held.test"}, InitialResourceVersions: map[string]string{"t0/held.test": "1"},
	}, time.Now())
	if c.open != 0 {
		t.Errorf("a reconnect counts as %d cold requests", c.open)
	}
	var names []string
	for i := range maxColds + 10 {
		names = append(names, strconv.Itoa(i))
	}
	c.received(t.Context(), &delta.Request{TypeUrl: render.SecretType, ResourceNamesSubscribe: names}, time.Now())
	if len(c.waiting) != maxColds {
		t.Errorf("%d are waiting", len(c.waiting))
	}
	c.received(t.Context(), &delta.Request{TypeUrl: render.SecretType, ResourceNamesUnsubscribe: names}, time.Now())
	c.received(t.Context(), &delta.Request{TypeUrl: render.SecretType, ResponseNonce: "1"}, time.Now())
	if c.waiting != nil {
		t.Error("the room that they took is kept")
	}
}

// BenchmarkColds shows what is added to a cold request.
func BenchmarkColds(b *testing.B) {
	for name, tracer := range map[string]trace.Tracer{"timed": nil, "traced": sdktrace.NewTracerProvider().Tracer("")} {
		b.Run(name, func(b *testing.B) {
			c, _ := newTestColds(tracer)
			subscribe, response, answer := exchangeFor("shop.test", "1", served)
			b.ReportAllocs()
			for b.Loop() {
				now := time.Now()
				c.received(b.Context(), subscribe, now)
				c.sending(response, now)
				c.received(b.Context(), answer, now)
			}
		})
	}
}
