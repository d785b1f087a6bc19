package ondemand_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/service/endpoint/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/structpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/ondemand/delta"
	"github.com/shingle-proxy/shingle/ondemand/envoymodel"
)

// A server is a Server on real gRPC.
type server struct {
	*ondemand.Server
	t          *testing.T
	source     *source
	ready      chan struct{}
	addr       string
	metrics    *telemetry.Metrics
	verdicts   chan *model.Verdict
	attendance attendance
	cutOff     atomic.Bool
	// stop ends the server and returns its log.
	stop func() string
}

func startServer(t *testing.T) *server {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	s := &server{t: t, source: newSource(), ready: make(chan struct{}), addr: l.Addr().String(), metrics: telemetry.NewMetrics(), verdicts: make(chan *model.Verdict, 100)}
	s.attendance = make(attendance, 100)
	s.Server = ondemand.NewServer(ondemand.ServerConfig{
		Source: s.source, Ready: s.ready, Report: func(v *model.Verdict) { s.verdicts <- v }, Meter: s.metrics.Meter,
		Attendance: s.attendance, Isolation: func() model.Isolation {
			if s.cutOff.Load() {
				return model.IsolatedPartial
			}
			return model.InTouch
		},
		Log: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- s.Serve(ctx, l, insecure.NewCredentials()) }()
	s.stop = sync.OnceValue(func() string {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("Serve: %v", err)
		}
		return log.String()
	})
	t.Cleanup(func() { s.stop() })
	return s
}

func inTouch() model.Isolation { return model.InTouch }

// An attendance receives "arrived" or "departed", and an instance.
type attendance chan [2]string

func (a attendance) Arrived(e *shinglev1.Envoy)  { a <- [2]string{"arrived", e.GetInstance()} }
func (a attendance) Departed(e *shinglev1.Envoy) { a <- [2]string{"departed", e.GetInstance()} }

func node(id string, minor uint32) *corev3.Node {
	shingle := &structpb.Struct{Fields: map[string]*structpb.Value{"https_address": structpb.NewStringValue("127.0.0.1:443")}}
	return &corev3.Node{
		Id:            id,
		UserAgentName: "envoy",
		UserAgentVersionType: &corev3.Node_UserAgentBuildVersion{
			UserAgentBuildVersion: &corev3.BuildVersion{Version: &typev3.SemanticVersion{MajorNumber: 1, MinorNumber: minor, Patch: 3}},
		},
		Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{"shingle": structpb.NewStructValue(shingle)}},
	}
}

type client struct {
	t   *testing.T
	rpc discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
	// typeURL is that of the responses that the test sees. All others are accepted.
	typeURL string
}

// dial opens a stream, on a connection of its own, and sends the first request and those that open the frame.
func (s *server) dial(first *delta.Request) *client {
	s.t.Helper()
	conn, err := grpc.NewClient(s.addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithStaticStreamWindowSize(64<<10)) // so that a client that stops reading soon blocks the server
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { conn.Close() })
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	s.t.Cleanup(cancel)
	rpc, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx)
	if err != nil {
		s.t.Fatal(err)
	}
	scopes := &delta.Request{TypeUrl: render.ScopeType, InitialResourceVersions: map[string]string{render.EntryTable: "1"}}
	for _, req := range []*delta.Request{first, scopes, {TypeUrl: render.HostType}} {
		rpc.Send(req) //nolint:errcheck // Recv says why.
	}
	return &client{s.t, rpc, first.GetTypeUrl()}
}

func subscribe(n *corev3.Node, secrets ...string) *delta.Request {
	return &delta.Request{Node: n, TypeUrl: render.SecretType, ResourceNamesSubscribe: secrets}
}

func (c *client) recv() *delta.Response {
	c.t.Helper()
	for {
		resp, err := c.rpc.Recv()
		if err != nil {
			c.t.Fatal(err)
		}
		if resp.GetTypeUrl() == c.typeURL {
			return resp
		}
		c.answer(resp, "")
	}
}

