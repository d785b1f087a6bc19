package main

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
)

// A sighting is a page that was served at some moment between two times.
type sighting struct {
	name string
	page
	start, end time.Time
}

// versions is what one Envoy has served. It is safe for concurrent use.
type versions struct {
	mu     sync.Mutex
	unseen []sighting // by check
	// newest has the highest version of each name that check has seen.
	newest map[domain]sighting
}

func (v *versions) note(s sighting) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.unseen = append(v.unseen, s)
}

// check returns an error for each new sighting of a name at an older version than one
// that had ended before it began. Requests that overlap may be served in either order,
// and so may two names of one site. No visit may be under way.
func (v *versions) check() (errs []error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.newest == nil {
		v.newest = make(map[domain]sighting)
	}
	byStart := slices.SortedFunc(slices.Values(v.unseen), func(a, b sighting) int { return a.start.Compare(b.start) })
	byEnd := slices.SortedFunc(slices.Values(v.unseen), func(a, b sighting) int { return a.end.Compare(b.end) })
	v.unseen = nil
	for _, ended := range byEnd {
		for ; len(byStart) > 0 && !byStart[0].start.After(ended.end); byStart = byStart[1:] {
			s := byStart[0]
			if newest := v.newest[s.domain()]; s.version < newest.version {
				errs = append(errs, fmt.Errorf("%s went back to version %d at %s, from %d at %s", s.name, s.version, judge.Clock(s.start), newest.version, judge.Clock(newest.end)))
			}
		}
		if ended.version > v.newest[ended.domain()].version {
			v.newest[ended.domain()] = ended
		}
	}
	return errs
}

func (s sighting) domain() domain { return domain{s.name, s.tenant} }
