// Package respond gives the answers that package challenge stores: to Envoy for HTTP-01
// and probes, and to resolvers for DNS-01. Anyone on the internet can ask, so it answers
// from memory alone.
package respond

import (
	"errors"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
)

// errCannotTell has the asker try another process.
var errCannotTell = errors.New("no shard that holds the answers can be reached")

// Shards are where a board gets its records.
type Shards interface {
	// Follow has receive called with the answers for keys, now and whenever they change.
	Follow(keys []model.Key, receive func(model.Answer))
	// Reachable reports whether some replica is answering for a partition now.
	Reachable(model.Partition) bool
}

// A Board has every answer that stands. It is safe for concurrent use.
type Board struct {
	shards Shards

	mu      sync.RWMutex
	records map[model.Key]model.Answer
}

// NewBoard returns a board that follows all challenges.
func NewBoard(shards Shards) *Board {
	b := &Board{shards: shards, records: make(map[model.Key]model.Answer)}
	shards.Follow(model.ChallengesKeys(), b.receive)
	return b
}

func (b *Board) receive(answer model.Answer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.records[answer.Key].Position.Before(answer.Position) {
		b.records[answer.Key] = answer
	}
}

// record returns nil if there is none, and whether that may be out of date.
func (b *Board) record(key model.Key) (record *model.Challenges, doubtful bool) {
	b.mu.RLock()
	answer, known := b.records[key]
	b.mu.RUnlock()
	record, _ = answer.Record.(*model.Challenges)
	return record, !known || !b.shards.Reachable(key.Partition())
}

// answers returns the values that stand for a question.
func (b *Board) answers(question string) (values []string, err error) {
	record, doubtful := b.record(model.ChallengesKey(question))
	for _, a := range record.GetAnswers() {
		if a.GetQuestion() == question && time.Now().Unix() <= a.GetExpireUnix() {
			values = append(values, a.GetValue())
		}
	}
	if len(values) == 0 && doubtful {
		return nil, errCannotTell
	}
	return values, nil
}

// probeKey returns nil if nothing has been probed yet.
func (b *Board) probeKey() []byte {
	record, _ := b.record(model.ProbeKey)
	return record.GetProbeKey()
}
