package swarm

import "math/rand/v2"

// zipfExponent is about that of visits to web sites. Go's generator needs more than 1.
const zipfExponent = 1.1

// Visitors returns the ranks, from 0, of the names that visitors come for.
func Visitors(source rand.Source, stored int) *rand.Zipf {
	return rand.NewZipf(rand.New(source), zipfExponent, 1, uint64(stored-1))
}

// Zipf returns a [Config.Pick] that gives each Envoy the first n distinct names that its
// visitors come for, or all if there are fewer. The name of rank k, from 0, is name(k).
func Zipf(stored, n int, name func(rank int) string) func(envoy int) []string {
	return func(envoy int) (names []string) {
		visits := Visitors(rand.NewPCG(uint64(envoy), 1), stored)
		for seen := make(map[uint64]bool); len(names) < min(n, stored); {
			if rank := visits.Uint64(); !seen[rank] {
				seen[rank], names = true, append(names, name(int(rank)))
			}
		}
		return names
	}
}
