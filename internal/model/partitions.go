package model

import (
	"iter"
	"math/bits"
)

// A PartitionSet is a set of partitions. It is a value, and the zero one is empty.
// Partition p is bit p%8 of byte p/8, which is also how it is stored and sent.
type PartitionSet [Partitions / 8]byte

// AllPartitions returns the set of them all.
func AllPartitions() (s PartitionSet) {
	for i := range s {
		s[i] = 0xff
	}
	return s
}

// SetOf is the inverse of [PartitionSet.Bytes].
func SetOf(bitmap []byte) (s PartitionSet) {
	copy(s[:], bitmap)
	return s
}

// Bytes returns the bitmap.
func (s PartitionSet) Bytes() []byte { return s[:] }

// Has reports whether p is in s.
func (s PartitionSet) Has(p Partition) bool { return s[p/8]&(1<<(p%8)) != 0 }

// Add puts p in s.
func (s *PartitionSet) Add(p Partition) { s[p/8] |= 1 << (p % 8) }

// Union returns the partitions in s or t.
func (s PartitionSet) Union(t PartitionSet) PartitionSet {
	for i := range s {
		s[i] |= t[i]
	}
	return s
}

// Without returns the partitions in s and not in t.
func (s PartitionSet) Without(t PartitionSet) PartitionSet {
	for i := range s {
		s[i] &^= t[i]
	}
	return s
}

// Len returns how many partitions s has.
func (s PartitionSet) Len() (n int) {
	for _, b := range s {
		n += bits.OnesCount8(b)
	}
	return n
}

// All yields the partitions of s in order.
func (s PartitionSet) All() iter.Seq[Partition] {
	return func(yield func(Partition) bool) {
		for p := range Partition(Partitions) {
			if s.Has(p) && !yield(p) {
				return
			}
		}
	}
}
