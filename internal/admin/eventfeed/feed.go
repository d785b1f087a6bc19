// Package eventfeed lets many follow the log of events for the price of one.
//
// While it has followers, a [Feed] reads what is new and keeps the latest in memory.
// Followers pull from that at their own pace, so nothing is queued for any. One that is
// further behind reads the store by itself, and takes turns to.
package eventfeed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
)

const (
	// windowSize is how many events are kept in memory.
	windowSize = 1024
	// maxBehind is how many read the store at a time.
	maxBehind = 2
	// meekRest is how many times as long as it took to read a page meek followers then leave the store alone.
	meekRest = 7
	// rest is the least time between reads, however busy the log.
	rest = 10 * time.Millisecond
	// poll is the most, in case etcd's notice is lost.
	poll = 2 * time.Second
)

// A Feed is safe for concurrent use.
type Feed struct {
	store  *store.Store
	behind chan struct{} // a semaphore
	meek   chan struct{} // another, for one meek follower at a time

	joining   sync.Mutex // guards the next two
	followers int
	stop      func()

	mu     sync.Mutex
	window window
	grown  chan struct{} // closed and replaced when the window has more
}

// A window is every event between two cursors. The zero window says nothing.
type window struct {
	from, to eventlog.Cursor
	events   []eventlog.Event
}

// New returns a feed of the events in s. It does nothing until it is followed.
func New(s *store.Store) *Feed {
	return &Feed{store: s, behind: make(chan struct{}, maxBehind), meek: make(chan struct{}, 1), grown: make(chan struct{})}
}

// A Follower reads the log in order. It belongs to one goroutine.
type Follower struct {
	// Meek followers catch up slowly, as to replay a long log takes every core that it can get.
	Meek bool

	feed    *Feed
	cursor  eventlog.Cursor
	checked bool // the store has accepted cursor
}

// Follow returns a follower of what comes after a cursor. It must be closed.
func (f *Feed) Follow(after eventlog.Cursor) *Follower {
	f.joining.Lock()
	defer f.joining.Unlock()
	f.followers++
	if f.followers == 1 {
		f.stop = f.start()
	}
	return &Follower{feed: f, cursor: after}
}

// Close ends r, and with the last follower, the feed's work.
func (r *Follower) Close() {
	f := r.feed
	f.joining.Lock()
	defer f.joining.Unlock()
	f.followers--
	if f.followers == 0 {
		f.stop()
	}
}

// Next returns the next page, which may be empty and must not be changed. Unless that has
// More, there is no use in asking again before grown is closed. Its errors are those of
// [eventlog.Read].
func (r *Follower) Next(ctx context.Context) (page eventlog.Page, grown <-chan struct{}, err error) {
	f := r.feed
	f.mu.Lock()
	w, grown := f.window, f.grown
	f.mu.Unlock()
	if r.checked && w.from != (eventlog.Cursor{}) && r.cursor.Compare(w.from) >= 0 {
		page = w.after(r.cursor)
	} else {
		page, err = r.read(ctx)
	}
	if err != nil {
		return page, nil, err
	}
	r.cursor, r.checked = page.End, true
	return page, grown, nil
}

func (r *Follower) read(ctx context.Context) (eventlog.Page, error) {
	f := r.feed
	if !r.Meek {
		return f.Read(ctx, r.cursor)
	}
	if err := acquire(ctx, f.meek); err != nil {
		return eventlog.Page{}, err
	}
	start, wait := time.Now(), time.Duration(0)
	page, err := f.Read(ctx, r.cursor)
	if page.More {
		wait = min(meekRest*time.Since(start), poll)
	}
	time.AfterFunc(wait, func() { <-f.meek })
	return page, err
}

func acquire(ctx context.Context, semaphore chan struct{}) error {
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: waiting to read events: %w", store.ErrUnavailable, ctx.Err())
	}
}

func (w window) after(cursor eventlog.Cursor) eventlog.Page {
	i, seen := slices.BinarySearchFunc(w.events, cursor, func(e eventlog.Event, c eventlog.Cursor) int { return e.Cursor.Compare(c) })
	if seen {
		i++
	}
	if cursor.Compare(w.to) < 0 {
		cursor = w.to
	}
	return eventlog.Page{Events: w.events[i:], End: cursor}
}

// Read is [eventlog.Read], in turn with all others who read the store through f.
func (f *Feed) Read(ctx context.Context, after eventlog.Cursor) (eventlog.Page, error) {
	return f.inTurn(ctx, eventlog.Read, after)
}

// ReadBack is the same for [eventlog.ReadBack].
func (f *Feed) ReadBack(ctx context.Context, before eventlog.Cursor) (eventlog.Page, error) {
	return f.inTurn(ctx, eventlog.ReadBack, before)
}

func (f *Feed) inTurn(ctx context.Context, read func(*store.Tx, eventlog.Cursor) (eventlog.Page, error), from eventlog.Cursor) (page eventlog.Page, err error) {
	if err := acquire(ctx, f.behind); err != nil {
		return page, err
	}
	defer func() { <-f.behind }()
	err = f.store.View(ctx, func(tx *store.Tx) (err error) {
		page, err = read(tx, from)
		return err
	})
	return page, err
}

func (f *Feed) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	noticed := make(chan struct{}, 1)
	notice := func() { wake.Signal(noticed) }
	group.Go(func() {
		for ctx.Err() == nil {
			eventlog.Notice(ctx, f.store, notice)
			pause(ctx, poll, nil)
		}
	})
	group.Go(func() {
		for w := (window{}); ctx.Err() == nil; pause(ctx, rest, nil) {
			var more bool
			w, more = f.advance(ctx, w)
			if !more {
				pause(ctx, poll, noticed)
			}
		}
		f.publish(window{}, false)
	})
	return func() { cancel(); group.Wait() }
}

// advance publishes and returns w with what has happened since, and reports whether there
// is more yet. If the store does not answer, w stays as it is.
func (f *Feed) advance(ctx context.Context, w window) (_ window, more bool) {
	var page eventlog.Page
	afresh := w.from == eventlog.Cursor{}
	err := f.store.View(ctx, func(tx *store.Tx) (err error) {
		if afresh {
			page.End, err = eventlog.End(tx)
		} else {
			page, err = eventlog.Read(tx, w.to)
		}
		return err
	})
	switch {
	case errors.Is(err, store.ErrGap), errors.Is(err, store.ErrCursor):
		return window{}, true // followers are then behind the next window, and find out for themselves
	case err != nil:
		return w, false
	case afresh:
		w.from = page.End
	}
	// Followers see only what is within the length that they were given.
	w.events, w.to = append(w.events, page.Events...), page.End
	if extra := len(w.events) - windowSize; extra > 0 {
		w.from, w.events = w.events[extra-1].Cursor, w.events[extra:]
	}
	f.publish(w, afresh || len(page.Events) > 0)
	return w, page.More
}

func (f *Feed) publish(w window, grown bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.window = w
	if grown {
		close(f.grown)
		f.grown = make(chan struct{})
	}
}

func pause(ctx context.Context, d time.Duration, early <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-early:
	case <-ctx.Done():
	}
}
