package replicas

import (
	"context"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

// FleetHottest returns up to n of the names that the fleet's Envoys use most, hottest first. Every shard
// has a link to every router, so any one can say. It returns none if ctx ends first.
func (h *Client) FleetHottest(ctx context.Context, n int) []string {
	h.mu.Lock()
	var asked *peer
	for p := range h.peers {
		if asked == nil || p.heard.After(asked.heard) {
			asked = p
		}
	}
	if asked == nil {
		h.mu.Unlock()
		return nil
	}
	asked.lastID++
	id, answer := asked.lastID, make(chan model.Heat, 1)
	asked.hot[id] = answer
	asked.pending.HotQueries = append(asked.pending.HotQueries, &link.HotNames{Id: id, Limit: int32(n)})
	wake.Signal(asked.wake)
	h.mu.Unlock()

	select {
	case heat := <-answer:
		return heat.Hottest(n)
	case <-asked.ended:
	case <-ctx.Done():
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(asked.hot, id)
	return nil
}

func (p *peer) receiveHot(answers []*link.HotNames) {
	for _, a := range answers {
		if waiting := p.hot[a.GetId()]; waiting != nil {
			delete(p.hot, a.GetId())
			waiting <- a.GetHeat()
		}
	}
}