// answer accepts a response, or with a reason rejects it.
func (c *client) answer(resp *delta.Response, reason string) {
	c.t.Helper()
	req := &delta.Request{TypeUrl: resp.GetTypeUrl(), ResponseNonce: resp.GetNonce()}
	if reason != "" {
		req.ErrorDetail = &statuspb.Status{Message: reason}
	}
	if err := c.rpc.Send(req); err != nil {
		c.t.Fatal(err)
	}
}

func (s *server) wait(ctx context.Context, name string) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := s.Wait(ctx, model.Change{Key: model.Key{Kind: model.KindDomain, ID: name}})
		result <- err
	}()
	return result
}

func (s *server) scrape() string {
	page := httptest.NewRecorder()
	s.metrics.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

func TestRefusedEnvoysAreToldWhy(t *testing.T) {
	s := startServer(t)
	refused := func(n *corev3.Node, code codes.Code, reason string) {
		t.Helper()
		if _, err := s.dial(subscribe(n, "a.test")).rpc.Recv(); status.Code(err) != code || !strings.Contains(err.Error(), reason) {
			t.Errorf("got %v, want %v with %q", err, code, reason)
		}
	}
	refused(node("early", 40), codes.Unavailable, "still loading")
	close(s.ready)
	refused(node("old", 39), codes.FailedPrecondition, "this is Envoy 1.39.3, and Shingle needs 1.40 or later")
	refused(&corev3.Node{Id: "bare"}, codes.FailedPrecondition, "https_address is missing; `shingle envoy bootstrap`")
	if log := s.stop(); !strings.Contains(log, `msg="refused an Envoy" envoy=old`) {
		t.Errorf("the refusal is not in the log:\n%s", log)
	}
}

func TestAConnectionCarriesNoStreamAfterARefusal(t *testing.T) {
	s := startServer(t)
	var dials atomic.Int32
	conn, err := grpc.NewClient(s.addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	for refusals := int32(0); refusals < 3; {
		rpc, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(t.Context(), grpc.WaitForReady(true))
		if err == nil {
			_, err = rpc.Recv()
		}
		if strings.Contains(err.Error(), "still loading") {
			refusals++
		}
	}
	if n := dials.Load(); n < 3 {
		t.Errorf("three streams were refused on %d connections", n)
	}
}

func TestAClientThatStopsReadingHoldsUpNobody(t *testing.T) {
	const edits = 10_000
	s := startServer(t)
	close(s.ready)
	version := func(i int) delta.Entry {
		return served("x", fmt.Sprintf("%500d", i), i)
	}
	s.source.set("a.test", version(0))
	stuck, healthy := s.dial(subscribe(node("stuck", 40), "a.test")), s.dial(subscribe(node("healthy", 40), "a.test"))
	stuck.answer(stuck.recv(), "")
	healthy.answer(healthy.recv(), "")

	for i := 1; i <= edits; i++ {
		entry := version(i)
		s.source.set("a.test", entry)
		if i%10 == 0 {
			if err := stuck.rpc.Send(subscribe(nil, "a.test")); err != nil {
				t.Fatal(err)
			}
		}
		resp := healthy.recv()
		if envoymodel.HashOf(resp.GetResources()[0]) != entry.Secret.Hash {
			t.Fatalf("the healthy client did not get edit %d", i)
		}
		healthy.answer(resp, "")
	}

	// What the other was spared was merged, not queued.
	for received := 1; ; received++ {
		resp := stuck.recv()
		stuck.answer(resp, "")
		if envoymodel.HashOf(resp.GetResources()[0]) == version(edits).Secret.Hash {
			break
		}
		if received > edits/10 {
			t.Fatalf("the stuck client has been sent %d versions, and not yet the last", received)
		}
	}
}

func TestAReconnectMayListMoreThanGRPCUsuallyTakes(t *testing.T) {
	s := startServer(t)
	close(s.ready)
	first := subscribe(node("full", 40))
	first.InitialResourceVersions = make(map[string]string)
	for i := range 20_000 {
		name := fmt.Sprintf("%060d.%060d.test", i, i)
		first.ResourceNamesSubscribe, first.InitialResourceVersions[name] = append(first.ResourceNamesSubscribe, name), "old"
	}
	c := s.dial(first)
	for removed := 0; removed < len(first.GetResourceNamesSubscribe()); {
		resp := c.recv()
		c.answer(resp, "")
		removed += len(resp.GetRemovedResources())
	}
}

func TestWait(t *testing.T) {
	s := startServer(t)
	close(s.ready)
	s.source.set("a.test", served("x", "one", 1))
	quick, slow := s.dial(subscribe(node("quick", 40), "a.test")), s.dial(subscribe(node("slow", 40), "a.test"))
	quick.answer(quick.recv(), "")
	slow.answer(slow.recv(), "")
	if err := errors.Join(<-s.wait(t.Context(), "a.test"), <-s.wait(t.Context(), "not-held.test")); err != nil {
		t.Fatalf("with nothing to wait for: %v", err)
	}

	s.source.set("a.test", served("x", "two", 2))
	quick.answer(quick.recv(), "")
	unanswered := slow.recv()
	if err := s.timeOutWaiting("a.test"); !slices.Contains(err.Envoys, "slow") {
		t.Fatalf("with an Envoy that has not answered: %v", err)
	}
	result := s.wait(t.Context(), "a.test")
	slow.answer(unanswered, "")
	if err := <-result; err != nil {
		t.Fatalf("once it has: %v", err)
	}

	s.source.set("a.test", served("x", "three", 3))
	quick.answer(quick.recv(), "")
	slow.recv()
	if err := slow.rpc.CloseSend(); err != nil {
		t.Fatal(err)
	}
	if err := <-s.wait(t.Context(), "a.test"); err != nil {
		t.Fatalf("once it has left: %v", err)
	}
}

func TestAnEnvoyKeepsItsInstanceFromStreamToStream(t *testing.T) {
	s := startServer(t)
	close(s.ready)
	edge := node("edge", 40)
	edge.GetMetadata().GetFields()["shingle"].GetStructValue().Fields["extended"] = structpb.NewBoolValue(true)
	first := s.dial(&delta.Request{Node: edge, TypeUrl: render.ClusterType})
	clusters := first.recv()
	first.answer(clusters, "")
	own := first.recv()
	arrived := <-s.attendance
	if instances, err := s.Wait(t.Context(), model.Change{Key: model.Key{Kind: model.KindDomain, ID: "a.test"}}); err != nil || !slices.Equal(instances, arrived[1:]) {
		t.Errorf("a wait has heard from %v, %v; want %v", instances, err, arrived)
	}

	held := map[string]string{render.InstanceCluster: clusters.GetResources()[0].GetVersion()}
	for _, r := range own.GetResources() {
		held[r.GetName()] = r.GetVersion()
	}
	second := s.dial(&delta.Request{Node: edge, TypeUrl: render.ClusterType, InitialResourceVersions: held})
	if again := <-s.attendance; again != arrived {
		t.Errorf("it came as %v, and then as %v", arrived, again)
	}
	if resp := second.recv(); len(resp.GetResources())+len(resp.GetRemovedResources()) > 0 {
		t.Errorf("its instance cluster is changed: %v", resp)
	}
}

func TestOnlyTheResetOfALifelineIsAGoodbye(t *testing.T) {
	s := startServer(t)
	close(s.ready)
	open := func(ctx context.Context, instance string) net.Conn {
		t.Helper()
		tcp, err := net.Dial("tcp", s.addr)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := grpc.NewClient(s.addr, grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return tcp, nil }))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		rpc, err := endpointv3.NewEndpointDiscoveryServiceClient(conn).DeltaEndpoints(ctx)
		if err == nil {
			err = rpc.Send(&delta.Request{Node: node("edge", 40), ResourceNamesSubscribe: []string{instance}})
		}
		if err == nil {
			_, err = rpc.Recv()
		}
		if err != nil {
			t.Fatal(err)
		}
		return tcp
	}
	open(t.Context(), "stays")
	open(t.Context(), "cut").Close()
	ctx, reset := context.WithCancel(t.Context())
	open(ctx, "stops")
	reset()
	if got := <-s.attendance; got != [2]string{"departed", "stops"} {
		t.Errorf("after a goodbye: %v", got)
	}
	s.stop()
	if len(s.attendance) > 0 {
		t.Errorf("a lifeline that was not reset counts as %v", <-s.attendance)
	}
}

