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

	"github.com/shingle-proxy/shingle/internal/render"
	"github.com/shingle-proxy/shingle/ondemand"
)

// A mute is a stream, on fake time, whose Envoy asks for its clusters and says no more.
type mute struct {
	grpc.ServerStream
	ctx      context.Context
	first    *ondemand.Request
	answered *atomic.Int32
}

func (m *mute) Context() context.Context      { return m.ctx }
func (m *mute) Send(*ondemand.Response) error { m.answered.Add(1); return nil }
func (m *mute) Recv() (*ondemand.Request, error) {
	if first := m.first; first != nil {
		m.first = nil
		return first, nil
	}
	<-m.ctx.Done()
	return nil, m.ctx.Err()
}

func TestEnvoysAreLetInAndSentOffAFewAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ready := make(chan struct{})
		close(ready)
		s := ondemand.NewServer(ondemand.ServerConfig{Source: newSource(), Ready: ready, Meter: noop.Meter{}, Log: slog.New(slog.DiscardHandler)})
		var answered, sentOff atomic.Int32
		connect := func(id string) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			first := &ondemand.Request{Node: node(id, 40), TypeUrl: render.ClusterType}
			if status.Code(s.DeltaAggregatedResources(&mute{ctx: ctx, first: first, answered: &answered})) == codes.Unavailable {
				sentOff.Add(1)
			}
		}
		after := func(d time.Duration, count *atomic.Int32, want int32) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if got := count.Load(); got != want {
				t.Errorf("got %d Envoys, want %d", got, want)
			}
		}

		for i := range 20 {
			go connect(fmt.Sprint(i))
		}
		after(0, &answered, 8)
		after(time.Second, &answered, 16)
		after(time.Second, &answered, 20)
		if n := s.Shed(5); n != 0 {
			t.Errorf("%d Envoys that know of no other server were shed", n)
		}

		go s.Drain(t.Context())
		after(475*time.Millisecond, &sentOff, 10)
		after(time.Second, &sentOff, 20)
		connect("late")
		after(0, &sentOff, 21)
	})
}
