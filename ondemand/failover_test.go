package ondemand

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/shingle-proxy/shingle/internal/model"
)

// roam plays an Envoy that tries servers in turn for five minutes, and is on the first to begin
// with. It returns how long it spent on each.
func roam(isolations ...model.Isolation) []time.Duration {
	const step = 250 * time.Millisecond
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	servers, spent := make([]failover, len(isolations)), make([]time.Duration, len(isolations))
	on, connected, began := 0, true, start
	for now := start.Add(step); now.Sub(start) <= 5*time.Minute; now = now.Add(step) {
		for i := range servers {
			servers[i].observe(isolations[i], now)
		}
		if connected {
			connected = !servers[on].sendsAway("edge", began, now)
		} else {
			on = (on + 1) % len(servers)
			connected, began = servers[on].admits("edge", now), now
		}
		if connected {
			spent[on] += step
		}
	}
	return spent
}

func TestAnEnvoyEndsUpAtTheBestServerOrWhereItWas(t *testing.T) {
	const sound, stale, partial = model.InTouch, model.IsolatedStale, model.IsolatedPartial
	for _, tt := range []struct {
		servers []model.Isolation
		want    int
		least   time.Duration
	}{
		{[]model.Isolation{sound, sound}, 0, 300 * time.Second},
		{[]model.Isolation{partial, stale, sound}, 2, 299 * time.Second},
		{[]model.Isolation{stale, sound}, 1, 299 * time.Second},
		{[]model.Isolation{stale, stale, stale}, 0, 280 * time.Second},
		{[]model.Isolation{stale, partial}, 0, 280 * time.Second},
		{[]model.Isolation{partial, partial, partial}, 0, 270 * time.Second},
		{[]model.Isolation{partial, partial, stale}, 2, 280 * time.Second},
	} {
		for i, spent := range roam(tt.servers...) {
			if i == tt.want && spent < tt.least || i != tt.want && spent > 0 {
				t.Errorf("of servers %v, it spent %v on number %d; want at least %v on number %d, and none elsewhere", tt.servers, spent, i, tt.least, tt.want)
			}
		}
	}
}

func TestAWireCountsResetsHoweverTheBytesAreSplit(t *testing.T) {
	var sent bytes.Buffer
	sent.WriteString(http2.ClientPreface)
	frames := http2.NewFramer(&sent, nil)
	lookalike := bytes.Repeat([]byte{byte(http2.FrameRSTStream)}, 70_000)
	for _, err := range []error{
		frames.WriteSettings(), frames.WriteData(1, false, lookalike), frames.WritePing(false, [8]byte{}),
		frames.WriteRSTStream(1, http2.ErrCodeInternal),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, size := range []int{1, 2, 7, 9, 10, 4096, sent.Len()} {
		w := &wire{skip: len(http2.ClientPreface)}
		for chunk := range slices.Chunk(sent.Bytes(), size) {
			if w.reset.Load() && len(chunk) == size && size > frameHeaderLen {
				t.Fatalf("in reads of %d bytes it saw a reset too early", size)
			}
			w.scan(chunk)
		}
		if !w.reset.Load() {
			t.Errorf("in reads of %d bytes it saw no reset", size)
		}
	}
}
