package webhook

import (
	"context"
	"fmt"
	"slices"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/webhookdb"
)

// etcd keeps every write until it compacts, so a webhook's saves are spaced by time and by size.
const (
	saveRest           = time.Second
	saveBytesPerSecond = 16 << 10
)

// A journal gathers what a courier has done, and stores that with its outbox now and then.
type journal struct {
	webhook *model.Webhook
	turn    uint64
	cursor  eventlog.Cursor // as it is stored
	rested  time.Time       // when the next save may be

	lastError string
	unsaved
}

// unsaved is what has happened since the last save.
type unsaved struct {
	attempts  []*shinglev1.WebhookAttempt
	succeeded time.Time
	abandoned int
	example   *shinglev1.WebhookAttempt // of those
	trimmed   bool
	gone      bool
}

func newJournal(w *model.Webhook, p *model.WebhookProgress, cursor eventlog.Cursor) journal {
	return journal{webhook: w, turn: p.GetTurn(), cursor: cursor, lastError: p.GetLastError()}
}

// note keeps an attempt. If there are too many, a failure takes the place of a success.
func (j *journal) note(r Result) {
	j.gone = j.gone || r.verdict == gone
	if r.verdict == accepted {
		j.succeeded = time.Now()
	} else {
		j.lastError = r.Attempt.GetError()
	}
	if len(j.attempts) < webhookdb.AttemptsPerRecord {
		j.attempts = append(j.attempts, r.Attempt)
	} else if i := slices.IndexFunc(j.attempts, succeeded); i >= 0 && r.verdict != accepted {
		j.attempts[i] = r.Attempt
	}
}

func succeeded(a *shinglev1.WebhookAttempt) bool { return a.GetError() == "" }

func (j *journal) noteAbandoned(last *shinglev1.WebhookAttempt) {
	j.abandoned, j.example = j.abandoned+1, last
}

func (j *journal) noteTrimmed() { j.trimmed = true }

// due reports whether there is anything to save, and when to.
func (j *journal) due(o *outbox) (time.Time, bool) {
	switch {
	case j.gone:
		return time.Time{}, true
	case len(j.attempts) > 0, j.trimmed:
		return j.rested, true
	}
	// A cursor that has passed only other people's events is stored so that a restart has little to read again.
	return j.rested.Add(idleReport), !o.cursor.SameSegment(j.cursor)
}

// save stores o and the attempts. It fails with errOutdated if the stored progress has been moved from outside.
func (j *journal) save(ctx context.Context, s *store.Store, o *outbox) error {
	ref, size := webhookdb.RefOf(j.webhook), 0
	err := s.UpdateFor(ctx, store.Caller{Name: "webhooks", Grouped: true}, func(tx *store.Tx) error {
		p, err := webhookdb.Progress(tx, ref)
		if err != nil {
			return err
		}
		if p.GetTurn() != j.turn || o.cursor.Restored(tx) {
			return errOutdated
		}
		o.store(p)
		p.Generation, p.LastError = j.webhook.GetMeta().GetGeneration(), ""
		if o.failing() {
			p.LastError = j.lastError
		}
		if !j.succeeded.IsZero() {
			p.SuccessUnixMilli = j.succeeded.UnixMilli()
		}
		if err := webhookdb.PutProgress(tx, ref, p, j.attempts...); err != nil {
			return err
		}
		size = tx.Weight().Written
		return j.announce(tx)
	})
	if err != nil {
		return err
	}
	disabled := j.gone
	j.unsaved, j.cursor = unsaved{}, o.cursor
	j.rested = time.Now().Add(max(saveRest, time.Duration(size)*time.Second/saveBytesPerSecond))
	if disabled {
		return errOutdated
	}
	return nil
}

// announce records what the webhook's owner has to learn by other ways than this webhook.
func (j *journal) announce(tx *store.Tx) error {
	failed := func(detail string) {
		tx.Record(model.WebhookEvent(shinglev1.Event_DELIVERY_FAILED, j.webhook).Saying(detail))
	}
	if j.trimmed {
		failed("events were trimmed from the log before they could be delivered")
	}
	if j.abandoned > 0 {
		failed(fmt.Sprintf("gave up on %s, such as %s of %s: %s", textutil.Count(j.abandoned, "message"), j.example.GetType(), j.example.GetResource(), j.example.GetError()))
	}
	if !j.gone {
		return nil
	}
	w, err := webhookdb.Get(tx, webhookdb.RefOf(j.webhook))
	if err != nil || w.GetUrl() != j.webhook.GetUrl() || w.GetDisabled() {
		return err
	}
	w.Disabled = true
	e := model.WebhookEvent(shinglev1.Event_UPDATED, w).Saying("the receiver answered 410 Gone")
	e.ChangedFields = []string{"disabled"}
	tx.Record(e)
	return webhookdb.Update(tx, w)
}
