package store_test

import (
	"testing"
	"time"

	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/storetest"
)

func TestBacklogIsWhatEtcdHasNotCompacted(t *testing.T) {
	f := storetest.New(t)
	write := func() (revision int64, at time.Time) {
		t.Helper()
		f.Write(t, record("tenants/acme"))
		resp, err := f.Etcd.Get(t.Context(), "/")
		must(t, err)
		events, _, err := eventsAfter(t, f.Store, eventlog.Cursor{})
		must(t, err)
		return resp.Header.GetRevision(), time.UnixMilli(events[len(events)-1].UnixMilli)
	}
	expect := func(revisions int64, want eventlog.Backlog) {
		t.Helper()
		got, err := eventlog.MeasureBacklog(t.Context(), f.Store, revisions)
		if err != nil || got.Revisions != want.Revisions || !got.Since.Equal(want.Since) {
			t.Errorf("asked about %d revisions: got %v, %v; want %v", revisions, got, err, want)
		}
	}
	first, _ := write()
	_, second := write()
	last, at := write()
	for at.Equal(second) { // so that the two can be told apart
		last, at = write()
	}

	expect(last, eventlog.Backlog{Revisions: last - 1})
	expect(1, eventlog.Backlog{Revisions: last - 1}) // there had been no event
	expect(last-1, eventlog.Backlog{Revisions: last - 1, Since: at})
	_, err := f.Etcd.Compact(t.Context(), first)
	must(t, err)
	expect(1, eventlog.Backlog{Revisions: last - first, Since: second})
	expect(last-1, eventlog.Backlog{Revisions: last - first})
}
