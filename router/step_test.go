package router_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/router"
)

// A steppedLink is a rig's link that calls a hook each time that it is drained.
type steppedLink struct {
	*rig
	wake   chan struct{}
	onStep func()
}

func (l *steppedLink) Wake() <-chan struct{} { return l.wake }

func (l *steppedLink) Drain() []model.Answer {
	l.onStep()
	return l.rig.Drain()
}

func (l *steppedLink) suspend(status int32) {
	suspended := tenant("acme")
	suspended.Suspended, suspended.SuspendedStatus = true, status
	l.put(suspended)
	l.queue = []model.Answer{l.answer(suspended.Key())}
}

// suspendCrowdedTenant returns a link that has a suspension to deliver, and a watcher of the tenant's hosts.
func suspendCrowdedTenant(t *testing.T) (*steppedLink, watcher, []string) {
	t.Helper()
	l := &steppedLink{rig: newRig(t), wake: make(chan struct{}), onStep: func() {}}
	l.Router = router.New(l, l, slog.New(slog.DiscardHandler))
	var names []string
	for i := range 1000 {
		names = append(names, fmt.Sprint("d", i, ".test"))
		l.put(domain("acme", names[i]))
	}
	w := l.watch(names...)
	l.settle()
	w.Changes()
	l.suspend(402)
	return l, w, names
}

func TestAColdNameOvertakesTheSuspensionOfACrowdedTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, w, names := suspendCrowdedTenant(t)
		l.put(domain("acme", app))
		w.Watch(hostname.MustParse(app))
		var changed []hostname.Name
		steps := 0
		l.onStep = func() {
			changed = append(changed, w.Changes().Names...)
			steps++
			if steps == 2 {
				l.queue = []model.Answer{l.answer(domain("acme", app).Key())}
			}
		}
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go l.Run(ctx)
		l.wake <- struct{}{}
		time.Sleep(time.Second) // of fake time, for the rests between batches
		synctest.Wait()

		changed = append(changed, w.Changes().Names...)
		if place := slices.Index(changed, hostname.MustParse(app)); len(changed) != len(names)+1 || place < 0 || place > len(names)/2 {
			t.Errorf("%d names changed, and the cold one was number %d", len(changed), place)
		}
	})
}

func TestNoHostIsSeenStale(t *testing.T) {
	l, w, names := suspendCrowdedTenant(t)
	steps := 0
	l.onStep = func() {
		steps++
		if steps == 2 {
			for _, name := range names[:100] {
				if !strings.HasPrefix(w.entry(name).Table, "fixed-") {
					t.Errorf("%s is not suspended", name)
				}
			}
			for _, name := range names[100:200] {
				w.Unwatch(hostname.MustParse(name))
			}
		}
	}
	l.deliver(l.queue...)
	if got, want := len(w.Changes().Names), len(names)-100; steps < 2 || got != want {
		t.Errorf("%d names changed in %d steps, want %d in several", got, steps, want)
	}
	if _, ok := l.subscribed[domain("acme", names[150]).Key()]; ok {
		t.Error("a name that was let go of while it was stale is still subscribed to")
	}
}

func TestSyncIsNotStarvedByLaterEdits(t *testing.T) {
	l, w, names := suspendCrowdedTenant(t)
	steps := 0
	l.onStep = func() {
		steps++
		if steps > len(names) {
			t.Fatal("Sync has not returned")
		}
		l.suspend(int32(steps))
	}
	l.deliver()
	if got := len(w.Changes().Names); got != len(names) {
		t.Errorf("%d of %d names have changed", got, len(names))
	}
}
