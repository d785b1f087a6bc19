package schema

import (
	"fmt"
	"strings"

	"github.com/shingle-proxy/shingle/internal/model"
)

const (
	servingPrefix = "serving/"
	// PartitionWidth is the length of a partition in a key, with its slash.
	PartitionWidth = len("000/")
	// tokenOwnerWidth is the length of a tenant's uid, as a [Number].
	tokenOwnerWidth = 16
)

// Key spells the key that has the given ids. With fewer ids than the pattern has, it returns
// the prefix of all the keys that start with those.
func (k *Kind) Key(ids ...string) string {
	var key strings.Builder
	key.Grow(len(k.Pattern) + 48)
	for i, segment := range k.segments {
		if i > 0 {
			key.WriteByte('/')
		}
		switch {
		case segment != "P" && !isID(segment):
			key.WriteString(segment)
		case len(ids) == 0:
			return key.String()
		case segment == "P":
			digits := partitionDigits(model.PartitionOf(k.hashed(ids[0])))
			key.Write(digits[:])
		default:
			key.WriteString(ids[0])
			ids = ids[1:]
		}
	}
	return key.String()
}

// Within returns the prefix of partition p, given the prefix that comes before it.
func Within(prefix string, p model.Partition) string {
	digits := partitionDigits(p)
	return prefix + string(digits[:]) + "/"
}

// partitionDigits does without fmt, as every key of every transaction comes this way.
func partitionDigits(p model.Partition) [3]byte {
	const hex = "0123456789abcdef"
	return [3]byte{hex[p>>8], hex[p>>4&0xf], hex[p&0xf]}
}

// Number spells n as 16 hexadecimal digits, so that keys sort as their numbers do.
func Number[N int64 | uint64](n N) string { return fmt.Sprintf("%016x", n) }

// ServingPartition returns the prefix of all that a shard copies of one partition.
func ServingPartition(p model.Partition) string { return Within(servingPrefix, p) }

// Serving returns the key of a record that shards copy.
func Serving(k model.Key) string { return ServingPartition(k.Partition()) + k.String() }

// Usage returns the key of the counts of what depends on k.
func Usage(k model.Key) string { return Usages.Key(string(k.Kind), k.ID) }

// TokenOwner returns the start of a token's id, which is its tenant's uid. That keeps a
// tenant's tokens together, to be listed and deleted as a range.
func TokenOwner(id string) string { return id[:min(len(id), tokenOwnerWidth)] }

// EventSegment returns the prefix of one segment of the log of events.
func EventSegment(n int64) string { return Events.Key(Number(n)) }
