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
		return EtcdError(ctx, errors.New("timed out behind earlier writes"))
	}
}

// fairQueue has a turn for each party that is writing. The zero value has none.
type fairQueue struct {
	mu    sync.Mutex
	lanes map[string]*lane
}

type lane struct {
	lock
	users int // guarded by lanes.mu
}

// during calls fn while holding the party's turn.
func (l *fairQueue) during(ctx context.Context, party string, fn func() error) error {
	own := l.join(party)
	defer l.leave(party, own)
	return own.during(ctx, fn)
}

func (l *fairQueue) join(party string) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes == nil {
		l.lanes = make(map[string]*lane)
	}
	if l.lanes[party] == nil {
		l.lanes[party] = &lane{lock: newLock()}
	}
	l.lanes[party].users++
	return l.lanes[party]
}

func (l *fairQueue) leave(party string, own *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	own.users--
	if own.users == 0 {
		delete(l.lanes, party)
	}
}
