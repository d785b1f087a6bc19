package e2e

import (
	"context"
	"maps"
	"net/netip"
	"sync"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/ondemand/delta"
	"github.com/shingle-proxy/shingle/ondemand/envoymodel"
)

// A mockEnvoy is the model of Envoy on a real stream, with one table. It can refuse what
// the real one never would.
type mockEnvoy struct {
	rpc discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient

	mu       sync.Mutex
	model    *envoymodel.Envoy
	received map[string]int
}

func newMockEnvoy(t *testing.T, xds netip.AddrPort, refused ...string) *mockEnvoy {
	t.Helper()
	conn := must(grpc.NewClient(xds.String(), grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	ctx, cancel := context.WithCancel(t.Context())
	m := &mockEnvoy{
		rpc:      must(discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(ctx))(t),
		model:    envoymodel.New(t, render.Settings{Tables: 1}),
		received: make(map[string]int),
	}
	for _, name := range refused {
		m.model.RefusesNames[name] = true
	}
	opening := m.model.Connect()
	opening[0].Node = new(corev3.Node)
	check(t, protojson.Unmarshal([]byte(`{"id": "mock", "metadata": {"shingle": {"https_address": "127.0.0.1:443", "tables": 1}}}`), opening[0].GetNode()))
	m.send(opening)

	var reader sync.WaitGroup
	reader.Go(m.read)
	t.Cleanup(func() { cancel(); reader.Wait(); conn.Close() })
	return m
}

func (m *mockEnvoy) send(requests []*delta.Request) {
	for _, req := range requests {
		m.rpc.Send(req) //nolint:errcheck // What is then missing fails the test.
	}
}

func (m *mockEnvoy) read() {
	for resp, err := m.rpc.Recv(); err == nil; resp, err = m.rpc.Recv() {
		m.mu.Lock()
		for _, r := range resp.GetResources() {
			m.received[r.GetName()]++
		}
		m.send(m.model.Apply(resp))
		m.mu.Unlock()
	}
}

func (m *mockEnvoy) handshake(names ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range names {
		m.send(m.model.Need(render.SecretType, name))
	}
}

// sent returns how often each resource has been.
func (m *mockEnvoy) sent() map[string]int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.received)
}

// flood asks for all of names in one request.
func (m *mockEnvoy) flood(names []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, name := range names {
		m.model.Need(render.SecretType, name)
	}
	m.send([]*delta.Request{{TypeUrl: render.SecretType, ResourceNamesSubscribe: names}})
}

// waiting returns how many handshakes have not been answered.
func (m *mockEnvoy) waiting() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.model.Waiting[render.SecretType])
}
