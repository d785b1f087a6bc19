package replicas

import (
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
)

const (
	// keptVerdicts is how many are sure to be told again on a new link, in case no shard
	// has stored them.
	keptVerdicts = 128
	// maxUntold is how many may wait to be sent to one shard.
	maxUntold = 4096
)

// A finding is what makes a verdict news. Which Envoy gave it does not.
type finding struct {
	subject  model.Version
	rejected bool
}

// Report tells every shard what an Envoy has made of a version, ahead of any answer to a
// barrier, so that whichever shard is waiting can store it first.
func (h *Client) Report(v *model.Verdict) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if f := (finding{v.Subject(), v.GetRejection() != nil}); h.verdicts.Get(f) == nil {
		h.verdicts.Put(f, v)
		for p := range h.peers {
			p.tell(v)
		}
	}
}

func (p *peer) tell(verdicts ...*model.Verdict) {
	if len(p.pending.GetVerdicts()) < maxUntold {
		p.pending.Verdicts = append(p.pending.Verdicts, verdicts...)
		wake.Signal(p.wake)
	}
}
