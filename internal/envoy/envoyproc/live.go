package envoyproc

import (
	"context"
	"fmt"
	"net/http"
	"strings"
)

// Live returns nil if Envoy's workers answer, or if it has yet to start them, as it has
// until it first reaches Shingle.
func (p Probe) Live(ctx context.Context) error {
	if status, _, err := (server{addr: p.Health}).get(ctx, "/live"); err == nil && status == http.StatusOK {
		return nil
	}
	silent := fmt.Errorf("its health port, %s, does not answer", p.Health)
	if !p.Admin.IsValid() {
		return silent
	}
	switch started, err := hasStarted(ctx, server{addr: p.Admin}); {
	case err != nil:
		return fmt.Errorf("%w, and %w", silent, err)
	case started:
		return fmt.Errorf("%w, though it has started", silent)
	}
	return nil
}

// hasStarted reports whether Envoy has had its configuration, and started its workers.
func hasStarted(ctx context.Context, admin server) (bool, error) {
	_, state, err := admin.get(ctx, "/ready")
	if err != nil {
		return false, fmt.Errorf("its admin interface, %s, does not answer", admin)
	}
	switch strings.TrimSpace(state) {
	case "PRE_INITIALIZING", "INITIALIZING":
		return false, nil
	case "LIVE", "DRAINING":
		return true, nil
	}
	return false, fmt.Errorf("what answers at %s is not its admin interface", admin)
}
