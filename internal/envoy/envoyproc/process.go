// Package envoyproc finds an Envoy binary and runs it as a child process.
package envoyproc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/reexec"
)

// Files that Start keeps in Config.Dir.
const (
	bootstrapFile    = "envoy-bootstrap.json"
	adminAddressFile = "envoy-admin-address"
)

const (
	stopTimeout = 5 * time.Second // from SIGTERM to SIGKILL
	pipeTimeout = time.Second     // for the last output of a process that has exited
)

// Config says how to run an Envoy.
type Config struct {
	Path      string    // the binary, from [Find]
	Dir       string    // for this Envoy's files alone; created if missing
	WorkDir   string    // where it runs, if not where this process does; Dir must then be absolute
	Bootstrap []byte    // JSON, with the admin server on loopback, usually on port 0
	Workers   int       // 0 means one per core
	Log       io.Writer // gets Envoy's warnings and errors; may be nil
	Out       io.Writer // gets its standard output, where an access log may go; nil means Log

	// AdminSocket is the absolute path of the admin server, if Bootstrap has it on a Unix socket.
	AdminSocket string

	hotRestart []string // Envoy's flags, from a [Lineage]
}

// A Process is a running Envoy. Goroutines may share it.
type Process struct {
	pid         int
	output      *os.File // the pipe that its log comes from
	admin       server
	log         logTail
	stopTimeout time.Duration
	stopping    atomic.Bool

	done chan struct{}
	err  error // written once, before done is closed
}

// Start runs Envoy and returns once its admin address is known. ctx bounds only
// that wait; from then on Envoy runs until [Process.Stop].
//
// Envoy gets a process group of its own, so Ctrl-C reaches only this process,
// which can shut down in order. On Linux the kernel kills Envoy if this process
// dies first, by whatever cause. Other systems have no such service.
func Start(ctx context.Context, cfg Config) (*Process, error) {
	if err := prepareDir(cfg); err != nil {
		return nil, fmt.Errorf("start Envoy: %w", err)
	}
	output, input, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("start Envoy: %w", err)
	}
	cmd := exec.Command(cfg.Path, arguments(cfg)...)
	cmd.Stdout, cmd.Stderr = input, input
	if cfg.Out != nil {
		cmd.Stdout = cfg.Out
	}
	cmd.Dir, cmd.SysProcAttr, cmd.WaitDelay = cfg.WorkDir, childAttributes(), pipeTimeout
	err = reexec.Start(cmd)
	input.Close()
	if err != nil {
		output.Close()
		return nil, fmt.Errorf("start Envoy: %w", err)
	}
	p := newProcess(output, server{socket: cfg.AdminSocket}, cfg.Log)
	p.pid = cmd.Process.Pid
	go p.run(func() *os.ProcessState {
		_ = cmd.Wait() // ProcessState says more, as even a clean exit is unexpected
		return cmd.ProcessState
	})
	if err := p.awaitAdmin(ctx, filepath.Join(cfg.Dir, adminAddressFile)); err != nil {
		p.Stop()
		return nil, err
	}
	return p, nil
}

func newProcess(output *os.File, admin server, log io.Writer) *Process {
	return &Process{output: output, admin: admin, log: logTail{copyTo: log}, stopTimeout: stopTimeout, done: make(chan struct{})}
}

func prepareDir(cfg Config) error {
	if cfg.Dir == "" {
		return errors.New("no directory was given for its files")
	}
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return err
	}
	// An earlier run's address would be taken for this one's.
	if err := os.Remove(filepath.Join(cfg.Dir, adminAddressFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.WriteFile(filepath.Join(cfg.Dir, bootstrapFile), cfg.Bootstrap, 0o600)
}

func arguments(cfg Config) []string {
	args := []string{
		"--config-path", filepath.Join(cfg.Dir, bootstrapFile),
		"--admin-address-path", filepath.Join(cfg.Dir, adminAddressFile),
		"--log-level", "warn",
		// At warn, one rejected secret logs a line for every secret held, and each body that is too large logs its URL.
		"--component-log-level", "config:error,http:critical",
		"--file-flush-interval-msec", "200", // an access log would lag by ten seconds
	}
	if cfg.Workers > 0 {
		args = append(args, "--concurrency", strconv.Itoa(cfg.Workers))
	}
	if cfg.hotRestart == nil {
		return append(args, "--disable-hot-restart") // or two Envoys on one machine would collide
	}
	return append(args, cfg.hotRestart...)
}

// run copies Envoy's log until wait says how it has ended.
func (p *Process) run(wait func() *os.ProcessState) {
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&p.log, p.output) // it fails only at the deadline below
	}()
	state := wait()
	_ = p.output.SetReadDeadline(time.Now().Add(pipeTimeout)) // a child of its own may have the pipe too
	<-copied
	p.output.Close()
	if !p.stopping.Load() {
		p.err = fmt.Errorf("the Envoy process ended (%s)%s", state, p.log.quote())
	}
	close(p.done)
}

// PID returns Envoy's process id.
func (p *Process) PID() int { return p.pid }

// Done is closed once Envoy has exited and its log has been copied.
func (p *Process) Done() <-chan struct{} { return p.done }

// Err says how Envoy ended, with the end of its log, if it ended by itself.
// It is nil while Envoy runs, and if [Process.Stop] ended it.
func (p *Process) Err() error {
	select {
	case <-p.done:
		return p.err
	default:
		return nil
	}
}

// Stop ends Envoy and waits for it: with SIGTERM, and after five seconds with
// SIGKILL. Envoy does not drain on either. Stop may be called more than once.
func (p *Process) Stop() {
	p.stopping.Store(true)
	p.signal(syscall.SIGTERM)
	select {
	case <-p.done:
	case <-time.After(p.stopTimeout):
		p.signal(syscall.SIGKILL)
		<-p.done
	}
}

// signal addresses the whole group, in case Path is a wrapper around Envoy.
func (p *Process) signal(sig syscall.Signal) {
	select {
	case <-p.done: // the id may be another's by now
	default:
		_ = syscall.Kill(-p.PID(), sig) // fails only if it has just exited
	}
}
