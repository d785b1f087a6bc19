package eventlog

import (
	"slices"

	"github.com/shingle-proxy/shingle/store"
)

// ReadBack returns the events of one segment that come before a cursor, newest first. The page's End
// is where to go on from. The zero cursor is after the newest event.
func ReadBack(tx *store.Tx, before Cursor) (page Page, err error) {
	start, err := Start(tx)
	if err != nil {
		return page, err
	}
	if before == (Cursor{}) {
		before, err = End(tx)
	} else if before.Restored(tx) {
		err = store.Errorf(store.ErrGap, "the cursor is from before the store was restored or made anew")
	}
	page.End = Cursor{epoch: before.epoch, segment: before.segment}
	if page.End == before {
		page.End.segment--
	}
	if err != nil || page.End.Compare(start) < 0 {
		return Page{End: before}, err
	}
	segments, _, err := readSegments(tx, page.End.segment, page.End.segment+1, 0)
	if err != nil {
		return page, err
	}
	page.Events, err = eventsIn(before.epoch, segments, func(at Cursor) bool { return at.Compare(before) < 0 })
	slices.Reverse(page.Events)
	page.More = Cursor{epoch: before.epoch, segment: page.End.segment - 1}.Compare(start) >= 0
	return page, err
}
