package replicas

import (
	"context"
	"maps"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// The shards keep a record of every router and Envoy, and one that goes without a goodbye
// holds up waits. So arrivals and goodbyes are told at once, ahead of the next report.

// keptDepartures is how many goodbyes are told again on a new link, in case no shard had them.
const keptDepartures = 128

// Arrived tells every shard that an Envoy has connected.
func (h *Client) Arrived(envoy *shinglev1.Envoy) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for p := range h.peers {
		if len(p.pending.GetArrived()) < maxUntold {
			p.pending.Arrived = append(p.pending.Arrived, envoy)
			wake.Signal(p.wake)
		}
	}
}

// Departed tells every shard that an Envoy has said goodbye.
func (h *Client) Departed(envoy *shinglev1.Envoy) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.departed.Put(envoy.GetInstance(), envoy)
	for p := range h.peers {
		if len(p.pending.GetDeparted()) < maxUntold {
			p.pending.Departed = append(p.pending.Departed, envoy)
			wake.Signal(p.wake)
		}
	}
}

// Leave tells every shard that the router serves no Envoy and is about to stop. It returns
// once they have shown that they know by ending their links, or when ctx ends.
func (h *Client) Leave(ctx context.Context) {
	h.mu.Lock()
	h.leaving = true
	peers := slices.Collect(maps.Keys(h.peers))
	h.mu.Unlock()
	for _, p := range peers {
		wake.Signal(p.wake)
	}
	for _, p := range peers {
		select {
		case <-p.ended:
		case <-ctx.Done():
		}
	}
}

func (h *Client) hasLeft() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.leaving
}
