package standalone

import (
	"context"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/shingle-proxy/shingle/internal/util/liveness"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// feedWatchdog tells systemd that the process is alive whenever no part of it is stuck, until
// ctx ends. It does nothing unless the unit has WatchdogSec.
func feedWatchdog(ctx context.Context, parts *liveness.Monitor) {
	limit, _ := daemon.SdWatchdogEnabled(false) // which is 0 with an error
	for limit > 0 {
		if len(parts.Stuck()) == 0 {
			_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog) // systemd says so if none comes
		}
		if !wake.Sleep(ctx, limit/10) {
			return
		}
	}
}
