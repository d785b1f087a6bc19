package watch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/store"
)

const (
	// Every heartbeat, a follower asks its stream for progress, which keeps idle
	// partitions' positions current, and asks the cluster for its revision.
	heartbeat = 500 * time.Millisecond
	// maxSilence is how long a stream may go without a sign that it keeps up.
	maxSilence = 3 * time.Second
)

// A watchdog tells whether a watch stream keeps up with the cluster. That it answers is not
// enough: a member that is cut off from its peers goes on reporting progress, at its own
// last revision, for several election timeouts.
type watchdog struct {
	due    atomic.Int64 // a revision that the cluster had reached a heartbeat ago
	heard  atomic.Bool  // the stream has shown life since the last heartbeat
	paused atomic.Int32 // how many of the follower's goroutines are busy with something else
}

// pause excuses the stream's silence until the function that it returns is called.
func (p *watchdog) pause() (resume func()) {
	p.paused.Add(1)
	return func() { p.paused.Add(-1) }
}

// monitor fails once the stream has been silent or behind for too long. It counts
// heartbeats and not time, so a pause of this process is not held against etcd.
func (p *watchdog) monitor(ctx context.Context) error {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for silence := time.Duration(0); silence < maxSilence; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-beat.C:
		}
		silence += heartbeat
		if p.heard.Swap(false) || p.paused.Load() > 0 {
			silence = 0
		}
	}
	return store.Errorf(store.ErrUnavailable, "the etcd member being watched has been silent or behind for %v", maxSilence)
}

// probe keeps asking the cluster how far it is, and fails if it cannot say.
func (p *watchdog) probe(ctx context.Context, s *store.Store) error {
	for revision := int64(0); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(heartbeat):
		}
		p.due.Store(revision)
		var err error
		_, revision, err = s.Head(ctx)
		if err != nil {
			return err
		}
	}
}
