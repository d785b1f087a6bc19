package envoyproc_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc"
	"github.com/shingle-proxy/shingle/internal/envoy/envoyproc/envoytest"
)

const adminOnly = `{"admin": {"address": {"socket_address": {"address": "127.0.0.1", "port_value": 0}}}}`

func config(t *testing.T, bootstrap string) envoyproc.Config {
	t.Helper()
	return envoyproc.Config{Path: envoytest.Path(t), Dir: t.TempDir(), Bootstrap: []byte(bootstrap), Workers: 1}
}

// startReady also shows that Envoy outlives the context that started it.
func startReady(t *testing.T, cfg envoyproc.Config) *envoyproc.Process {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	p, err := envoyproc.Start(ctx, cfg)
	cancel()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	if err := p.WaitReady(t.Context()); err != nil {
		t.Fatal(err)
	}
	return p
}

func wantGone(t *testing.T, p *envoyproc.Process) {
	t.Helper()
	if err := syscall.Kill(p.PID(), 0); !errors.Is(err, syscall.ESRCH) {
		t.Errorf("process %d is still there: %v", p.PID(), err)
	}
}

func TestStartAndStop(t *testing.T) {
	cfg := config(t, adminOnly)
	for range 2 { // the second run finds the files of the first
		p := startReady(t, cfg)
		if !strings.HasPrefix(p.AdminURL(), "http://127.0.0.1:") {
			t.Errorf("AdminURL() = %q", p.AdminURL())
		}
		if group, err := syscall.Getpgid(p.PID()); group != p.PID() {
			t.Errorf("Envoy %d is in process group %d (%v), where Ctrl-C would reach it", p.PID(), group, err)
		}
		p.Stop()
		wantGone(t, p)
		if err := p.Err(); err != nil {
			t.Errorf("Err() = %v after Stop", err)
		}
	}
}

func TestBadBootstrap(t *testing.T) {
	var log strings.Builder
	cfg := config(t, `{"no_such_field": 1}`)
	cfg.Log = &log
	_, err := envoyproc.Start(t.Context(), cfg)
	if err == nil || !strings.Contains(err.Error(), "exit status 1") || !strings.Contains(err.Error(), "no_such_field") {
		t.Errorf("got %v; want the exit status and Envoy's reason", err)
	}
	if !strings.Contains(log.String(), "no_such_field") {
		t.Errorf("log lacks Envoy's reason: %q", &log)
	}
}

func TestUnexpectedExit(t *testing.T) {
	p := startReady(t, config(t, adminOnly))
	if err := syscall.Kill(p.PID(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	<-p.Done()
	if err := p.Err(); err == nil || !strings.Contains(err.Error(), "signal: killed") {
		t.Errorf("Err() = %v", err)
	}
	if err := p.WaitReady(t.Context()); !errors.Is(err, p.Err()) {
		t.Errorf("WaitReady() = %v", err)
	}
}

func TestStopKillsAnEnvoyThatHangs(t *testing.T) {
	p := startReady(t, config(t, adminOnly))
	if err := syscall.Kill(p.PID(), syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	p.SetStopTimeout(time.Millisecond)
	p.Stop()
	wantGone(t, p)
}

// cancelOnWrite cancels a context when Envoy first logs.
type cancelOnWrite context.CancelFunc

func (cancel cancelOnWrite) Write([]byte) (int, error) {
	cancel()
	return 0, os.ErrClosed
}

func TestCancelledStart(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := envoyproc.Start(ctx, envoyproc.Config{
		Path: fakeEnvoy(t, "echo loading; exec tail -f /dev/null"),
		Dir:  t.TempDir(),
		Log:  cancelOnWrite(cancel),
	})
	if !errors.Is(err, context.Canceled) || !strings.Contains(err.Error(), "no admin address") {
		t.Errorf("got %v", err)
	}
}
