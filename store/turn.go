package store

import (
	"context"
	"errors"
	"sync"
)

// A turn is held by one goroutine at a time. It is a channel so that waiters are served
// in order and can give up.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

// during calls fn while holding t.
func (t turn) during(ctx context.Context, fn func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return fn()
	case <-ctx.Done():
		return etcdError(ctx, errors.New("timed out behind earlier writes"))
	}
}

// lanes has a turn for each party that is writing. The zero value has none.
type lanes struct {
	mu    sync.Mutex
	lanes map[string]*lane
}

type lane struct {
	turn
	users int // guarded by lanes.mu
}

// during calls fn while holding the party's turn.
func (l *lanes) during(ctx context.Context, party string, fn func() error) error {
	own := l.join(party)
	defer l.leave(party, own)
	return own.during(ctx, fn)
}

func (l *lanes) join(party string) *lane {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lanes == nil {
		l.lanes = make(map[string]*lane)
	}
	if l.lanes[party] == nil {
		l.lanes[party] = &lane{turn: newTurn()}
	}
	l.lanes[party].users++
	return l.lanes[party]
}

func (l *lanes) leave(party string, own *lane) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if own.users--; own.users == 0 {
		delete(l.lanes, party)
	}
}
