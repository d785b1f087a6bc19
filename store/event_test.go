package store_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func note(action shinglev1.Event_Action, resource string) *model.Event {
	return &model.Event{Action: action, Resources: []string{resource}}
}

func record(resource string) func(*store.Tx) error {
	return func(tx *store.Tx) error { tx.Record(note(shinglev1.Event_UPDATED, resource)); return nil }
}

// eventsAfter reads the log to its end.
func eventsAfter(t *testing.T, s *store.Store, cursor eventlog.Cursor) (events []eventlog.Event, end eventlog.Cursor, err error) {
	t.Helper()
	page := eventlog.Page{End: cursor, More: true}
	for page.More && err == nil {
		after := page.End
		err = s.View(t.Context(), func(tx *store.Tx) (err error) { page, err = eventlog.Read(tx, after); return err })
		events = append(events, page.Events...)
	}
	return events, page.End, err
}

// story returns the whole log, an event a line.
func story(t *testing.T, f *storetest.Fixture) (lines []string) {
	t.Helper()
	events, _, err := eventsAfter(t, f.Store, eventlog.Cursor{})
	must(t, err)
	for _, e := range events {
		lines = append(lines, fmt.Sprint(e.GetAction(), " ", strings.Join(e.GetResources(), " ")))
	}
	return lines
}

func wantLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestABatchIsOneEventAndKeepsEachResourceInOrder(t *testing.T) {
	const created, deleted = shinglev1.Event_CREATED, shinglev1.Event_DELETED
	f := storetest.New(t)
	f.Write(t, func(tx *store.Tx) error {
		for _, e := range []*model.Event{note(created, "a"), note(deleted, "a"), note(created, "b"), note(deleted, "b"), note(created, "a")} {
			tx.Record(e)
		}
		return nil
	})
	must(t, f.View(t.Context(), record("a dry run")))
	wantError(t, f.Update(t.Context(), func(tx *store.Tx) error {
		must(t, record("a failure")(tx))
		return deleteTenant("nobody")(tx)
	}), store.ErrNotFound, "")
	wantLines(t, story(t, f), "CREATED a b", "DELETED a b", "CREATED a")
}

func TestAnEventsDetailIsBoundedAndHasNoKey(t *testing.T) {
	f, key := storetest.New(t), certstest.SelfSigned(t, certstest.Spec{Names: []string{shop}}).KeyPEM
	f.Write(t, func(tx *store.Tx) error {
		tx.Record(note(shinglev1.Event_CERTIFICATE_FAILED, "a").Saying(key + strings.Repeat("and so on ", 1000)))
		return nil
	})
	events, _, err := eventsAfter(t, f.Store, eventlog.Cursor{})
	must(t, err)
	if got := events[0].GetDetail(); len(got) > 512 || strings.Contains(got, strings.Split(key, "\n")[1]) || !strings.Contains(got, "and so on") {
		t.Errorf("the detail is %q", got)
	}
}

