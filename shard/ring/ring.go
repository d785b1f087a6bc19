// Package ring spreads partitions over shards by consistent hashing with bounded loads.
// Its results depend on the set of members alone, so every process agrees on them.
package ring

import (
	"slices"

	"github.com/buraksezer/consistent"
	"github.com/cespare/xxhash/v2"
)

const (
	load         = 1.10 // the most that a member owns, as a multiple of the mean
	virtualNodes = 200
)

// A Member is a shard. Members with no zone count as being in one.
type Member struct{ ID, Zone string }

func (m Member) String() string { return m.ID }

type hasher struct{}

func (hasher) Sum64(b []byte) uint64 { return xxhash.Sum64(b) }

// Owners returns the owner of each partition, or nil if there are no members.
func Owners(members []Member, partitions int) []Member {
	if len(members) == 0 {
		return nil
	}
	list := make([]consistent.Member, len(members))
	for i, m := range members {
		list[i] = m
	}
	ring := consistent.New(list, consistent.Config{Hasher: hasher{}, PartitionCount: partitions, ReplicationFactor: virtualNodes, Load: load})
	owners := make([]Member, partitions)
	for p := range owners {
		owners[p], _ = ring.GetPartitionOwner(p).(Member)
	}
	return owners
}

// Holders returns the replicas of each partition: two, unless there are fewer members.
//
// The second is the owner in a ring without the first, and without the first's zone if
// there are others. So a dead member's partitions fall to many, where taking the next
// on the ring would double the load of one.
func Holders(members []Member, partitions int) [][]Member {
	zoned := slices.ContainsFunc(members, func(m Member) bool { return m.Zone != members[0].Zone })
	domain := func(m Member) string { // what fails together
		if zoned {
			return m.Zone
		}
		return m.ID
	}
	holders := make([][]Member, partitions)
	seconds := make(map[string][]Member) // by the domain that is left out
	for p, first := range Owners(members, partitions) {
		without := domain(first)
		if _, ok := seconds[without]; !ok {
			others := slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return domain(m) == without })
			seconds[without] = Owners(others, partitions)
		}
		holders[p] = []Member{first}
		if owners := seconds[without]; owners != nil {
			holders[p] = append(holders[p], owners[p])
		}
	}
	return holders
}
