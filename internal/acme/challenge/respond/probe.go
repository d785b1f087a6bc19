package respond

import "github.com/shingle-proxy/shingle/internal/util/liveness"

// Probe returns unless the board is stuck, and with it every answer on its way to the router.
func (b *Board) Probe() { liveness.Pass(&b.mu) }
