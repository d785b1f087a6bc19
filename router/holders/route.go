package holders

import (
	"time"

	"github.com/shingle-proxy/shingle/internal/link"
	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	// A shard is taken for dead when it has missed several heartbeats.
	silenceLimit = 4 * link.Heartbeat
	// It is slow when it has owed an answer for answerLimit, and is then passed over
	// for slowPenalty.
	answerLimit = 400 * time.Millisecond
	slowPenalty = 5 * time.Second
)

// A fitness says how good a peer is to ask. The higher is the better, and even the
// lowest is asked if no other has the partition.
type fitness uint8

const (
	local fitness = 1 << iota
	staying
	prompt
	following
	responsive
)

// judge works out a peer's fitness.
func (p *peer) judge(now time.Time) (f fitness) {
	if len(p.owed) > 0 && now.Sub(p.owedSince) > answerLimit {
		p.slowUntil = now.Add(slowPenalty)
	}
	has := func(quality fitness, holds bool) {
		if holds {
			f |= quality
		}
	}
	has(local, p.address == "")
	has(staying, !p.status.GetLeaving())
	has(prompt, !now.Before(p.slowUntil))
	has(following, p.status.GetFollowing())
	has(responsive, now.Sub(p.heard) < silenceLimit)
	return f
}

// rank orders the peers that have a partition. Among equals it differs by partition and
// by router, which spreads the subscriptions.
func (p *peer) rank(partition model.Partition) uint64 {
	const mix = 0x9e3779b97f4a7c15
	tie := (p.seed ^ uint64(partition)*mix) * mix
	return uint64(p.fitness)<<56 | tie>>8
}

// reconsider judges the peers anew, and reroutes if anything that matters has changed.
// h.mu is held.
func (h *Holders) reconsider(now time.Time, changed bool) {
	for p := range h.peers {
		fitness, loaded := p.judge(now), model.SetOf(p.status.GetLoaded())
		changed = changed || fitness != p.fitness || loaded != p.loaded
		p.fitness, p.loaded = fitness, loaded
	}
	if changed {
		h.reroute()
	}
}

// reroute moves each partition's subscriptions to its best holder.
func (h *Holders) reroute() {
	moved, complete, stale := false, true, false
	for partition := range model.Partition(model.Partitions) {
		var best *peer
		for p := range h.peers {
			if p.loaded.Has(partition) && (best == nil || p.rank(partition) > best.rank(partition)) {
				best = p
			}
		}
		if old := h.routes[partition]; old != best {
			moved, h.routes[partition] = true, best
			for key := range h.keys[partition] {
				old.want(key, false)
				best.want(key, true)
			}
		}
		complete = complete && best != nil
		stale = stale || best == nil || best.fitness < responsive|following
	}

	if moved {
		latch(h.linked)
		close(h.rerouted)
		h.rerouted = make(chan struct{})
	}
	h.stale = stale
	if complete {
		latch(h.complete)
	}
}

// latch closes c unless it is closed.
func latch(c chan struct{}) {
	select {
	case <-c:
	default:
		close(c)
	}
}
