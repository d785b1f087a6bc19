package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// A LagError says that the wait for a change ended before the change took effect.
type LagError struct {
	// Envoys has the node ids of those that lag. It is empty if the wait did not
	// get as far as asking them.
	Envoys []string
}

func (e *LagError) Error() string {
	if len(e.Envoys) == 0 {
		return "the change has not reached the shard yet, or an Envoy is reconnecting"
	}
	return fmt.Sprintf("the change has not been applied by Envoy %s yet", strings.Join(e.Envoys, ", "))
}

// A RejectedError says that an Envoy refused what a change led to.
type RejectedError struct {
	Envoy  string // its node id
	Reason string // Envoy's words, cleaned of secrets
	// Culprit is zero if no record is at fault, as when Envoy's port is taken.
	Culprit Version
}

func (e *RejectedError) Error() string {
	if e.Culprit == (Version{}) {
		return fmt.Sprintf("Envoy %s rejected the change: %s", e.Envoy, e.Reason)
	}
	return fmt.Sprintf("Envoy %s rejected %s: %s", e.Envoy, e.Culprit, e.Reason)
}

// An UnreadableError says that a change cannot take effect, as a shard that holds its record
// cannot read it.
type UnreadableError struct{ Shard string }

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("shard %q cannot read the record, and its log says why", e.Shard)
}

// ErrDisconnected says that what was being waited on has gone. It may be back, so the
// wait has to start again.
var ErrDisconnected = errors.New("disconnected")

// ErrMoved says that all that were asked have a change, but that an Envoy left
// meanwhile, and may have gone to a router that had answered already.
var ErrMoved = errors.New("an Envoy has moved")

// WaitAll waits on all of parties at once. It returns a rejection or the like if there is
// one, or else all that lag, or else [ErrDisconnected], [ErrMoved] or nil, in that order.
func WaitAll[T any](parties []T, wait func(T) error) (worst error) {
	results := make([]error, len(parties))
	var group sync.WaitGroup
	for i, party := range parties {
		group.Go(func() { results[i] = wait(party) })
	}
	group.Wait()

	var all *LagError
	for _, err := range results {
		lag, lags := errors.AsType[*LagError](err)
		switch {
		case lags:
			all = cmp.Or(all, new(LagError))
			all.Envoys = append(all.Envoys, lag.Envoys...)
		case errors.Is(err, ErrDisconnected):
			worst = err
		case errors.Is(err, ErrMoved):
			worst = cmp.Or(worst, err)
		case err != nil:
			return err
		}
	}
	if all != nil {
		slices.Sort(all.Envoys)
		return all
	}
	return worst
}
