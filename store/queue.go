package store

import (
	"context"
	"errors"
	"sync"
)

// A lock is held by one goroutine at a time. It is a channel so that waiters are served
// in order and can give up.
type lock chan struct{}

func newLock() lock { return make(lock, 1) }

// during calls fn while holding t.
func (t lock) during(ctx context.Context, fn func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return fn()
	case <-ctx.Done():
		return errLate(ctx)
	}
}

func errLate(ctx context.Context) error {
	return EtcdError(ctx, errors.New("timed out behind earlier writes"))
}

// fairQueue has a lock for each caller that is writing. The zero value has none.
type fairQueue struct {
	mu    sync.Mutex
	lanes map[string]*lane
}

type lane struct {
	lock
	waiting waitingRoom
	users   int // guarded by fairQueue.mu
}

func (l *fairQueue) join(caller string) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes == nil {
		l.lanes = make(map[string]*lane)
	}
	if l.lanes[caller] == nil {
		l.lanes[caller] = &lane{lock: newLock()}
	}
	l.lanes[caller].users++
	return l.lanes[caller]
}

func (l *fairQueue) leave(caller string, own *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	own.users--
	if own.users == 0 {
		delete(l.lanes, caller)
	}
}
