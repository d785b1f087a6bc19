package swarm

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	// handshakes is how many an Envoy has waiting at a time, as it loads its names.
	handshakes = 16
	// connectTimeout allows for a server that a thousand Envoys dial at once.
	connectTimeout = 2 * time.Minute
)

// settings are those of an Envoy that never has to evict.
var settings = render.Settings{
	HTTPS: netip.MustParseAddrPort("127.0.0.1:443"), PublicHTTPSPort: 443,
	Tables: render.DefaultTables, Budget: render.MaxBudget, IdleTimeout: 24 * time.Hour,
}

type (
	request  = discoveryv3.DeltaDiscoveryRequest
	response = discoveryv3.DeltaDiscoveryResponse
	stream   = discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
)

// An envoy is a simulated Envoy. One goroutine drives it, and another reads its stream.
type envoy struct {
	swarm      *swarm
	id, server string
	// It is the first on its server to hold the novel names.
	novel, common []string
	disconnect    func()
	progress      chan struct{} // receives when something that was due has come

	mu sync.Mutex // guards the rest, and sending
	holdings
	stream stream
}

func newEnvoy(s *swarm, id, server string) *envoy {
	return &envoy{swarm: s, id: id, server: server, disconnect: func() {}, progress: make(chan struct{}, 1), holdings: newHoldings(&s.bodies)}
}

// connect opens a stream, lists what e holds, and returns once it has all that it asked for.
func (e *envoy) connect(ctx context.Context) error {
	conn, err := grpc.NewClient(e.server, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: connectTimeout}), grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return err
	}
	streamCtx, cancel := context.WithCancel(ctx)
	var reader sync.WaitGroup
	e.disconnect = sync.OnceFunc(func() { cancel(); conn.Close(); reader.Wait() })
	rpc, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(streamCtx)
	if err != nil {
		return err
	}

	e.mu.Lock()
	e.stream = rpc
	requests := e.introduce()
	requests[0].Node = &corev3.Node{Id: e.id, Metadata: settings.Metadata()}
	e.send(requests...)
	e.mu.Unlock()
	reader.Go(func() {
		if err := e.read(rpc); streamCtx.Err() == nil {
			e.swarm.fail(fmt.Errorf("%s: %w", e.id, err))
		}
	})
	return e.await(ctx, 0)
}

// reconnect connects again, having lost a certificate that a visitor is now waiting for.
func (e *envoy) reconnect(ctx context.Context) error {
	name := slices.Max(slices.Collect(maps.Keys(e.versions[render.SecretType])))
	delete(e.versions[render.SecretType], name)
	e.due[resource{render.SecretType, name}], e.patient = true, true
	return e.connect(ctx)
}

// send leaves errors to read, which is told the cause.
func (e *envoy) send(requests ...*request) {
	for _, req := range requests {
		_ = e.stream.Send(req)
	}
}

func (e *envoy) read(rpc stream) error {
	for {
		resp, err := rpc.Recv()
		if err != nil {
			return fmt.Errorf("its stream ended: %w", err)
		}
		e.swarm.responses.Add(1)
		e.mu.Lock()
		requests, err := e.apply(resp)
		e.send(requests...)
		e.mu.Unlock()
		if err != nil {
			return err
		}
		wake.Signal(e.progress)
	}
}

// load asks for each name's certificate, as a handshake would, and waits for them all.
func (e *envoy) load(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := e.await(ctx, 2*(handshakes-1)); err != nil { // each is due a stub as well
			return err
		}
		e.mu.Lock()
		e.due[resource{render.SecretType, name}], e.due[stubOf(name)] = true, true
		e.send(&request{TypeUrl: render.SecretType, ResourceNamesSubscribe: []string{name}})
		e.mu.Unlock()
	}
	return e.await(ctx, 0)
}

func (e *envoy) expectEdit(name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.due[stubOf(name)] = true
}

func (e *envoy) retried() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.retries
}

// await returns once at most n resources are due.
func (e *envoy) await(ctx context.Context, n int) error {
	for {
		e.mu.Lock()
		due := len(e.due)
		e.mu.Unlock()
		if due <= n {
			return nil
		}
		select {
		case <-e.progress:
		case <-ctx.Done():
			return fmt.Errorf("%d resources have not come: %w", due, ctx.Err())
		}
	}
}
