package flood

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	// resourceTypes is how many first requests a stream has.
	resourceTypes = 5
	// calm is how long a stream is left silent before it is cut.
	calm = 200 * time.Millisecond
	// reconnectTimeout is far more than Envoy needs.
	reconnectTimeout = time.Minute
)

type (
	xdsRequest  = discoveryv3.DeltaDiscoveryRequest
	envoyStream = discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer
	shardStream = discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesClient
)

// A tap passes one Envoy's xDS stream to a shard, so that what Envoy asks for and what it
// holds are known without taking Shingle's word.
type tap struct {
	discoveryv3.UnimplementedAggregatedDiscoveryServiceServer
	shard netip.AddrPort
	// fetched is called with the SNI or Host of each thing that Envoy lacks and asks for.
	fetched func(name string)
	cuts    chan cut
	streams atomic.Int64 // how many the shard has been asked for

	mu   sync.Mutex // held while Envoy has a stream
	up   *upstream
	last cut // that ended the last stream
}

// A cut ends Envoy's stream.
type cut struct {
	// hidden joins Envoy's next stream to the one that the shard has, less its first
	// requests. The shard then knows of no reconnect, and gets no fresh start from it.
	hidden bool
	first  chan<- []*xdsRequest // takes the next stream's first requests
}

// An upstream is a stream to the shard.
type upstream struct {
	shardStream
	conn      *grpc.ClientConn
	responses chan *discoveryv3.DeltaDiscoveryResponse // closed when it ends
	unacked   atomic.Int64
	sending   sync.Mutex // held by the goroutine that passes requests on
}

// startTap returns a tap on a shard, and the address that Envoy is to use.
func startTap(r *rig.Rig, shard netip.AddrPort, fetched func(string)) (*tap, string, error) {
	t := &tap{shard: shard, fetched: fetched, cuts: make(chan cut)}
	addr, err := r.ServeXDS(t)
	return t, addr, err
}

// reconnect cuts Envoy's stream, and returns the first request of each type on its next.
// No visitor may be waiting during one that is hidden.
func (t *tap) reconnect(ctx context.Context, hidden bool) ([]*xdsRequest, error) {
	ctx, cancel := context.WithTimeout(ctx, reconnectTimeout)
	defer cancel()
	first := make(chan []*xdsRequest, 1)
	for cuts := t.cuts; ; cuts = nil {
		select {
		case cuts <- cut{hidden, first}:
		case requests := <-first:
			return requests, nil
		case <-ctx.Done():
			return nil, fmt.Errorf("make Envoy reconnect: %w", ctx.Err())
		}
	}
}

func (t *tap) DeltaAggregatedResources(envoy envoyStream) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before := t.last
	t.last = cut{}
	if !before.hidden {
		t.up, err = t.dial()
		if err != nil {
			return err
		}
	}
	go t.passRequests(envoy, t.up, before)
	t.last, err = t.passResponses(envoy, t.up)
	if !t.last.hidden {
		t.up.conn.Close()
	}
	return err
}

// dial makes a connection for each stream, as a shard ends the connection of a stream that has ended.
func (t *tap) dial() (*upstream, error) {
	conn, err := grpc.NewClient(t.shard.String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))
	if err != nil {
		return nil, err
	}
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).DeltaAggregatedResources(context.Background())
	if err != nil {
		conn.Close()
		return nil, err
	}
	t.streams.Add(1)
	up := &upstream{shardStream: stream, conn: conn, responses: make(chan *discoveryv3.DeltaDiscoveryResponse)}
	go func() {
		defer close(up.responses)
		for resp, err := stream.Recv(); err == nil; resp, err = stream.Recv() {
			select {
			case up.responses <- resp:
			case <-stream.Context().Done():
			}
		}
	}()
	return up, nil
}

// passResponses returns when either side's stream ends, or with a cut that is due.
func (t *tap) passResponses(envoy envoyStream, up *upstream) (cut, error) {
	var asked cut
	var tick <-chan time.Time
	for silent := false; ; {
		select {
		case resp, ok := <-up.responses:
			if !ok {
				return cut{}, status.Error(codes.Unavailable, "the shard ended the stream")
			}
			silent = false
			up.unacked.Add(1)
			if err := envoy.Send(resp); err != nil {
				return cut{}, err
			}
		case asked = <-t.cuts:
			tick = time.Tick(calm)
		case <-tick:
			if silent { // so nothing is lost with the stream
				return asked, status.Error(codes.Unavailable, "cut by the tap")
			}
			silent = up.unacked.Load() == 0
		case <-envoy.Context().Done():
			return cut{}, envoy.Context().Err()
		}
	}
}

// passRequests runs until either side's stream ends. The one before ended in c.
func (t *tap) passRequests(envoy envoyStream, up *upstream, c cut) {
	up.sending.Lock()
	defer up.sending.Unlock()
	var first []*xdsRequest
	seen := make(map[string]bool)
	for req, err := envoy.Recv(); err == nil; req, err = envoy.Recv() {
		if !seen[req.GetTypeUrl()] {
			seen[req.GetTypeUrl()] = true
			first = append(first, req)
			if len(first) == resourceTypes && c.first != nil {
				c.first <- first
			}
			if c.hidden {
				continue
			}
		} else {
			t.note(req)
		}
		if req.GetResponseNonce() != "" {
			up.unacked.Add(-1)
		}
		if up.Send(req) != nil {
			return
		}
	}
}

func (t *tap) note(req *xdsRequest) {
	if kind := req.GetTypeUrl(); kind == render.SecretType || kind == render.HostType {
		for _, name := range req.GetResourceNamesSubscribe() {
			if missed, ok := render.ParseMiss(name); ok {
				name = missed.String()
			}
			t.fetched(name)
		}
	}
}

// A listing is what Envoy says of itself when it reconnects.
type listing struct {
	Bytes int `json:"bytes"`
	Hosts int `json:"hosts"`
	// Junk counts the mentions of names that do not exist.
	Junk int `json:"junk"`
}

func listingOf(first []*xdsRequest) (l listing) {
	for _, req := range first {
		l.Bytes += proto.Size(req)
		for _, name := range req.GetResourceNamesSubscribe() {
			l.Junk += strings.Count(name, junkMark)
		}
		for name := range req.GetInitialResourceVersions() {
			if strings.Contains(name, junkMark) {
				l.Junk++
			} else if req.GetTypeUrl() == render.HostType && !strings.HasPrefix(name, render.MissTable) && !strings.HasSuffix(name, "*") {
				l.Hosts++
			}
		}
	}
	return l
}
