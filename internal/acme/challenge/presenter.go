package challenge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// Life is how long an answer stands, at least, unless it is cleared.
	Life = time.Hour
	// maxAnswers bounds one record, and so what every router holds.
	maxAnswers = 128
	// maxAnswerBytes is several times what any CA's tokens need.
	maxAnswerBytes = 1024
)

// ErrBusy says that there is no room for an answer until others have been cleared.
var ErrBusy = errors.New("too many challenges are being answered at once")

// A Waiter returns once every router has a change. A shard's server is one.
type Waiter interface {
	Wait(context.Context, model.Change) error
}

// A Presenter puts up answers and takes them down. It is safe for concurrent use, and any
// number of processes may present or clear the same answer.
type Presenter struct {
	store   *store.Store
	routers Waiter
	// probeKey is the position of the last key for probes that all routers were seen to have.
	probeKey atomic.Pointer[model.Position]
}

// NewPresenter returns a presenter of answers in s.
func NewPresenter(s *store.Store, routers Waiter) *Presenter {
	return &Presenter{store: s, routers: routers}
}

// Present stores an answer, or renews its life, and returns once every shard and relay
// would give it. If it fails the answer may stand or not, and it can be called again.
// Give ctx 15 seconds or more: a process that has frozen is waited for until its link ends.
func (p *Presenter) Present(ctx context.Context, a Answer) error {
	if len(a.question)+len(a.value) > maxAnswerBytes {
		return fmt.Errorf("the CA's challenge needs an answer of more than %d bytes", maxAnswerBytes)
	}
	var record *model.Challenges
	err := p.store.Update(ctx, func(tx *store.Tx) (err error) {
		if record, _, err = without(tx, a); err != nil {
			return err
		}
		if len(record.GetAnswers()) >= maxAnswers {
			return ErrBusy
		}
		record.Answers = append(record.Answers, &model.ChallengeAnswer{Question: a.question, Value: a.value, ExpireUnix: time.Now().Add(Life).Unix()})
		return tx.PutChallenges(record)
	})
	if err != nil {
		return fmt.Errorf("store the answer to a challenge: %w", err)
	}
	return p.await(ctx, record)
}

// Clear takes an answer down, if it stands. It does not wait for the routers.
func (p *Presenter) Clear(ctx context.Context, a Answer) error {
	err := p.store.Update(ctx, func(tx *store.Tx) error {
		record, changed, err := without(tx, a)
		if err != nil || !changed {
			return err
		}
		return tx.PutChallenges(record)
	})
	if err != nil {
		return fmt.Errorf("clear the answer to a challenge: %w", err)
	}
	return nil
}

// without returns the record in which a belongs, less a and all that has expired.
func without(tx *store.Tx, a Answer) (record *model.Challenges, changed bool, err error) {
	if record, err = tx.Challenges(model.ChallengesKey(a.question)); err != nil {
		return nil, false, err
	}
	before, now := len(record.GetAnswers()), time.Now().Unix()
	record.Answers = slices.DeleteFunc(record.GetAnswers(), func(stored *model.ChallengeAnswer) bool {
		return stored.GetExpireUnix() < now || a == Answer{stored.GetQuestion(), stored.GetValue()}
	})
	return record, len(record.GetAnswers()) < before, nil
}

func (p *Presenter) await(ctx context.Context, record *model.Challenges) error {
	if err := p.routers.Wait(ctx, model.Change{Key: record.Key(), Position: record.GetMeta().Position()}); err != nil {
		return fmt.Errorf("wait until every shard and relay can answer: %w", err)
	}
	return nil
}
