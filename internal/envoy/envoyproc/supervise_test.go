package envoyproc_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const alwaysReady = `{
	"admin": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": 0}}},
	"static_resources": {"listeners": [{
		"address": {"socket_address": {"address": "127.0.0.1", "port_value": %d}},
		"filter_chains": [{"filters": [{"name": "http", "typed_config": {
			"@type": "type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
			"stat_prefix": "health",
			"http_filters": [{"name": "router", "typed_config": {"@type": "type.googleapis.com/envoy.extensions.filters.http.router.v3.Router"}}],
			"route_config": {"virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [
				{"match": {"prefix": "/"}, "direct_response": {"status": 200, "body": {"inline_string": "ready\n"}}}
			]}]}
		}}]}]
	}]}
}`

// logLines hands over each record as it is logged.
type logLines chan string

func (l logLines) Write(p []byte) (int, error) {
	select {
	case l <- string(p):
	default:
	}
	return len(p), nil
}

// after waits for the next record that has some text, and returns what follows that.
func (l logLines) after(t *testing.T, text string) string {
	t.Helper()
	for deadline := time.After(2 * time.Minute); ; {
		select {
		case line := <-l:
			if _, rest, ok := strings.Cut(line, text); ok {
				return rest
			}
		case <-deadline:
			t.Fatalf("the log never says %q", text)
		}
	}
}

// Its binary is missing for a while, as it may be during an upgrade.
func TestASupervisorKeepsTryingOnceEnvoyHasServed(t *testing.T) {
	health, err := harness.FreeAddr()
	if err != nil {
		t.Fatal(err)
	}
	log := make(logLines, 1000)
	s := envoyproc.Supervisor{Envoy: config(t, fmt.Sprintf(alwaysReady, health.Port())), Health: health, Log: slog.New(slog.NewTextHandler(log, nil))}
	binary := s.Envoy.Path
	s.Envoy.Path = filepath.Join(t.TempDir(), "envoy")
	var readies int
	run := func(ctx context.Context) error { return s.Run(ctx, func(error) error { readies++; return nil }) }
	if err := run(t.Context()); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("a first start with no binary gave %v", err)
	}

	install := func() {
		if err := os.Symlink(binary, s.Envoy.Path); err != nil {
			t.Fatal(err)
		}
	}
	serving := func() (pid int) {
		if _, err := fmt.Sscan(log.after(t, `"Envoy is serving" pid=`), &pid); err != nil {
			t.Fatal(err)
		}
		return pid
	}
	install()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	first := serving()
	if err := errors.Join(os.Remove(s.Envoy.Path), syscall.Kill(first, syscall.SIGKILL)); err != nil {
		t.Fatal(err)
	}
	log.after(t, "signal: killed")
	log.after(t, "no such file")
	install()
	second := serving()

	stop()
	if err := <-done; err != nil || readies != 1 {
		t.Errorf("Run gave %v, and said %d times that Envoy was ready", err, readies)
	}
	if err := syscall.Kill(second, 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("Envoy is still there: %v", err)
	}
}
