package main

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
)

const checkLimit = 30 * time.Second

type action string

const (
	claim   action = "claim"
	release action = "release"
	observe action = "observe" // that the tenant serves the name, or with no tenant that none does
)

type outcome string

const (
	done    outcome = "done"
	refused outcome = "refused"
	unknown outcome = "unknown"
)

// A move is one call about a contested name.
type move struct {
	domain
	action     action
	outcome    outcome
	start, end time.Time
}

func (m move) String() string {
	return fmt.Sprintf("%s to %s: %s %q: %s", judge.Clock(m.start), judge.Clock(m.end), m.action, m.tenant, m.outcome)
}

// ownership is how one name behaves. Its state is the tenant that serves it, or "".
var ownership = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, _ any) (bool, any) {
		owner, m := state.(string), input.(move)
		needs, leaves := m.tenant, m.tenant
		switch m.action {
		case claim:
			needs = ""
		case release:
			leaves = ""
		}
		if owner != needs {
			return m.outcome != done, owner
		}
		return m.outcome != refused, leaves
	},
}

// A history is the moves of one round. It is safe for concurrent use.
type history struct {
	mu    sync.Mutex
	moves []move
}

func (h *history) add(m move) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.moves = append(h.moves, m)
}

// check returns an error unless the moves on a name are linearizable.
func (h *history) check(name string) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var (
		operations []porcupine.Operation
		listing    strings.Builder
	)
	for _, m := range h.moves {
		if m.name != name {
			continue
		}
		zero := h.moves[0].start // differences use the monotonic clock
		op := porcupine.Operation{Input: m, Call: int64(m.start.Sub(zero)), Return: int64(m.end.Sub(zero))}
		if m.outcome == unknown {
			op.Return = math.MaxInt64 // it may be made at any later time, and last of all is as good as never
		}
		operations = append(operations, op)
		fmt.Fprintf(&listing, "\n    %s", m)
	}
	if result := porcupine.CheckOperationsTimeout(ownership, operations, checkLimit); result != porcupine.Ok {
		return fmt.Errorf("found no order that explains the claims on %s (%s):%s", name, result, &listing)
	}
	return nil
}
