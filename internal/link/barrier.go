package link

import (
	"errors"

	"github.com/shingle-proxy/shingle/internal/model"
)

// NewBarrierResult returns the result of a wait as a message.
func NewBarrierResult(id uint64, envoyLeft bool, err error) *BarrierResult {
	result := &BarrierResult{Id: id, Passed: err == nil, EnvoyLeft: envoyLeft}
	if lag, ok := errors.AsType[*model.LagError](err); ok {
		result.Envoys = lag.Envoys
	}
	if rejected, ok := errors.AsType[*model.RejectedError](err); ok {
		result.Envoys, result.Rejection = []string{rejected.Envoy}, rejected.Reason
		if rejected.Culprit != (model.Version{}) {
			result.Culprit = model.NewVerdict(rejected.Culprit, nil)
		}
	}
	return result
}

// Err returns the error given to [NewBarrierResult], or if there was none and an Envoy
// had left, [model.ErrMoved].
func (r *BarrierResult) Err() error {
	switch {
	case r.GetPassed() && r.GetEnvoyLeft():
		return model.ErrMoved
	case r.GetPassed():
		return nil
	case r.GetRejection() != "" && len(r.GetEnvoys()) > 0:
		return &model.RejectedError{Envoy: r.GetEnvoys()[0], Reason: r.GetRejection(), Culprit: r.GetCulprit().Subject()}
	}
	return &model.LagError{Envoys: r.GetEnvoys()}
}
