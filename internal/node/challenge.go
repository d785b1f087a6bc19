package node

import (
	"context"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/ondemand"
)

// An audience is those whom a change has to reach: a process's Envoys, or for a challenge
// only the process, as Envoy holds none. So an Envoy that lags holds up no certificate.
type audience struct{ *ondemand.Server }

func (a audience) Wait(ctx context.Context, change model.Change) (left bool, err error) {
	if change.Key.Kind != model.KindChallenges {
		return a.Server.Wait(ctx, change)
	}
	if a.Source.Sync(ctx, change.Position) != nil {
		return false, new(model.LagError)
	}
	return false, nil
}
