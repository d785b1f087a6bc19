package envoyproc

import (
	"context"
	"fmt"
	"strings"
)

// busyStats are the gauges of what visitors are still waiting for.
const busyStats = `^(http\.https?\.downstream_(rq_active|cx_upgrades_active|cx_tx_bytes_buffered)|http2\.pending_send_bytes)$`

// Drain fails Envoy's health check, closes its ports to new visitors, and waits until the
// requests that it has are answered or ctx ends. It does not wait for WebSockets, which
// would keep the ports closed for as long as they were allowed to.
func (p *Process) Drain(ctx context.Context) error {
	for _, path := range []string{"/healthcheck/fail", "/drain_listeners?inboundonly"} {
		if err := p.admin.post(ctx, path); err != nil {
			return fmt.Errorf("drain Envoy: %w", err)
		}
	}
	return p.poll(ctx, "finish its requests", func() error {
		stats, err := p.admin.stats(ctx, busyStats)
		var requests, unsent int
		for name, n := range stats {
			switch {
			case strings.HasSuffix(name, "rq_active"):
				requests += n
			case strings.HasSuffix(name, "upgrades_active"):
				requests -= n
			default:
				unsent += n
			}
		}
		if requests > 0 || unsent > 0 {
			return fmt.Errorf("%d are open, and %d bytes unsent", requests, unsent)
		}
		return err
	})
}
