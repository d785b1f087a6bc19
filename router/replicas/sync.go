package replicas

import (
	"context"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// syncTimeout is how long a shard is asked to keep one sync. A longer wait asks again.
const syncTimeout = 30 * time.Second

// Await returns once Drain has, or has had, the answers for every write up to p. If ctx
// ends first, a [*model.BehindError] says for which partitions that is not so.
func (h *Client) Await(ctx context.Context, p model.Position) error {
	behind := model.AllPartitions()
	for ctx.Err() == nil {
		behind = h.trySync(ctx, p)
		if behind.Len() == 0 {
			return nil
		}
	}
	return &model.BehindError{Partitions: behind}
}

// trySync asks the peers that are in use, and gives up if that changes meanwhile. It returns
// the partitions that no answer speaks for.
func (h *Client) trySync(ctx context.Context, p model.Position) (behind model.PartitionSet) {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	deadline, _ := ctx.Deadline()
	request := &link.Sync{Position: link.NewPosition(p), TimeoutMillis: time.Until(deadline).Milliseconds() + 1, Traceparent: telemetry.Traceparent(ctx)}

	h.mu.Lock()
	rerouted, routes := h.rerouted, h.routes
	synced := make(map[*peer]<-chan struct{}) // for no peer, a channel that never receives
	var forgets []func()
	for _, route := range routes {
		if _, ok := synced[route]; !ok {
			done, forget := route.sync(request)
			synced[route], forgets = done, append(forgets, forget)
		}
	}
	h.mu.Unlock()

	for _, done := range synced {
		select {
		case <-done:
		case <-rerouted:
		case <-ctx.Done():
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	for _, forget := range forgets {
		forget()
	}
	if wake.Closed(rerouted) {
		return model.AllPartitions()
	}
	for partition, route := range routes {
		if !wake.Closed(synced[route]) {
			behind.Add(model.Partition(partition))
		}
	}
	return behind
}
