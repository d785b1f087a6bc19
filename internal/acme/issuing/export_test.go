package issuing

import (
	"context"

	"github.com/shingle-proxy/shingle/internal/model"
)

// Tidy does for one partition what Run gets round to, in a scheduler that is not running.
func (s *Scheduler) Tidy(ctx context.Context, p model.Partition) error {
	s.finder = newFinder(s.Store, s.Copy)
	return s.tidyPartition(ctx, p)
}
