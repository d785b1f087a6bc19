package replicas

import "github.com/shingle-proxy/shingle/internal/model"

// needsFallback reports whether to dial a member's fallback address too. A shard announces a new
// address through etcd, so the roster's address can be out of date only while no shard follows etcd.
// A link to the fallback is then kept until the roster's address answers. h.mu is held.
func (h *Client) needsFallback(m *model.Member) bool {
	var following, inUse bool
	for p := range h.peers {
		switch {
		case !p.responsive:
		case p.status.GetId() != m.GetId():
			following = following || p.status.GetFollowing()
		case p.address == m.GetAddress():
			return false
		case p.address == m.GetFallbackAddress():
			inUse = true
		}
	}
	return m.GetFallbackAddress() != "" && (inUse || !following)
}

// RoutersArrived reports whether the shard in this process has as many routers linked to it as
// any other shard has, and so whether they can all do without one of those. It is true of a lone router.
func (h *Client) RoutersArrived() bool {
	if h.Local == nil {
		return true
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	var own int32
	counts := make(map[string]int32)
	for p := range h.peers {
		if p.address == "" {
			own = p.status.GetRouterCount()
		} else if p.responsive {
			counts[p.status.GetId()] = p.status.GetRouterCount()
		}
	}
	shards := int32(1) // each has a router inside, and one of an earlier release gives no count
	for _, m := range h.roster.GetMembers() {
		if !m.Active() || m.GetId() == h.ID {
			continue
		}
		count, heard := counts[m.GetId()]
		if !heard || own < count {
			return false
		}
		shards++
	}
	return own >= shards
}