func TestAServerThatIsCutOffLetsGoOfALifeline(t *testing.T) {
	s := startServer(t)
	close(s.ready)
	conn, err := grpc.NewClient(s.addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	rpc, err := endpointv3.NewEndpointDiscoveryServiceClient(conn).DeltaEndpoints(t.Context())
	if err == nil {
		err = rpc.Send(&delta.Request{Node: node("edge", 40), ResourceNamesSubscribe: []string{"elsewhere"}})
	}
	if err == nil {
		_, err = rpc.Recv()
	}
	if err != nil {
		t.Fatal(err)
	}
	s.cutOff.Store(true)
	if _, err := rpc.Recv(); !strings.Contains(status.Convert(err).Message(), "cut off") || len(s.attendance) > 0 {
		t.Errorf("the lifeline ends with %v, after %d goodbyes", err, len(s.attendance))
	}
}

func TestWaitCoversAnEnvoyThatHasYetToSayWhatItHolds(t *testing.T) {
	s := startServer(t)
	close(s.ready)
	s.source.set("a.test", served("x", "new", 2))
	c := s.dial(&delta.Request{Node: node("back", 40), TypeUrl: render.ClusterType})
	clusters := c.recv()
	result := s.wait(t.Context(), "a.test")
	if err := s.timeOutWaiting("a.test"); !slices.Equal(err.Envoys, []string{"back"}) {
		t.Fatalf("before it has listed its secrets: %v", err)
	}

	listing := subscribe(nil, "a.test")
	listing.InitialResourceVersions = map[string]string{"a.test": "old"}
	if err := c.rpc.Send(listing); err != nil {
		t.Fatal(err)
	}
	c.answer(clusters, "")
	c.typeURL = render.SecretType
	c.answer(c.recv(), "no good")
	if rejected := new(model.RejectedError); !errors.As(<-result, &rejected) {
		t.Error("the wait ended without Envoy's answer")
	}
}

// timeOutWaiting returns the first timeout of a wait that gets as far as naming Envoys.
func (s *server) timeOutWaiting(name string) (lag *model.LagError) {
	s.t.Helper()
	for lag == nil || len(lag.Envoys) == 0 {
		ctx, cancel := context.WithTimeout(s.t.Context(), 50*time.Millisecond)
		err := <-s.wait(ctx, name)
		cancel()
		if !errors.As(err, &lag) {
			s.t.Fatalf("the wait did not time out: %v", err)
		}
	}
	return lag
}

func TestARejectionThatQuotesTheKeyIsCleaned(t *testing.T) {
	pair := certstest.SelfSigned(t, certstest.Spec{Names: []string{"a.test"}})
	s := startServer(t)
	close(s.ready)
	s.source.set("a.test", served("x", "one", 1))
	c := s.dial(subscribe(node("talkative", 40), "a.test"))
	c.answer(c.recv(), "")

	body := strings.Split(pair.KeyPEM, "\n")
	der, err := base64.StdEncoding.DecodeString(strings.Join(body[1:len(body)-2], ""))
	if err != nil {
		t.Fatal(err)
	}
	entry := served("x", "", 2)
	entry.Secret = render.Secret(certs.Bundle{Leaf: pair.Cert.Raw, Key: der})
	s.source.set("a.test", entry)
	resp := c.recv()
	c.answer(resp, fmt.Sprintf("cannot load %s, or %x, in %v", pair.KeyPEM, der, resp))

	var rejected *model.RejectedError
	if err := <-s.wait(t.Context(), "a.test"); !errors.As(err, &rejected) || rejected.Envoy != "talkative" {
		t.Fatalf("Wait: %v", err)
	}
	for where, text := range map[string]string{"error": rejected.Error(), "verdict": (<-s.verdicts).String(), "metric": s.scrape(), "log": s.stop()} {
		if !strings.Contains(text, "cannot load") {
			t.Errorf("the %s lacks the reason: %s", where, text)
		}
		if strings.Contains(text, body[1][48:]) || strings.Contains(text, body[2][:16]) || strings.Contains(text, fmt.Sprintf("%x", der[36:44])) {
			t.Errorf("the %s has the key: %s", where, text)
		}
	}
}
