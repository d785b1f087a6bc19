package model

import "fmt"

// ChallengePath starts the path of every HTTP-01 challenge, and of every probe.
const ChallengePath = "/.well-known/acme-challenge/"

// challengeRecords is how many records the answers are spread over. Stored keys depend
// on it.
const challengeRecords = 32

// ProbeKey is the key of the record that has the secret for probes.
var ProbeKey = Key{KindChallenges, "probe"}

// ChallengesKey returns the key of the record that has the answers to a question.
func ChallengesKey(question string) Key {
	return nthChallenges(int(PartitionOf(question) % challengeRecords))
}

// ChallengesKeys returns every key of [KindChallenges].
func ChallengesKeys() []Key {
	keys := []Key{ProbeKey}
	for i := range challengeRecords {
		keys = append(keys, nthChallenges(i))
	}
	return keys
}

func nthChallenges(i int) Key { return Key{KindChallenges, fmt.Sprintf("%02x", i)} }

// Key implements [Record].
func (c *Challenges) Key() Key { return Key{KindChallenges, c.GetId()} }
