package shard

import (
	"github.com/cespare/xxhash/v2"

	"github.com/shingle-proxy/shingle/internal/model"
)

// Duties returns the partitions whose background work is this shard's, and that it has loaded. Each is the duty of
// one of the running members that are to hold it. While the roster changes, two shards may
// both think that it is theirs, or neither.
func (s *Shard) Duties() model.PartitionSet {
	assigned := duties(s.status().roster, s.id)
	s.mu.Lock()
	defer s.mu.Unlock()
	return assigned.Without(assigned.Without(s.loaded))
}

func duties(r *model.Roster, id string) (set model.PartitionSet) {
	var highest [model.Partitions]uint64
	var winners [model.Partitions]string
	digest := xxhash.New()
	for _, m := range active(r) {
		for p := range m.Wanted().All() {
			digest.ResetWithSeed(uint64(p))
			_, _ = digest.WriteString(m.GetId()) // it cannot fail
			if score := digest.Sum64(); score >= highest[p] {
				highest[p], winners[p] = score, m.GetId()
			}
		}
	}
	for p, winner := range winners {
		if winner == id {
			set.Add(model.Partition(p))
		}
	}
	return set
}
