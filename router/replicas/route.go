package replicas

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	// A shard is taken for dead when it has missed several heartbeats.
	silenceLimit = 4 * link.Heartbeat
	// It is slow when it has owed an answer for answerLimit, and is then passed over
	// for slowPenalty.
	answerLimit = 400 * time.Millisecond
	slowPenalty = 5 * time.Second
)

// A fitness has the qualities of a peer that decide whether it is asked. See [compare].
type fitness struct {
	responsive bool // it has been heard from lately
	following  bool // it follows etcd
	prompt     bool // it has not been slow to answer lately
	staying    bool // it has not been told to stop
}

// judge works out a peer's fitness.
func (p *peer) judge(now time.Time) fitness {
	if len(p.owed) > 0 && now.Sub(p.owedSince) > answerLimit {
		p.slowUntil = now.Add(slowPenalty)
	}
	return fitness{
		responsive: now.Sub(p.heard) < silenceLimit,
		following:  p.status.GetFollowing(),
		prompt:     !now.Before(p.slowUntil),
		staying:    !p.status.GetLeaving(),
	}
}

// serves reports whether a peer may be asked about a partition. A copy that lacks a change
// which a wait has confirmed would undo it, so it is used only while it is catching up.
func (p *peer) serves(partition model.Partition) bool {
	return p.loaded.Has(partition) && (p.following || !p.behind.Has(partition))
}

// compare orders two peers that serve a partition. The greater is the one to ask.
func compare(a, b *peer, partition model.Partition) int {
	return cmp.Or(
		prefer(a.responsive, b.responsive),
		prefer(!a.behind.Has(partition), !b.behind.Has(partition)),
		prefer(a.following, b.following),
		a.frozenAt(partition).Compare(b.frozenAt(partition)),
		prefer(a.prompt, b.prompt),
		prefer(a.staying, b.staying),
		prefer(a.address == "", b.address == ""),
		cmp.Compare(a.tieBreak(partition), b.tieBreak(partition)),
	)
}

func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// frozenAt returns the position of a copy that does not follow etcd. Those that do follow it
// overtake each other all the time, so they count as equal.
func (p *peer) frozenAt(partition model.Partition) model.Position {
	if p.following {
		return model.Position{}
	}
	return p.status.PositionOf(partition)
}

// tieBreak differs by partition and by router, which spreads the subscriptions.
func (p *peer) tieBreak(partition model.Partition) uint64 {
	const mix = 0x9e3779b97f4a7c15
	return (p.seed ^ uint64(partition)*mix) * mix
}

// hear takes in a peer's status. h.mu is held.
func (h *Client) hear(p *peer, status *link.Status, now time.Time) {
	changed := !status.GetFollowing() && !proto.Equal(status, p.status)
	p.status, h.peers[p] = status, struct{}{}

	var behind model.PartitionSet
	loaded := model.SetOf(status.GetLoaded())
	for partition := range loaded.All() {
		if status.PositionOf(partition).Before(h.confirmed[partition]) {
			behind.Add(partition)
		}
	}
	changed = changed || loaded != p.loaded || behind != p.behind
	p.loaded, p.behind = loaded, behind
	h.reconsider(now, changed)
}

// confirm notes that a wait has found a change to be in effect here. h.mu is held.
func (h *Client) confirm(change model.Change) {
	partition := change.Key.Partition()
	h.confirmed[partition] = h.confirmed[partition].Max(change.Position)
	for p := range h.peers {
		if p.loaded.Has(partition) && p.status.PositionOf(partition).Before(change.Position) {
			p.behind.Add(partition)
		}
	}
}

// reconsider judges the peers anew, and reroutes if anything that matters has changed.
// h.mu is held.
func (h *Client) reconsider(now time.Time, changed bool) {
	for p := range h.peers {
		fitness := p.judge(now)
		changed = changed || fitness != p.fitness
		p.fitness = fitness
	}
	if changed {
		h.reroute()
	}
	h.reach.update(h.unheld, h.stale && h.missesAShard(), now)
}

// reroute moves each partition's subscriptions to its best replica.
func (h *Client) reroute() {
	moved := false
	h.unheld, h.stale = false, false
	for partition := range model.Partition(model.Partitions) {
		var best *peer
		for p := range h.peers {
			if p.serves(partition) && (best == nil || compare(p, best, partition) > 0) {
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
		h.unheld = h.unheld || best == nil || !best.responsive
		h.stale = h.stale || h.unheld || !best.following
	}
	if moved {
		latch(h.linked)
		close(h.rerouted)
		h.rerouted = make(chan struct{})
	}
}

// latch closes c unless it is closed.
func latch(c chan struct{}) {
	if !wake.Closed(c) {
		close(c)
	}
}
