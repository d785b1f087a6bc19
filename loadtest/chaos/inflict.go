package main

import (
	"context"
	"path/filepath"
	"syscall"

	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/chaos/plan"
)

// controls are the ways to treat one part. It has those that plans use on it.
type controls struct {
	kill, stop step
	start      step // returns once the part is ready
	process    func() *harness.Process
	dir        string
}

func (t *trial) controlsOf(part string) controls {
	switch part {
	case plan.Etcd:
		return controls{kill: t.killEtcd, start: t.startEtcd(realData), process: func() *harness.Process { return t.etcd[0].process }}
	case plan.Router:
		return controls{
			kill: do(func() { t.router.process.Kill() }), stop: try(func() error { return t.router.process.Stop() }),
			start: t.startRouter, process: func() *harness.Process { return t.router.process },
		}
	case plan.Direct:
		return t.envoyControls(&t.direct)
	case plan.Relayed:
		return t.envoyControls(&t.relayed)
	}
	s := t.shardsWhere(func(s *shard) bool { return s.id == part })[0]
	return controls{kill: t.kill(s), stop: t.stop(s), start: t.start(s), process: func() *harness.Process { return s.process }, dir: s.Dir}
}

// envoyControls send an Envoy no visitors until it is ready again, as a load balancer would not.
func (t *trial) envoyControls(e *edge) controls {
	shut := do(func() {
		e.open.Lock()
		e.restarted = true
	})
	stop := do(func() { e.envoy.Stop() })
	return controls{
		kill: chain(shut, try(func() error { return syscall.Kill(e.envoy.PID(), syscall.SIGKILL) }), stop),
		stop: chain(shut, stop),
		start: func(ctx context.Context) error {
			err := t.startEnvoy(ctx, e)
			if err == nil {
				e.open.Unlock()
			}
			return err
		},
	}
}

// stepsOf returns how a fault begins and ends. The surveyor is told of it before it takes
// effect and after it has ended, so no survey shows more within reach than there was.
func (t *trial) stepsOf(f plan.Fault) (begin, end step) {
	if f.Kind == plan.Impair {
		var mend func()
		return do(func() { t.surveyor.begin(&f); mend = t.network.Impair(f.Condition, f.Routes...) }),
			do(func() { mend(); t.surveyor.end(&f) })
	}
	begin, end = t.partSteps(f)
	return chain(do(func() { t.surveyor.begin(&f) }), begin), chain(end, do(func() { t.surveyor.end(&f) }))
}

func (t *trial) partSteps(f plan.Fault) (begin, end step) {
	c := t.controlsOf(f.Part)
	switch f.Kind {
	case plan.Kill:
		return c.kill, c.start
	case plan.Stop:
		return c.stop, c.start
	case plan.Freeze:
		return try(func() error { return c.process().Freeze() }), try(func() error { return c.process().Thaw() })
	case plan.FillDisk:
		return try(func() error { return limitFiles(c.process().PID(), 0) }), try(func() error { return limitFiles(c.process().PID(), noLimit) })
	case plan.Rewind:
		return t.rewindEtcd, t.adoptBackup
	case plan.Overtake:
		return t.overtakeEtcd, t.adoptBackup
	default:
		return chain(c.kill, try(func() error { return damage(f.Kind, filepath.Join(c.dir, copyFile)) })), c.start
	}
}
