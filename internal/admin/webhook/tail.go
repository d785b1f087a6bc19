package webhook

import (
	"context"
	"errors"
	"sort"
	"sync"
	"time"

	"log/slog"

	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
)

const (
	// readRest is the least time between rounds of reading, however busy the log.
	readRest = 10 * time.Millisecond
	// readPoll is the most, in case etcd's notice is lost.
	readPoll = 2 * time.Second
	// idleReport is how often a courier for whom there is nothing learns how far the log has come.
	idleReport = 10 * time.Minute
)

// A tail reads the log for all of a shard's couriers. One read serves every courier whose cursor
// lies within it, and wakes only those that it has events for. So ten thousand tenants' webhooks
// cost little more than one, even when they all catch up after a restart.
type tail struct {
	store *store.Store
	log   *slog.Logger
	asked chan struct{}

	mu    sync.Mutex
	asks  map[*ask]struct{}
	reads int // how many there have been
}

// An ask is a courier's wish for the events of one tenant, or of all, that follow a cursor.
type ask struct {
	tenantUID uint64
	since     time.Time
	reply     chan stretch

	cursor  eventlog.Cursor
	current bool // nothing is known to follow it
	served  int  // the last read that moved it
}

// A stretch answers an ask.
type stretch struct {
	events []eventlog.Event
	end    eventlog.Cursor
	// broken says that the log does not go on from the ask's cursor.
	broken bool
}

func newTail(s *store.Store, log *slog.Logger) *tail {
	return &tail{store: s, log: log, asked: make(chan struct{}, 1), asks: make(map[*ask]struct{})}
}

// ask returns a channel that receives once, unless the ask is withdrawn. A uid of 0 asks for all events.
func (t *tail) ask(tenantUID uint64, after eventlog.Cursor) (reply <-chan stretch, withdraw func()) {
	a := &ask{tenantUID: tenantUID, since: time.Now(), reply: make(chan stretch, 1), cursor: after}
	t.mu.Lock()
	defer t.mu.Unlock()
	a.served, t.asks[a] = t.reads, struct{}{}
	wake.Signal(t.asked)
	return a.reply, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.asks, a)
	}
}

// run answers asks until ctx ends.
func (t *tail) run(ctx context.Context) {
	grown := make(chan struct{}, 1)
	var noticing sync.WaitGroup
	defer noticing.Wait()
	noticing.Go(func() {
		for ok := true; ok; ok = wake.Sleep(ctx, readPoll) {
			eventlog.Notice(ctx, t.store, func() { wake.Signal(grown) })
		}
	})
	poll := time.NewTicker(readPoll)
	defer poll.Stop()
	for wake.Sleep(ctx, readRest) {
		select {
		case <-grown:
			t.doubt()
		case <-poll.C:
			t.doubt()
		case <-t.asked:
		case <-ctx.Done():
			return
		}
		// Reading for the furthest behind gathers stragglers into one convoy. Reading for
		// whoever has waited longest keeps a long replay from holding up the others.
		t.read(ctx, func(a, b *ask) bool { return a.cursor.Compare(b.cursor) < 0 })
		t.read(ctx, func(a, b *ask) bool { return a.served < b.served })
	}
}

// doubt notes that the log may have grown.
func (t *tail) doubt() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for a := range t.asks {
		a.current = false
	}
}

// read reads a page for the first, by some order, of the asks that are not current.
func (t *tail) read(ctx context.Context, before func(a, b *ask) bool) {
	var first *ask
	t.mu.Lock()
	for a := range t.asks {
		if !a.current && (first == nil || before(a, first)) {
			first = a
		}
	}
	t.mu.Unlock()
	if first == nil {
		return
	}
	from := first.cursor // which only this goroutine changes
	var page eventlog.Page
	err := t.store.View(ctx, func(tx *store.Tx) (err error) {
		page, err = eventlog.Read(tx, from)
		return err
	})

	t.mu.Lock()
	defer t.mu.Unlock()
	t.reads++
	switch {
	case errors.Is(err, store.ErrGap), errors.Is(err, store.ErrCursor):
		t.answer(first, stretch{broken: true})
	case err != nil:
		if ctx.Err() == nil {
			t.log.Warn("cannot read the events for webhooks; will retry", "error", err)
		}
		first.served = t.reads
		return // until the next poll
	default:
		t.share(from, page)
	}
	wake.Signal(t.asked) // for any that are still not current
}

// share gives a page to every ask that lies within it.
func (t *tail) share(from eventlog.Cursor, page eventlog.Page) {
	byTenant := map[uint64][]eventlog.Event{0: page.Events}
	for _, e := range page.Events {
		if uid := e.GetTenantUid(); uid != 0 {
			byTenant[uid] = append(byTenant[uid], e)
		}
	}
	for a := range t.asks {
		if a.cursor.Compare(from) < 0 || a.cursor.Compare(page.End) > 0 {
			continue
		}
		events := byTenant[a.tenantUID]
		seen := sort.Search(len(events), func(i int) bool { return events[i].Cursor.Compare(a.cursor) > 0 })
		a.cursor, a.current, a.served = page.End, !page.More, t.reads
		if seen < len(events) || time.Since(a.since) >= idleReport {
			t.answer(a, stretch{events: events[seen:], end: page.End})
		}
	}
}

func (t *tail) answer(a *ask, s stretch) {
	delete(t.asks, a)
	a.reply <- s
}
