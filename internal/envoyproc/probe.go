package envoyproc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/certs"
)

const (
	// askTimeout is for one page. A port that is open may have nobody to accept on it yet.
	askTimeout = 2 * time.Second
	maxPage    = 8 << 10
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
	status, text, err := get(ctx, "http://"+p.Health.String()+"/ready")
	switch {
	case err != nil:
		return fmt.Errorf("its health port, %s, does not answer\n%s", p.Health, p.explain(ctx))
	case status == http.StatusOK && text == "ready\n":
		return nil
	case status != http.StatusServiceUnavailable:
		return fmt.Errorf("what answers at %s, with status %d, is not its health port", p.Health, status)
	}
	var lines []error
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		lines = append(lines, errors.New(certs.Scrub(line)))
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
func (p Probe) explain(ctx context.Context) string {
	if !p.Admin.IsValid() {
		return "there is no admin interface to ask why"
	}
	base := "http://" + p.Admin.String()
	_, state, err := get(ctx, base+"/ready")
	if err != nil {
		return fmt.Sprintf("nor does its admin interface, %s, so it seems not to be running", p.Admin)
	}
	stats, err := getStats(ctx, base, "^("+connectedStat+"|"+warmingStat+"|"+activeStat+"|"+rejectedStat+")$")
	switch _, known := stats[activeStat]; {
	case err != nil || !known:
		return fmt.Sprintf("what answers at %s gives none of Envoy's stats", p.Admin)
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

// get returns the start of a page.
func get(ctx context.Context, url string) (status int, text string, err error) {
	return ask(ctx, http.MethodGet, url)
}

func ask(ctx context.Context, method, url string) (status int, text string, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return 0, "", err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxPage))
	return resp.StatusCode, string(body), err
}
