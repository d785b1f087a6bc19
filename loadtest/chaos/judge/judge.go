package judge

import (
	"fmt"
	"slices"
	"time"
)

// A Rule is one of the things that must hold whatever the faults.
type Rule string

// The rules.
const (
	// No answer is older than a write whose wait had succeeded. This has no grace.
	TrueWaits Rule = "waits"
	// No answer is older than what could be reached for [RouteGrace], or by changing servers, for [MoveGrace].
	NewestCopy Rule = "newest"
	// Doctor is not content once visitors have been harmed for [DoctorGrace].
	HonestDoctor Rule = "doctor"
	// Once the faults have ended, the API has every acknowledged write, and Envoys serve what the API has.
	Convergence Rule = "convergence"
	// No page is served that nobody wrote.
	WrittenPages Rule = "pages"
)

// A Violation is one breach of a rule.
type Violation struct {
	Rule Rule
	Text string
}

type verdict []Violation

func (v *verdict) add(rule Rule, format string, args ...any) {
	*v = append(*v, Violation{rule, fmt.Sprintf(format, args...)})
}

// Violations returns every breach of a rule.
func (h *History) Violations() []Violation {
	var found verdict
	for _, v := range h.Visits {
		h.checkPage(&found, v)
		h.checkWaits(&found, v)
		h.checkNewest(&found, v)
	}
	h.checkDoctor(&found)
	h.checkEnding(&found)
	return found
}

// before reports whether t has come, and did so before limit.
func before(t, limit time.Time) bool { return !t.IsZero() && t.Before(limit) }

// missed returns the acknowledged writes that a visitor did not see, though they were still in force.
func (h *History) missed(v Visit) (missed []Write) {
	for _, w := range h.Writes {
		if !w.Acknowledged.IsZero() && !before(w.Abandoned, v.End) && h.contradicts(v, w) {
			missed = append(missed, w)
		}
	}
	return missed
}

func (h *History) contradicts(v Visit, w Write) bool {
	switch w.Action {
	case Edit:
		return v.Outcome == Served && w.Record == v.Site && v.Version < w.Version
	case Delete:
		return v.Outcome == Served && w.Record == v.Name
	default:
		return v.Outcome != Served && w.Record == v.Name && !slices.ContainsFunc(h.Writes, func(d Write) bool {
			return d.Action == Delete && d.Record == v.Name && d.Sent.Before(v.End)
		})
	}
}

func (h *History) checkPage(found *verdict, v Visit) {
	sent := func(w Write) bool {
		return w.Action == Edit && w.Record == v.Site && w.Version == v.Version && w.Sent.Before(v.End)
	}
	if v.Outcome == Garbled || v.Outcome == Served && v.Version != 0 && !slices.ContainsFunc(h.Writes, sent) {
		found.add(WrittenPages, "%s, which nobody wrote", v)
	}
}

// checkWaits leaves failures to the other rules, as a wait does not promise that nothing will break.
func (h *History) checkWaits(found *verdict, v Visit) {
	if v.Outcome != Served && v.Outcome != Denied {
		return
	}
	for _, w := range h.missed(v) {
		if before(w.Waited, v.Start) {
			found.add(TrueWaits, "%s, after the wait for %s", v, w)
			return
		}
	}
}

func (h *History) checkEnding(found *verdict) {
	e := h.Ending
	if e.Obstacle != nil {
		found.add(Convergence, "%v", e.Obstacle)
		return
	}
	for _, v := range e.Visits {
		if !e.Agrees(v) {
			found.add(Convergence, "%s, though the API has the name: %t, and version %d", v, e.Domains[v.Name], e.Sites[v.Site])
		} else if missed := h.missed(v); len(missed) > 0 {
			found.add(Convergence, "the store has lost %s", missed[0])
		}
	}
}
