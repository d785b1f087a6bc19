package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/util/recent"
	"github.com/shingle-proxy/shingle/store/membership"
)

const (
	// missingAfter is how long a process may go unseen before it counts as missing. It
	// outlasts a late report, and an Envoy's move to another router.
	missingAfter = 3 * link.ReportInterval
	// goodbyeMemory outlasts a stream that some router still takes to be alive.
	goodbyeMemory = time.Minute
)

// A table is one shard's view of the fleet. It does no I/O and reads no clock.
type table struct {
	forgetAfter time.Duration
	supervised  Supervised
	began       time.Time
	read        model.Position // of the latest list from the store
	entries     map[model.Process]*entry
	goodbyes    recent.Map[model.Process, time.Time]
}

// Supervised are the Envoys that the shard's own process runs. The zero value is none.
type Supervised struct {
	// ID is their node id, which no other Envoy has.
	ID string
	// Running returns how many of them there are.
	Running func() int
}

// accountsFor reports whether p has surely ended, given how many with its id are in sight.
func (s Supervised) accountsFor(p model.Process, inSight int) bool {
	return s.Running != nil && p.Kind == model.EnvoyProcess && p.ID == s.ID && inSight >= s.Running()
}

type entry struct {
	// first is zero for a process that was on record before this shard began.
	first, seen time.Time
	router      string // the id of the one that an Envoy was last seen at
	stored      bool   // the latest list had it
	lost        bool   // it was stale when its link ended, and has not been seen since
	gone        bool   // it is to be taken off the record
}

func newTable(forgetAfter time.Duration, now time.Time) *table {
	return &table{
		forgetAfter: forgetAfter,
		began:       now,
		entries:     make(map[model.Process]*entry),
		goodbyes:    recent.Map[model.Process, time.Time]{Limit: membership.MaxProcesses},
	}
}

func (t *table) saidGoodbye(p model.Process, now time.Time) bool {
	return now.Sub(t.goodbyes.Get(p)) < goodbyeMemory
}

// see notes that a process is running, and reports whether that is news. One that has just
// said goodbye is not believed to be, and one for which there is no room is left out.
func (t *table) see(p model.Process, router string, now time.Time) (news bool) {
	e := t.entries[p]
	if t.saidGoodbye(p, now) || e == nil && t.full() {
		return false
	}
	if e == nil {
		e, news = &entry{first: now}, true
		t.entries[p] = e
	}
	e.seen, e.router, e.lost, e.gone = now, router, false, false
	return news
}

func (t *table) full() bool { return len(t.entries) >= membership.MaxProcesses }

// arrive is see for an Envoy that has just opened a stream, which overrules any goodbye.
func (t *table) arrive(p model.Process, router string, now time.Time) (news bool) {
	if t.saidGoodbye(p, now) {
		t.goodbyes.Put(p, time.Time{})
	}
	return t.see(p, router, now)
}

func (t *table) leave(p model.Process, now time.Time) {
	t.goodbyes.Put(p, now)
	if e := t.entries[p]; e != nil {
		e.gone = true
	}
}

// lose makes a process missing now, and not only after missingAfter.
func (t *table) lose(p model.Process) {
	if e := t.entries[p]; e != nil {
		e.lost = true
	}
}

// load takes in the store's list, unless it has had a later one.
func (t *table) load(stored []model.Process, at model.Position, now time.Time) {
	if at.Before(t.read) {
		return
	}
	initial := t.read == model.Position{}
	t.read = at
	listed := make(map[model.Process]bool, len(stored))
	for _, p := range stored {
		listed[p] = true
		e := t.entries[p]
		if e == nil {
			e = &entry{first: now, seen: now, gone: t.saidGoodbye(p, now)}
			t.entries[p] = e
			if initial {
				e.seen = t.began
			}
		}
		if initial {
			e.first = time.Time{}
		}
		e.stored = true
	}
	// Another shard has taken these off. Any that is running is put back at its next report.
	maps.DeleteFunc(t.entries, func(p model.Process, e *entry) bool { return e.stored && !listed[p] })
}

func (e *entry) missing(now time.Time) bool {
	return !e.gone && (e.lost || now.Sub(e.seen) > missingAfter)
}

// retire lets go of the missing processes that have restarted, and of those whose time is up,
// which it returns.
//
// A process has restarted if just one that is running has its id, and that one began after
// it was last seen. Where several share an id, a newcomer may as well be one more of them,
// unless their supervisor knows that all have been seen.
func (t *table) retire(now time.Time) (forgotten []model.Process) {
	type name struct {
		kind model.ProcessKind
		id   string
	}
	running := make(map[name][]*entry)
	for p, e := range t.entries {
		if !e.gone && !e.missing(now) {
			running[name{p.Kind, p.ID}] = append(running[name{p.Kind, p.ID}], e)
		}
	}
	for p, e := range t.entries {
		namesakes := running[name{p.Kind, p.ID}]
		switch {
		case !e.missing(now):
		case len(namesakes) == 1 && namesakes[0].first.After(e.seen), t.supervised.accountsFor(p, len(namesakes)):
			e.gone = true
		case now.Sub(e.seen) > t.forgetAfter:
			e.gone, forgotten = true, append(forgotten, p)
		}
	}
	return forgotten
}

// missing returns those that are, routers first and then in order of id.
func (t *table) missing(now time.Time) (list []model.Missing) {
	for p, e := range t.entries {
		if e.missing(now) {
			list = append(list, model.Missing{Process: p, Router: e.router, Since: e.seen, Until: e.seen.Add(t.forgetAfter)})
		}
	}
	slices.SortFunc(list, func(a, b model.Missing) int {
		return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Instance, b.Instance))
	})
	return list
}

// due returns what the store lacks, and what it has that it should not.
func (t *table) due() (add, remove []model.Process) {
	for p, e := range t.entries {
		switch {
		case e.gone:
			remove = append(remove, p)
		case !e.stored:
			add = append(add, p)
		}
	}
	return add, remove
}

// removed notes that processes are off the record.
func (t *table) removed(processes []model.Process) {
	for _, p := range processes {
		if e := t.entries[p]; e != nil && e.gone {
			delete(t.entries, p)
		}
	}
}
