package model

import shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"

// Position returns the position at which r was read. Of two rosters, the later is true.
func (r *Roster) Position() Position { return Position{r.GetEpoch(), r.GetRevision()} }

// Member returns the member with the given id, or nil.
func (r *Roster) Member(id string) *Member {
	for _, m := range r.GetMembers() {
		if m.GetId() == id {
			return m
		}
	}
	return nil
}

// Active reports whether m is running, and has not been told to stop.
func (m *Member) Active() bool { return m.GetState() == shinglev1.Shard_ACTIVE }

// Wanted returns the partitions that m should hold.
func (m *Member) Wanted() PartitionSet {
	return SetOf(m.GetAssigned()).Union(SetOf(m.GetCovering()))
}
