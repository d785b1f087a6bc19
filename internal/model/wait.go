package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// A LagError says that the wait for a change ended before the change took effect.
type LagError struct {
	// Envoys and Routers have the ids of those that lag or are missing. Both are empty
	// if the wait did not get as far as asking them.
	Envoys, Routers []string
}

func (e *LagError) Error() string {
	var who []string
	if len(e.Routers) > 0 {
		who = append(who, "router "+strings.Join(e.Routers, ", "))
	}
	if len(e.Envoys) > 0 {
		who = append(who, "Envoy "+strings.Join(e.Envoys, ", "))
	}
	if len(who) == 0 {
		return "the change has not reached the shard yet"
	}
	return fmt.Sprintf("the change has not been applied by %s yet", strings.Join(who, " or "))
}

// JoinLags returns the lag of all that any of lags names. Each id comes once, in order.
func JoinLags(lags ...*LagError) *LagError {
	all := new(LagError)
	for _, lag := range lags {
		all.Envoys, all.Routers = append(all.Envoys, lag.Envoys...), append(all.Routers, lag.Routers...)
	}
	slices.Sort(all.Envoys)
	slices.Sort(all.Routers)
	all.Envoys, all.Routers = slices.Compact(all.Envoys), slices.Compact(all.Routers)
	return all
}

// A BehindError says that a router's replicas of some partitions did not reach a position in time.
type BehindError struct{ Partitions PartitionSet }

func (e *BehindError) Error() string {
	return fmt.Sprintf("%d partitions have no holder that has caught up", e.Partitions.Len())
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

// WaitAll waits on all of parties at once. It returns a rejection or the like if there is
// one, or else all that lag, or else [ErrDisconnected] or nil.
func WaitAll[T any](parties []T, wait func(T) error) (worst error) {
	results := make([]error, len(parties))
	var group sync.WaitGroup
	for i, party := range parties {
		group.Go(func() { results[i] = wait(party) })
	}
	group.Wait()

	var lags []*LagError
	for _, err := range results {
		lag, lagging := errors.AsType[*LagError](err)
		switch {
		case lagging:
			lags = append(lags, lag)
		case errors.Is(err, ErrDisconnected):
			worst = err
		case err != nil:
			return err
		}
	}
	if lags != nil {
		return JoinLags(lags...)
	}
	return worst
}
