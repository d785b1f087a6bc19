package replicas

import "github.com/shingle-proxy/shingle/internal/util/liveness"

// Probe returns unless h is stuck. It waits for no shard.
func (h *Client) Probe() { liveness.Pass(&h.mu) }
