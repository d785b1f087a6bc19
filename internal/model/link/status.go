package link

import (
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/shingle-proxy/shingle/internal/model"
)

// PositionOf returns how far the shard has said that its copy of a partition is complete.
func (s *Status) PositionOf(p model.Partition) model.Position {
	return s.GetPosition().Model().Max(s.GetAhead()[uint32(p)].Model())
}

// HashKey returns what stands for key in a status.
func HashKey(key model.Key) uint64 { return xxhash.Sum64String(key.String()) }

// CannotRead reports whether the shard has said that it cannot read the record at key, or that it
// has more such records in its partition than it can list.
func (s *Status) CannotRead(key model.Key) bool {
	return slices.Contains(s.GetUnreadableKeys(), HashKey(key)) || model.SetOf(s.GetUnreadablePartitions()).Has(key.Partition())
}
