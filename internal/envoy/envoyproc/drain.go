package envoyproc

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	// busyStats are the gauges of what visitors are still waiting for.
	busyStats = `^(http\.https?\.downstream_(rq_active|cx_upgrades_active|cx_tx_bytes_buffered)|http2\.pending_send_bytes)$`
	// lull is how long they must stay at zero, as a connection that was just accepted has no
	// request yet.
	lull = time.Second
	// drainAskTimeout is long, as a busy Envoy is the one that most needs its drain.
	drainAskTimeout = 30 * time.Second
)

// A Drain takes one of several Envoys out of service, so that stopping it loses no request.
type Drain struct {
	Admin netip.AddrPort
	// Delay is how long Envoy goes on accepting visitors after /ready has begun to fail.
	Delay time.Duration
	// Timeout is how long their requests and WebSockets then have to end.
	Timeout time.Duration
}

// Run returns nil once Envoy accepts no visitor, has no request and has reported its traffic. It leaves Envoy running.
func (d Drain) Run(ctx context.Context) error {
	admin := server{addr: d.Admin, timeout: drainAskTimeout}
	if started, err := hasStarted(ctx, admin); !started { // or else it has never had a visitor
		return err
	}
	if err := closePorts(ctx, admin, d.Delay); err != nil {
		return err
	}
	for closed, lastBusy := time.Now(), time.Now(); ; wake.Sleep(ctx, 10*pollInterval) {
		busy := checkIdle(ctx, admin, true)
		if busy != nil {
			lastBusy = time.Now()
		}
		if time.Since(lastBusy) >= lull || time.Since(closed) >= d.Timeout || ctx.Err() != nil {
			return cmp.Or(busy, awaitReport(ctx, admin))
		}
	}
}

// Drain is for an Envoy that has no other to take over, so every moment of it is an outage.
// It closes the ports at once, and waits until ctx ends for requests but not for WebSockets.
func (p *Process) Drain(ctx context.Context) error {
	if err := closePorts(ctx, p.admin, 0); err != nil {
		return fmt.Errorf("drain Envoy: %w", err)
	}
	return p.poll(ctx, "finish its requests", func() error { return checkIdle(ctx, p.admin, false) })
}

// closePorts fails the health check, from when Envoy closes each connection after its next
// response, and after a delay stops accepting visitors.
func closePorts(ctx context.Context, admin server, delay time.Duration) error {
	if err := admin.post(ctx, "/healthcheck/fail"); err != nil {
		return err
	}
	wake.Sleep(ctx, delay)
	return admin.post(ctx, "/drain_listeners?inboundonly")
}

// checkIdle returns nil if no visitor is being answered.
func checkIdle(ctx context.Context, admin server, countUpgrades bool) error {
	stats, err := admin.stats(ctx, busyStats)
	var requests, unsent float64
	for name, n := range stats {
		switch {
		case strings.HasSuffix(name, "rq_active"):
			requests += n
		case !strings.HasSuffix(name, "upgrades_active"):
			unsent += n
		case !countUpgrades:
			requests -= n
		}
	}
	if requests > 0 || unsent > 0 {
		return fmt.Errorf("requests still open: %.0f; bytes still to send: %.0f", requests, unsent)
	}
	return err
}
