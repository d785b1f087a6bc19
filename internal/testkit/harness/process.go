// Package harness runs and drives the real shingle binary and real Envoys, on loopback,
// for the end-to-end tests and the benchmarks.
package harness

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	stopTimeout = 20 * time.Second
	maxLog      = 16 << 20
)

// Build returns the path of a shingle that has the race detector if the running program does.
// It compiles one into dir, unless SHINGLE_TEST_BINARY names one without the detector that will do.
func Build(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, "shingle")
	args := []string{"build", "-o", path}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	} else if built := os.Getenv("SHINGLE_TEST_BINARY"); built != "" {
		return built, nil
	}
	out, err := exec.CommandContext(ctx, "go", append(args, "github.com/shingle-proxy/shingle/cmd/shingle")...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build shingle: %w\n%s", err, out)
	}
	return path, nil
}

// A Log keeps what is written to it, up to a bound. It is safe for concurrent use.
type Log struct {
	mu      sync.Mutex
	text    []byte
	changed chan struct{} // if set, is closed by the next write
}

func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.text) < maxLog {
		l.text = append(l.text, p...)
	}
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
	return len(p), nil
}

func (l *Log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return string(l.text)
}

// count returns how often text appears, and a channel that is closed when that may change.
func (l *Log) count(text string) (int, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return bytes.Count(l.text, []byte(text)), l.changed
}

// A Process is a child process, with its output.
type Process struct {
	Log Log

	cmd  *exec.Cmd
	done chan struct{}
	err  error
}

// Start starts cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.Log, &p.Log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		p.err = cmd.Wait()
		close(p.done)
	}()
	return p, nil
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Await waits until text has appeared n times in the output.
func (p *Process) Await(ctx context.Context, text string, n int) error {
	for {
		seen, changed := p.Log.count(text)
		if seen >= n {
			return nil
		}
		select {
		case <-changed:
		case <-p.done:
			seen, _ = p.Log.count(text)
			if seen >= n {
				return nil
			}
			return fmt.Errorf("%s ended (%s) before saying %q:\n%s", p.cmd.Path, p.cmd.ProcessState, text, &p.Log)
		case <-ctx.Done():
			return fmt.Errorf("%s has not said %q: %w\n%s", p.cmd.Path, text, ctx.Err(), &p.Log)
		}
	}
}

// Stop asks the process to end, and returns an error unless it does so cleanly. It may
// be called again.
func (p *Process) Stop() error {
	defer time.AfterFunc(stopTimeout, p.Kill).Stop()
	p.signal(syscall.SIGTERM)
	if p.err != nil {
		return fmt.Errorf("%s: %w\n%s", p.cmd.Path, p.err, &p.Log)
	}
	return nil
}

// Kill ends the process at once, as a crash would.
func (p *Process) Kill() { p.signal(os.Kill) }

// Freeze halts the process with its connections left open, as a stalled machine would.
// Thaw or Kill must follow.
func (p *Process) Freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

func (p *Process) signal(s os.Signal) {
	_ = p.cmd.Process.Signal(s) // it fails only if the process has ended
	<-p.done
}
