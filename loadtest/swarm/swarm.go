// Package swarm measures what many Envoys cost a running deployment. Each is simulated: a
// delta ADS client with a connection of its own, which checks all that it is sent.
package swarm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// atOnce is how many Envoys start, or load names, at a time. More would only queue.
const atOnce = 16

// Config says what to run. Only Progress may be left out.
type Config struct {
	// XDS has the servers' addresses, which the Envoys take in turn. They speak plaintext.
	XDS    []string
	Envoys int
	// Pick returns the names that an Envoy is to hold: at least one, each once, all served.
	Pick func(envoy int) []string
	// Edit changes a name's host, and not its certificate: its metadata will do. It returns
	// once that is written. It is called Edits times for each name that is measured.
	Edit  func(ctx context.Context, name string) error
	Edits int
	Gauge Gauge
	// Progress is told as each phase begins.
	Progress func(phase string)
}

// A Result is what a run measured. There is one only if every response was right.
type Result struct {
	Envoys int `json:"envoys"`
	// Held counts a name once for each Envoy that has it, and Distinct once for each server.
	Held     int `json:"held"`
	Distinct int `json:"distinct"`
	// LoadSeconds is how long loading them all took.
	LoadSeconds float64   `json:"load_seconds"`
	Heap        Memory    `json:"heap_bytes"`
	Resident    Memory    `json:"resident_bytes"`
	Edits       []Edit    `json:"edits"`
	Reconnect   Reconnect `json:"reconnect"`
}

// A swarm is one run.
type swarm struct {
	Config
	envoys  []*envoy
	holders map[string][]*envoy
	fail    context.CancelCauseFunc // ends the run

	bodies    bodies
	responses atomic.Int64 // to all the Envoys
}

// Run connects the Envoys, loads their names, edits some, and makes all reconnect at once. It
// fails on the first response that is wrong, refuses a name, repeats what an Envoy has or
// brings what it has not asked for, and on any stream that a server ends. Nothing else may
// write to the deployment meanwhile, and ctx is its only time limit.
func Run(ctx context.Context, c Config) (r Result, err error) {
	if len(c.XDS) == 0 || c.Envoys < 1 || c.Edits < 1 {
		return r, errors.New("a swarm needs at least one server, one Envoy and one edit")
	}
	ctx, fail := context.WithCancelCause(ctx)
	s := &swarm{Config: c, holders: make(map[string][]*envoy), fail: fail}
	defer func() {
		s.disconnect()
		if err = cmp.Or(context.Cause(ctx), err); err != nil {
			r = Result{}
		}
		fail(nil)
	}()
	if err := s.deal(&r); err != nil {
		return r, err
	}
	if err := s.fill(ctx, &r); err != nil {
		return r, err
	}
	subjects := s.subjects()
	for _, name := range subjects {
		edit, err := s.measureEdits(ctx, name)
		if err != nil {
			return r, err
		}
		r.Edits = append(r.Edits, edit)
	}
	r.Reconnect, err = s.measureReconnect(ctx, subjects[len(subjects)-1])
	return r, err
}

// deal makes the Envoys, and puts first among the names of each those that no earlier Envoy
// on its server has.
func (s *swarm) deal(r *Result) error {
	type placed struct{ server, name string }
	seen := make(map[placed]bool)
	for i := range s.Envoys {
		e := newEnvoy(s, fmt.Sprint("swarm-", i), s.XDS[i%len(s.XDS)])
		names := s.Pick(i)
		if n := len(slices.Compact(slices.Sorted(slices.Values(names)))); n == 0 || n < len(names) {
			return fmt.Errorf("the names picked for Envoy %d are none, or repeat", i)
		}
		for _, name := range names {
			if key := (placed{e.server, name}); seen[key] {
				e.common = append(e.common, name)
			} else {
				seen[key], e.novel = true, append(e.novel, name)
			}
			s.holders[name] = append(s.holders[name], e)
		}
		s.envoys, r.Held = append(s.envoys, e), r.Held+len(names)
	}
	r.Envoys, r.Distinct = s.Envoys, len(seen)
	return nil
}

// subjects returns the names to edit: those held by nearest to 1, 10, 100... Envoys, and last
// the one that most hold.
func (s *swarm) subjects() (names []string) {
	all := slices.Sorted(maps.Keys(s.holders))
	for want := 1; ; want *= 10 {
		distance := func(name string) int { n := len(s.holders[name]); return max(n-want, want-n) }
		names = append(names, slices.MinFunc(all, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) }))
		if want >= s.Envoys {
			return slices.Compact(names)
		}
	}
}

// each calls fn for every Envoy, limit at a time, and says how long that took.
func (s *swarm) each(limit int, fn func(*envoy) error) (time.Duration, error) {
	var group errgroup.Group
	group.SetLimit(limit)
	start := time.Now()
	for _, e := range s.envoys {
		group.Go(func() error {
			err := fn(e)
			if err != nil {
				s.fail(fmt.Errorf("%s: %w", e.id, err))
			}
			return err
		})
	}
	err := group.Wait()
	return time.Since(start), err
}

func (s *swarm) disconnect() {
	for _, e := range s.envoys {
		e.disconnect()
	}
}

func (s *swarm) begin(format string, args ...any) {
	if s.Progress != nil {
		s.Progress(fmt.Sprintf(format, args...))
	}
}
