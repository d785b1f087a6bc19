// Package present stores the answers to a CA's challenges, and waits until every router has them.
package present

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/acme/challenge"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

const (
	// Life is the least time for which an answer is served, unless it is cleared.
	Life = time.Hour
	// maxAnswers is the most answers in one record. Every router holds all records, so it bounds their
	// memory.
	maxAnswers = 128
	// maxAnswerBytes is several times what any CA's tokens need.
	maxAnswerBytes = 1024
)

// ErrBusy says that there is no room for an answer until others have been cleared.
var ErrBusy = errors.New("too many challenges are being answered at once")

// A Waiter returns once every router has a change. A shard's link server is one.
type Waiter interface {
	Wait(context.Context, model.Change) error
}

// A Presenter stores and clears answers. It is safe for concurrent use, and any number of processes may
// present or clear the same answer.
type Presenter struct {
	store   *store.Store
	routers Waiter
	// probeKey is the position of the last key for probes that all routers were seen to have.
	probeKey atomic.Pointer[model.Position]
}

// New returns a presenter of answers in s.
func New(s *store.Store, routers Waiter) *Presenter {
	return &Presenter{store: s, routers: routers}
}

// Present stores an answer, or extends its life, and returns once every shard and relay would serve it.
// After an error the answer may or may not be stored, and Present can be called again. A frozen process is
// waited for until its link times out, so give ctx 15 seconds or more.
func (p *Presenter) Present(ctx context.Context, a challenge.Answer) error {
	if len(a.Question)+len(a.Value) > maxAnswerBytes {
		return fmt.Errorf("the CA's challenge needs an answer of more than %d bytes", maxAnswerBytes)
	}
	var record *model.Challenges
	err := p.store.Update(ctx, func(tx *store.Tx) (err error) {
		record, _, err = recordWithout(tx, a)
		if err != nil {
			return err
		}
		if len(record.GetAnswers()) >= maxAnswers {
			return ErrBusy
		}
		record.Answers = append(record.Answers, &model.ChallengeAnswer{
			Question: a.Question, Value: a.Value, ExpireUnix: time.Now().Add(Life).Unix(),
		})
		return issuingdb.PutChallenges(tx, record)
	})
	if err != nil {
		return fmt.Errorf("store the answer to a challenge: %w", err)
	}
	return p.await(ctx, record)
}

// Clear deletes an answer, if it is stored. It does not wait for the routers.
func (p *Presenter) Clear(ctx context.Context, a challenge.Answer) error {
	err := p.store.Update(ctx, func(tx *store.Tx) error {
		record, changed, err := recordWithout(tx, a)
		if err != nil || !changed {
			return err
		}
		return issuingdb.PutChallenges(tx, record)
	})
	if err != nil {
		return fmt.Errorf("clear the answer to a challenge: %w", err)
	}
	return nil
}

// recordWithout returns the record in which a belongs, with a and all expired answers removed.
func recordWithout(tx *store.Tx, a challenge.Answer) (record *model.Challenges, changed bool, err error) {
	record, err = issuingdb.Challenges(tx, model.ChallengesKey(a.Question))
	if err != nil {
		return nil, false, err
	}
	before, now := len(record.GetAnswers()), time.Now().Unix()
	record.Answers = slices.DeleteFunc(record.GetAnswers(), func(stored *model.ChallengeAnswer) bool {
		return stored.GetExpireUnix() < now || stored.GetQuestion() == a.Question && stored.GetValue() == a.Value
	})
	return record, len(record.GetAnswers()) < before, nil
}

func (p *Presenter) await(ctx context.Context, record *model.Challenges) error {
	if err := p.routers.Wait(ctx, model.Change{Key: record.Key(), Position: record.GetMeta().Position()}); err != nil {
		return fmt.Errorf("wait until every shard and relay can answer: %w", err)
	}
	return nil
}
