package simulation

import (
	"flag"
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/render"
)

var seeds = flag.Uint64("seeds", 300, "how many seeds to run")

const steps = 600

func TestEnvoyNeverGoesBackAndEndsEqualToTheStore(t *testing.T) {
	for seed := range *seeds {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { newWorld(t, seed).run() })
	}
}

func (w *world) run() {
	for range steps {
		w.step()
	}
	w.settle()

	// What Envoy does not hold must be right as well, once it asks.
	for _, e := range w.envoys {
		for _, name := range names {
			e.handshake(name)
		}
	}
	w.settle()
	for _, e := range w.envoys {
		for _, name := range names {
			if _, want := w.store.rebuild(name); e.Content[render.SecretType][name] != want {
				w.Fatalf("a handshake for %s did not get %s", name, w.store.describe(want))
			}
		}
		e.stream.Close()
	}
	for _, r := range w.relays {
		r.Sweep(time.Now().Add(time.Hour))
		if len(r.link.subscriptions) > 0 {
			w.Fatalf("still subscribed with no stream left: %v", r.link.subscriptions)
		}
	}
}

// step lets one thing happen.
func (w *world) step() {
	e, r, some := pick(w.random, w.envoys), pick(w.random, w.relays), 1+w.random.IntN(8)
	switch n := w.random.IntN(100); {
	case n < 8:
		w.store.edit()
	case n < 18:
		w.cluster.follow()
	case n < 21:
		w.cluster.handOver()
	case n < 31:
		r.link.failOver()
	case n < 52:
		r.learn(some)
	case n < 57:
		e.handshake(pick(w.random, names))
	case n < 59:
		e.request(pick(w.random, names))
	case n < 79:
		e.serve(some)
	case n < 97:
		e.deliver(some)
	case n < 98:
		w.now = w.now.Add(time.Duration(some) * 5 * time.Second)
	default:
		e.connect(w.relays[1-slices.Index(w.relays, e.relay)])
	}
}

// settle ends all lag and delay, runs until nothing is left to happen, and checks.
func (w *world) settle() {
	for _, h := range w.cluster.holders {
		for p := range h.copies {
			h.copies[p] = w.store.revision
		}
	}
	for round := 0; w.round(); round++ {
		if round == 100 {
			w.Fatalf("it does not come to rest")
		}
	}
	for _, e := range w.envoys {
		e.checkAtRest()
	}
}

// round moves every message on, or if there is none, the clock. It reports whether
// there was anything to move.
func (w *world) round() (busy bool) {
	for _, r := range w.relays {
		r.learn(math.MaxInt)
	}
	for _, e := range w.envoys {
		e.deliver(math.MaxInt)
		e.serve(math.MaxInt)
		busy = busy || len(e.down) > 0
	}
	for _, r := range w.relays {
		r.link.answer()
		busy = busy || len(r.link.inFlight) > 0
	}
	for _, e := range w.envoys {
		if deadline, ok := e.stream.Deadline(); ok && !busy && deadline.Sub(w.now) < time.Hour {
			if deadline.After(w.now) {
				w.now = deadline
			}
			return true
		}
	}
	return busy
}
