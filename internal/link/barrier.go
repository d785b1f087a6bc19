package link

import (
	"errors"
	"slices"

	"github.com/cespare/xxhash/v2"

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
	if unreadable, ok := errors.AsType[*model.UnreadableError](err); ok {
		result.UnreadableAt = &unreadable.Shard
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
	case r.UnreadableAt != nil:
		return &model.UnreadableError{Shard: r.GetUnreadableAt()}
	case r.GetRejection() != "" && len(r.GetEnvoys()) > 0:
		return &model.RejectedError{Envoy: r.GetEnvoys()[0], Reason: r.GetRejection(), Culprit: r.GetCulprit().Subject()}
	}
	return &model.LagError{Envoys: r.GetEnvoys()}
}

// HashKey returns what stands for key in a status.
func HashKey(key model.Key) uint64 { return xxhash.Sum64String(key.String()) }

// CannotRead reports whether the shard has said that it cannot read the record at key.
func (s *Status) CannotRead(key model.Key) bool {
	return slices.Contains(s.GetUnreadableKeys(), HashKey(key))
}
