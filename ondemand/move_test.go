package ondemand_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/metric/noop"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/ondemand"
	"github.com/shingle-proxy/shingle/ondemand/delta"
)

// A mute is a stream, on fake time, whose Envoy asks for its clusters and says no more.
type mute struct {
	grpc.ServerStream
	ctx      context.Context
	first    *delta.Request
	answered *atomic.Int32
}

func (m *mute) Context() context.Context   { return m.ctx }
func (m *mute) Send(*delta.Response) error { m.answered.Add(1); return nil }
func (m *mute) Recv() (*delta.Request, error) {
	if first := m.first; first != nil {
		m.first = nil
		return first, nil
	}
	<-m.ctx.Done()
	return nil, m.ctx.Err()
}

func TestATurnLastsUntilTheEnvoysNamesAreFetched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ready, fetched, source := make(chan struct{}), make(chan struct{}), newSource()
		close(ready)
		var answered, admitted atomic.Int32
		source.fetching = func(ctx context.Context) {
			admitted.Add(1)
			select {
			case <-fetched:
			case <-ctx.Done():
			}
		}
		s := ondemand.NewServer(ondemand.ServerConfig{Source: source, Ready: ready, Isolation: inTouch, Meter: noop.Meter{}, Log: slog.New(slog.DiscardHandler)})
		held := map[string]string{render.MissCluster: "1"}
		for i := range 20 {
			// The nonce says that it has listed all that it holds.
			first := &delta.Request{Node: node(fmt.Sprint(i), 40), TypeUrl: render.ClusterType, ResponseNonce: "0", InitialResourceVersions: held}
			go s.DeltaAggregatedResources(&mute{ctx: t.Context(), first: first, answered: &answered}) //nolint:errcheck // It ends with the test.
		}

		after(t, 0, &answered, 20) // none waits for its turn to be served
		after(t, 4*time.Second, &admitted, 8)
		fetched <- struct{}{}
		after(t, 0, &admitted, 9)
		after(t, time.Second, &admitted, 16) // the rest of the first eight have had their time
	})
}

// after checks a count of Envoys once some fake time has passed.
func after(t *testing.T, d time.Duration, count *atomic.Int32, want int32) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if got := count.Load(); got != want {
		t.Errorf("got %d Envoys, want %d", got, want)
	}
}

func TestEnvoysAreSentOffAFewAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ready := make(chan struct{})
		close(ready)
		s := ondemand.NewServer(ondemand.ServerConfig{Source: newSource(), Ready: ready, Isolation: inTouch, Meter: noop.Meter{}, Log: slog.New(slog.DiscardHandler)})
		var answered, sentOff atomic.Int32
		connect := func(id string) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			first := &delta.Request{Node: node(id, 40), TypeUrl: render.ClusterType}
			if status.Code(s.DeltaAggregatedResources(&mute{ctx: ctx, first: first, answered: &answered})) == codes.Unavailable {
				sentOff.Add(1)
			}
		}

		for i := range 20 {
			go connect(fmt.Sprint(i))
		}
		after(t, 0, &answered, 20)
		if n := s.Shed(5); n != 0 {
			t.Errorf("%d Envoys that know of no other server were shed", n)
		}

		go s.Drain(t.Context())
		after(t, 475*time.Millisecond, &sentOff, 10)
		after(t, time.Second, &sentOff, 20)
		connect("late")
		after(t, 0, &sentOff, 21)
	})
}
