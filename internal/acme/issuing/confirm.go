package issuing

import (
	"cmp"
	"context"

	"github.com/shingle-proxy/shingle/internal/acme/schedule"
)

// confirm fails if the tenant is suspended, or the name is no longer its own. A challenge does not
// show that: it is passed as well by a name that another tenant's wildcard record brings to the edge.
func (j *job) confirm(ctx context.Context) error {
	if j.s.Confirm == nil {
		return nil
	}
	problem, err := j.s.Confirm(ctx, j.domain.GetTenant(), j.name)
	if problem != nil {
		return cmp.Or[error](ctx.Err(), &schedule.Failure{Problem: problem})
	}
	return err
}
