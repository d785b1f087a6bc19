// Package respond gives the answers that package challenge stores: to Envoy for HTTP-01
// and probes, and to resolvers for DNS-01. Anyone on the internet can ask, so it answers
// from memory alone.
package respond

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/router"
)

// errCannotTell has the asker try another process.
var errCannotTell = errors.New("no shard that holds the answers can be reached")

// A Board has every answer that stands. It is a router's link to the shards, from which
// it takes the records of challenges as they pass, so it has a change as soon as the
// router has synced. It is safe for concurrent use.
type Board struct {
	router.Link

	mu      sync.RWMutex
	records map[model.Key]model.Answer
}

// NewBoard returns a board that follows all challenges through link.
func NewBoard(link router.Link) *Board {
	for _, key := range model.ChallengesKeys() {
		link.Subscribe(key)
	}
	return &Board{Link: link, records: make(map[model.Key]model.Answer)}
}

// Drain implements [router.Link].
func (b *Board) Drain() []model.Answer {
	return slices.DeleteFunc(b.Link.Drain(), func(answer model.Answer) bool {
		if answer.Key.Kind != model.KindChallenges {
			return false
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.records[answer.Key].Position.Before(answer.Position) {
			b.records[answer.Key] = answer
		}
		return true
	})
}

// record returns nil if there is none, and whether that may be out of date.
func (b *Board) record(key model.Key) (record *model.Challenges, doubtful bool) {
	b.mu.RLock()
	answer, known := b.records[key]
	b.mu.RUnlock()
	record, _ = answer.Record.(*model.Challenges)
	return record, !known || !b.Reachable(key.Partition())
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
