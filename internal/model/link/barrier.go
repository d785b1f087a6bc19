package link

import (
	"errors"

	"github.com/shingle-proxy/shingle/internal/model"
)

// NewBarrierResult returns the result of a router's wait as a message. instances are those
// of the Envoys that have the change.
func NewBarrierResult(id uint64, instances []string, err error) *BarrierResult {
	result := &BarrierResult{Id: id, Passed: err == nil, EnvoyInstances: instances}
	if lag, ok := errors.AsType[*model.LagError](err); ok {
		result.Envoys = lag.Envoys
	}
	if rejected, ok := errors.AsType[*model.RejectedError](err); ok {
		result.Envoys, result.Rejection = []string{rejected.Envoy}, rejected.Reason
		if rejected.Culprit != (model.Version{}) {
			result.Culprit = model.NewVerdict(rejected.Culprit, nil)
		}
	}
	if unreadable, ok := errors.AsType[*model.UnreadableError](err); ok {
		result.UnreadableAt = &unreadable.Shard
	}
	return result
}

// Err returns the error given to [NewBarrierResult].
func (r *BarrierResult) Err() error {
	switch {
	case r.GetPassed():
		return nil
	case r.UnreadableAt != nil:
		return &model.UnreadableError{Shard: r.GetUnreadableAt()}
	case r.GetRejection() != "" && len(r.GetEnvoys()) > 0:
		return &model.RejectedError{Envoy: r.GetEnvoys()[0], Reason: r.GetRejection(), Culprit: r.GetCulprit().Subject()}
	}
	return &model.LagError{Envoys: r.GetEnvoys()}
}
