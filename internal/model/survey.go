package model

import "slices"

// MaxExceptions is how many labels a [Survey] lists.
const MaxExceptions = 1000

// Surveyed returns the partitions that s has covered.
func (s *Survey) Surveyed() PartitionSet { return SetOf(s.GetPartitions()) }

// Over reports whether s has nothing more to find out.
func (s *Survey) Over() bool { return s.GetOverflowed() || s.Surveyed().Len() == Partitions }

// Add lists a label, and reports whether that has changed s.
func (s *Survey) Add(label string) bool {
	i, listed := slices.BinarySearch(s.GetLabels(), label)
	switch {
	case listed || s.GetOverflowed():
		return false
	case len(s.GetLabels()) == MaxExceptions:
		s.Labels, s.Overflowed = nil, true
	default:
		s.Labels = slices.Insert(s.GetLabels(), i, label)
	}
	return true
}

// Remove undoes Add, and reports whether that has changed s.
func (s *Survey) Remove(label string) bool {
	i, listed := slices.BinarySearch(s.GetLabels(), label)
	if listed {
		s.Labels = slices.Delete(s.GetLabels(), i, i+1)
	}
	return listed
}
