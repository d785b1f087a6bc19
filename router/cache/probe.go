package cache

import "github.com/shingle-proxy/shingle/internal/util/liveness"

// Probe returns unless the cache is stuck. It does not wait for the file, and nor does any answer.
func (c *Cache) Probe() { liveness.Pass(&c.mu) }