func TestAReaderMissesNothingOfWritersWhoSeldomAbortEachOther(t *testing.T) {
	const writers, each = 4, 150
	f := storetest.New(t)
	var (
		group    sync.WaitGroup
		attempts atomic.Int64
	)
	defer group.Wait()
	for w := range writers {
		replica := f.Replica()
		group.Go(func() {
			for i := range each {
				if err := replica.Update(t.Context(), func(tx *store.Tx) error {
					attempts.Add(1)
					return record(fmt.Sprint(w, " ", i))(tx)
				}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	var (
		followed []eventlog.Event
		cursor   eventlog.Cursor
	)
	done := make(chan struct{})
	go func() { group.Wait(); close(done) }()
	for writing := true; writing; {
		select {
		case <-done:
			writing = false
		default:
		}
		events, end, err := eventsAfter(t, f.Store, cursor)
		must(t, err)
		followed, cursor = append(followed, events...), end
	}

	var next [writers]int
	var lines []string
	for _, e := range followed {
		var w, i int
		if _, err := fmt.Sscan(e.GetResources()[0], &w, &i); err != nil || i != next[w] {
			t.Fatalf("got %v, want number %d of that writer", e.Event, next[w])
		}
		next[w]++
		lines = append(lines, "UPDATED "+e.GetResources()[0])
	}
	if len(followed) != writers*each {
		t.Errorf("followed %d events", len(followed))
	}
	wantLines(t, story(t, f), lines...)
	// Only the start of a segment aborts anyone, and then each other writer once.
	if aborted, most := attempts.Load()-writers*each, int64((writers*each/128+1)*(writers-1)); aborted > most {
		t.Errorf("%d writes were aborted, want at most %d", aborted, most)
	}
}

func TestTheLogIsTrimmedOldestFirstAndAGapIsAnError(t *testing.T) {
	const limit = 25_000
	f := storetest.New(t)
	for i := range 600 {
		f.Write(t, record(fmt.Sprint(i)))
	}
	all, end, err := eventsAfter(t, f.Store, eventlog.Cursor{})
	must(t, err)
	must(t, eventlog.Trim(t.Context(), f.Store, time.Now(), store.Retention{EventBytes: limit}))
	wantNoWrite(t, f, "a second trim", func() { must(t, eventlog.Trim(t.Context(), f.Store, time.Now(), store.Retention{EventBytes: limit})) })

	sizes := make(map[string]int)
	for key, value := range f.Dump(t) {
		if parts := strings.Split(key, "/"); parts[0] == "event" {
			sizes[parts[1]] += len(store.DefaultPrefix+"/v1/") + len(key) + len(value)
		}
	}
	closed, largest := 0, 0
	for segment, size := range sizes {
		largest = max(largest, size)
		if segment != fmt.Sprintf("%016x", 600/128) {
			closed += size
		}
	}
	if closed > limit || closed+largest <= limit {
		t.Errorf("the segments have %v bytes, want the closed ones to have as much of %d as fits", sizes, limit)
	}

	kept, _, err := eventsAfter(t, f.Store, eventlog.Cursor{})
	must(t, err)
	gone := len(all) - len(kept)
	for i, e := range all[gone-2 : gone+1] {
		rest, _, err := eventsAfter(t, f.Store, e.Cursor)
		if want := all[gone-1+i:]; i == 0 {
			wantError(t, err, store.ErrGap, "trimmed")
		} else if err != nil || !slices.EqualFunc(rest, want, func(a, b eventlog.Event) bool { return a.Cursor == b.Cursor }) {
			t.Errorf("after event %d come %d and error %v, want %d", gone-2+i, len(rest), err, len(want))
		}
	}

	_, err = f.Adopt(t.Context())
	must(t, err)
	_, _, err = eventsAfter(t, f.Store, end)
	wantError(t, err, store.ErrGap, "restored")
	if got := story(t, f); len(got) != len(kept) {
		t.Errorf("%d of %d events are left after an adoption", len(got), len(kept))
	}
}

func TestEventCursorsAreParsedStrictly(t *testing.T) {
	f := storetest.New(t)
	backup := f.Backup(t)
	f.Write(t, record("a"))
	_, end, err := eventsAfter(t, f.Store, eventlog.Cursor{})
	must(t, err)
	text := end.String()
	if got, ok := eventlog.ParseCursor(text); !ok || got != end {
		t.Errorf("%q is parsed as %v", text, got)
	}
	for _, bad := range []string{"", "now", text[:len(text)-2], text + "AA", " " + text, "B" + text[1:]} {
		if _, ok := eventlog.ParseCursor(bad); ok {
			t.Errorf("%q is taken for a cursor", bad)
		}
	}
	_, _, err = eventsAfter(t, backup.Store, end)
	wantError(t, err, store.ErrCursor, "not from this store")
}
