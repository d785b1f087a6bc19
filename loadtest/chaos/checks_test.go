package main

import (
	"testing"
	"time"
)

func at(second int64) time.Time { return time.Unix(second, 0) }

func saw(name string, version int, start, end int64) sighting {
	return sighting{name, page{"acme", version}, at(start), at(end)}
}

func TestTheVersionCheckRejectsOnlyAStepBack(t *testing.T) {
	for name, c := range map[string]struct {
		sightings []sighting
		stepsBack int
	}{
		"rising":                      {[]sighting{saw("a", 1, 0, 1), saw("a", 1, 2, 3), saw("a", 2, 4, 5)}, 0},
		"overlapping":                 {[]sighting{saw("a", 2, 0, 2), saw("a", 1, 1, 3)}, 0},
		"a slow request":              {[]sighting{saw("a", 2, 1, 2), saw("a", 1, 0, 9)}, 0},
		"another name":                {[]sighting{saw("a", 2, 0, 1), saw("b", 1, 2, 3)}, 0},
		"back":                        {[]sighting{saw("a", 2, 0, 1), saw("a", 1, 2, 3)}, 1},
		"back, noted out of order":    {[]sighting{saw("a", 1, 2, 3), saw("a", 2, 0, 1)}, 1},
		"back, after a slow request":  {[]sighting{saw("a", 3, 1, 2), saw("a", 1, 0, 3), saw("a", 2, 4, 5)}, 1},
		"back, and then right itself": {[]sighting{saw("a", 2, 0, 1), saw("a", 1, 2, 3), saw("a", 1, 4, 5), saw("a", 3, 6, 7)}, 2},
	} {
		var v versions
		for _, s := range c.sightings {
			v.note(s)
		}
		if errs := v.check(); len(errs) != c.stepsBack {
			t.Errorf("%s: got %v, want %d errors", name, errs, c.stepsBack)
		}
	}
}

func TestTheVersionCheckRemembersEarlierRounds(t *testing.T) {
	var v versions
	v.note(saw("a", 2, 0, 1))
	v.check()
	v.note(saw("a", 1, 2, 3))
	if errs := v.check(); len(errs) != 1 {
		t.Errorf("got %v", errs)
	}
}

func TestTheLedgerAdmitsEditsInDoubtAndNoLostOne(t *testing.T) {
	for version, want := range map[int]bool{4: false, 5: true, 7: true, 8: false} {
		if err := (edits{acknowledged: 5, sent: 7}).admits(version); (err == nil) != want {
			t.Errorf("version %d: got %v", version, err)
		}
	}
}

func TestTheClaimModelRejectsOnlyImpossibleHistories(t *testing.T) {
	// A move takes from its second until the one after next, so neighbours overlap.
	m := func(second int64, a action, tenant string, o outcome) move {
		return move{domain{"shop", tenant}, a, o, at(second), at(second + 2)}
	}
	for name, c := range map[string]struct {
		moves    []move
		possible bool
	}{
		"the later of a race wins":      {[]move{m(0, claim, "a", refused), m(1, claim, "b", done), m(5, observe, "b", done)}, true},
		"a name changes hands":          {[]move{m(0, claim, "a", done), m(5, claim, "b", done), m(6, release, "a", done)}, true},
		"an unknown claim is made":      {[]move{m(0, claim, "a", unknown), m(5, claim, "b", refused)}, true},
		"an unknown claim is not made":  {[]move{m(0, claim, "a", unknown), m(5, observe, "", done)}, true},
		"an unknown claim is made late": {[]move{m(0, claim, "a", unknown), m(5, observe, "", done), m(10, observe, "a", done)}, true},

		"both of a race win":             {[]move{m(0, claim, "a", done), m(1, claim, "b", done)}, false},
		"both of a race lose":            {[]move{m(0, claim, "a", refused), m(1, claim, "b", refused)}, false},
		"a claim is lost":                {[]move{m(0, claim, "a", done), m(5, observe, "", done)}, false},
		"a release is lost":              {[]move{m(0, claim, "a", done), m(5, release, "a", done), m(10, observe, "a", done)}, false},
		"another's name is released":     {[]move{m(0, claim, "a", done), m(5, release, "b", done)}, false},
		"an unknown claim takes over":    {[]move{m(0, claim, "a", done), m(5, claim, "b", unknown), m(10, observe, "b", done)}, false},
		"an unknown claim is made early": {[]move{m(0, observe, "a", done), m(5, claim, "a", unknown)}, false},
		"an unknown claim is made twice": {[]move{m(0, claim, "a", unknown), m(5, release, "a", done), m(10, observe, "a", done)}, false},
	} {
		h := history{moves: c.moves}
		if err := h.check("shop"); (err == nil) != c.possible {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestABillAllowsOnlyTheStatedLoss(t *testing.T) {
	for billed, want := range map[charge]bool{{2, 17}: true, {1, 10}: true, {0, 0}: false, {3, 17}: false, {2, 18}: false, {2, 9}: false} {
		b, steady, stopped := new(bill), new(edge), new(edge)
		b.add(steady, "acme", 10)
		b.add(stopped, "acme", 7)
		b.doubt(stopped)
		if _, err := b.settle(map[string]charge{"acme": billed}); (err == nil) != want {
			t.Errorf("%+v: got %v", billed, err)
		}
	}
}
