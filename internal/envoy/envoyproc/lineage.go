package envoyproc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/reexec"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// maxBaseID leaves room for Envoy, which multiplies a base id by 10 in 32 bits.
const maxBaseID = 100_000_000

// A Lineage is a succession of Envoys, each of which takes the listening sockets of the one
// before by hot restart. Were each to bind its own with SO_REUSEPORT, the kernel would reset
// the connections that wait on the old ones. It is safe for concurrent use.
type Lineage struct {
	// SocketPath starts the names of the sockets that they talk over. Envoy's default is in the
	// abstract namespace, where any user of the machine could ask for the ports.
	SocketPath string
	// Overlap is how long one goes on with its connections after the next has taken over.
	Overlap time.Duration

	mu                sync.Mutex
	baseID, epoch     int
	current, previous *Process
	starting          bool // the next one
}

// start runs an Envoy, and returns it once it serves. It takes over from the current one, if
// that runs. A nil Lineage starts an Envoy that is alone.
func (l *Lineage) start(ctx context.Context, cfg Config, serving func(*Process) error) (*Process, error) {
	if l == nil {
		return startServing(ctx, cfg, serving)
	}
	if l.Current() == nil {
		l.Stop()
	}
	l.mu.Lock()
	l.starting = true
	epoch := l.epoch + 1
	if l.current == nil { // the id is random, as it names a file in /dev/shm that others could make first
		l.baseID, epoch = 1+rand.N(maxBaseID), 0
	}
	cfg.hotRestart = []string{
		"--base-id", strconv.Itoa(l.baseID), "--restart-epoch", strconv.Itoa(epoch),
		"--socket-path", l.SocketPath, "--socket-mode", "600",
		"--drain-strategy", "immediate", "--parent-shutdown-time-s", strconv.Itoa(int(l.Overlap.Seconds())),
	}
	l.mu.Unlock()

	envoy, err := startServing(ctx, cfg, func(p *Process) error {
		if err := p.awaitWorkers(ctx); err != nil {
			return err
		}
		return serving(p)
	})
	l.mu.Lock()
	defer l.mu.Unlock()
	l.starting = false
	if err == nil {
		l.previous, l.current, l.epoch = l.current, envoy, epoch
	}
	return envoy, err
}

// Running returns how many of the lineage's Envoys may be running.
func (l *Lineage) Running() (n int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.starting {
		n++
	}
	for _, p := range []*Process{l.current, l.previous} {
		if p != nil && !wake.Closed(p.Done()) {
			n++
		}
	}
	return n
}

// awaitWorkers returns once this Envoy accepts connections. The health port cannot tell that,
// as the one before answers there too.
func (p *Process) awaitWorkers(ctx context.Context) error {
	const started = "listener_manager.workers_started"
	return p.poll(ctx, "serve", func() error {
		if stats, _ := p.admin.stats(ctx, "^"+started+"$"); stats[started] == 0 {
			return errors.New(explain(ctx, p.admin))
		}
		return nil
	})
}

// Current returns the Envoy that has the ports, or nil if none runs.
func (l *Lineage) Current() *Process {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil || wake.Closed(l.current.Done()) {
		return nil
	}
	return l.current
}

// AwaitPrevious returns once the Envoy before the current one has no connection left. The
// next hot restart ends it, whatever it has.
func (l *Lineage) AwaitPrevious(ctx context.Context) error {
	const uptime, connections = "server.uptime", "server.parent_connections"
	l.mu.Lock()
	current, previous := l.current, l.previous
	l.mu.Unlock()
	// Envoy sets both gauges every few seconds, and first before it has taken over.
	for first := -1.0; previous != nil && !wake.Closed(previous.Done()); {
		stats, _ := current.admin.stats(ctx, "^("+uptime+"|"+connections+")$")
		switch now, ok := stats[uptime]; {
		case ok && first < 0:
			first = now
		case ok && now > first && stats[connections] == 0:
			return nil
		}
		if !wake.Sleep(ctx, 10*pollInterval) {
			return ctx.Err()
		}
	}
	return nil
}

// Stop ends every Envoy of the lineage, with no drain.
func (l *Lineage) Stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, p := range []*Process{l.current, l.previous} {
		if p != nil {
			p.Stop()
		}
	}
	l.current, l.previous = nil, nil
	os.Remove(fmt.Sprintf("/dev/shm/envoy_shared_memory_%d", 10*l.baseID)) // Envoy never does
}

// A Bequest is a [Lineage] on its way to the program that replaces this one. That may be a
// later release, so fields may only be added.
type Bequest struct {
	BaseID, Epoch int
	// Envoys has those that run, oldest first.
	Envoys []Child
}

// A Child is a running Envoy, and the pipe that its log comes from.
type Child struct {
	PID int
	Log reexec.FD
}

// Bequeath returns what [Lineage.Inherit] needs, after [reexec.Exec].
func (l *Lineage) Bequeath() (Bequest, error) {
	if l.Current() == nil {
		l.Stop()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b := Bequest{BaseID: l.baseID, Epoch: l.epoch}
	for _, p := range []*Process{l.previous, l.current} {
		if p == nil || wake.Closed(p.Done()) {
			continue
		}
		log, err := reexec.Keep(p.output)
		if err != nil {
			return b, fmt.Errorf("keep Envoy's log open: %w", err)
		}
		b.Envoys = append(b.Envoys, Child{p.PID(), log})
	}
	return b, nil
}

// Inherit takes charge of the Envoys that the last program left running.
func (l *Lineage) Inherit(b Bequest, admin netip.AddrPort, adminSocket string, log *slog.Logger) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.baseID, l.epoch = b.BaseID, b.Epoch
	for _, child := range b.Envoys {
		p := newProcess(child.Log.Take(), server{addr: admin, socket: adminSocket}, LogTo(log))
		p.pid = child.PID
		go p.run(func() *os.ProcessState {
			process, _ := os.FindProcess(child.PID) // which cannot fail on Unix
			state, _ := process.Wait()              // which fails if the last program saw it end
			return state
		})
		l.previous, l.current = l.current, p
	}
}

// Rehearse reports what would keep an Envoy from starting, and returns its version of hot
// restart. Only one with the same can take over from it.
func Rehearse(ctx context.Context, cfg Config) (hotRestartVersion string, err error) {
	var log logTail
	validate := exec.CommandContext(ctx, cfg.Path, "--mode", "validate", "--log-level", "warn", "--config-yaml", string(cfg.Bootstrap))
	validate.Dir, validate.Stderr = cfg.WorkDir, &log
	if err := validate.Run(); err != nil {
		return "", fmt.Errorf("%s does not accept its bootstrap (%w)%s", cfg.Path, err, log.quote())
	}
	return HotRestartVersion(ctx, cfg.Path)
}

// HotRestartVersion returns that of a binary, which is "" if it was built without hot restart.
func HotRestartVersion(ctx context.Context, path string) (string, error) {
	var output logTail
	cmd := exec.CommandContext(ctx, path, "--hot-restart-version")
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("`%s --hot-restart-version` failed (%w)%s", path, err, output.quote())
	}
	return strings.TrimPrefix(output.text(), "disabled"), nil
}
