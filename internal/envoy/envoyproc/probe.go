package envoyproc

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// Envoy's stats that tell how far it has got.
const (
	connectedStat = "control_plane.connected_state"
	warmingStat   = "listener_manager.total_listeners_warming"
	activeStat    = "listener_manager.total_listeners_active"
	rejectedStat  = "listener_manager.lds.update_rejected"
)

// A Probe asks an Envoy that Shingle serves whether it is ready.
type Probe struct {
	Health netip.AddrPort
	// Admin, unless it is zero, is asked why if Health does not answer.
	Admin netip.AddrPort
}

// Check returns nil if Envoy is ready, or else an error with a line for each thing missing.
func (p Probe) Check(ctx context.Context) error {
	return checkReady(ctx, server{addr: p.Health}, server{addr: p.Admin})
}

func checkReady(ctx context.Context, health, admin server) error {
	status, text, err := health.get(ctx, "/ready")
	switch {
	case err != nil:
		return fmt.Errorf("its health port, %s, does not answer\n%s", health, explain(ctx, admin))
	case status == http.StatusOK && text == "ready\n":
		return nil
	case status != http.StatusServiceUnavailable:
		return fmt.Errorf("what answers at %s, with status %d, is not its health port", health, status)
	}
	var lines []error
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		lines = append(lines, errors.New(textutil.Scrub(line)))
	}
	return errors.Join(lines...)
}

// Wait checks until Envoy is ready. If the time runs out, it returns what was last missing.
func (p Probe) Wait(ctx context.Context, timeout time.Duration) error {
	// A check that has begun is let finish, or it would report a silence of our own making.
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return retry(limited, 10*pollInterval, func() error { return p.Check(ctx) })
}

// explain says why the health port is silent. Envoy opens it only once it has its
// configuration, so this is all that there is to go on until then.
func explain(ctx context.Context, admin server) string {
	if admin == (server{}) {
		return "there is no admin interface to ask why"
	}
	_, state, err := admin.get(ctx, "/ready")
	if err != nil {
		return fmt.Sprintf("nor does its admin interface, %s, so it seems not to be running", admin)
	}
	stats, err := admin.stats(ctx, "^("+connectedStat+"|"+warmingStat+"|"+activeStat+"|"+rejectedStat+")$")
	switch _, known := stats[activeStat]; {
	case err != nil || !known:
		return fmt.Sprintf("what answers at %s gives none of Envoy's stats", admin)
	case strings.TrimSpace(state) == "DRAINING":
		return "it is draining"
	case stats[connectedStat] == 0:
		return "it is not connected to Shingle; check its --xds-addr, and the log of the shard or router there"
	case stats[rejectedStat] > 0:
		return "it has rejected a listener, as it does if the port is taken; the log of the shard or router says why"
	case stats[warmingStat] > 0 || stats[activeStat] == 0:
		return "it is connected to Shingle, and its listeners are still warming"
	}
	return "it has started, so its health port is elsewhere or turned off, or has been drained"
}
