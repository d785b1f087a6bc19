package webhook

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/webhookdb"
)

const (
	// restartRest is the wait after the store has failed a courier.
	restartRest = time.Second
	// closingTime is how long a courier that is stopped has for its attempts, and again for its last save.
	closingTime = time.Second
)

var (
	errDisabled = errors.New("the webhook is disabled")
	// errOutdated says that what a courier has in memory no longer follows from what is stored.
	errOutdated = errors.New("the webhook has been changed, or the store restored")
)

// A courier delivers for one webhook. It belongs to one goroutine.
type courier struct {
	*office
	webhook *model.Webhook
	outbox  *outbox
	journal journal
	unread  stretch // what the tail gave that the outbox has had no room for
	results chan outcome
}

type outcome struct {
	*letter
	Result
}

// deliver works for a webhook until ctx ends, or it is disabled or deleted. After any other
// failure it starts again from what is stored.
func (o *office) deliver(ctx context.Context, r webhookdb.Ref) {
	for logged := ""; ; {
		c, err := o.hire(ctx, r)
		if err == nil {
			err = c.run(ctx)
		}
		if errors.Is(err, errDisabled) || errors.Is(err, store.ErrNotFound) || !wake.Sleep(ctx, restartRest) {
			return
		}
		if !errors.Is(err, errOutdated) && !errors.Is(err, store.ErrUnavailable) && err.Error() != logged {
			logged = err.Error()
			o.Log.Warn("cannot deliver for a webhook; will retry", "webhook", model.WebhookName(r.Owner, r.ID), "error", err)
		}
	}
}

// hire returns a courier that goes on from a webhook's stored progress.
func (o *office) hire(ctx context.Context, r webhookdb.Ref) (*courier, error) {
	c := &courier{office: o}
	return c, o.view(ctx, func(tx *store.Tx) (err error) {
		if c.webhook, err = webhookdb.Get(tx, r); err != nil {
			return err
		}
		if c.webhook.GetDisabled() {
			return errDisabled
		}
		p, err := webhookdb.Progress(tx, r)
		if err != nil {
			return err
		}
		box := restoreOutbox(capacityOf(c.webhook), p)
		c.outbox, c.results = box, make(chan outcome, box.capacity.sending)
		c.journal = newJournal(c.webhook, p, box.cursor)
		if p.GetGeneration() != c.webhook.GetMeta().GetGeneration() {
			box.hurry()
		}
		if box.cursor.Restored(tx) && len(box.letters) > 0 { // whose events have other cursors now
			box.cursor, box.letters = box.letters[0].Cursor, nil
		}
		var trimmed bool
		box.cursor, trimmed, err = eventlog.Resume(tx, box.cursor)
		if trimmed {
			c.journal.noteTrimmed()
		}
		return err
	})
}

func (c *courier) run(ctx context.Context) error {
	// Attempts outlast ctx for a moment, as one that is cut off has to be made again.
	sending, cutOff := context.WithCancel(context.WithoutCancel(ctx))
	defer c.close(ctx, cutOff)
	var arrival <-chan stretch
	withdraw := func() {}
	defer func() { withdraw() }()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		if c.fill(); arrival == nil && !c.outbox.full() {
			arrival, withdraw = c.tail.ask(c.webhook.GetTenantUid(), c.outbox.cursor)
		}
		if at, due := c.journal.due(c.outbox); due && !time.Now().Before(at) {
			if err := c.journal.save(ctx, c.Store, c.outbox); err != nil {
				return err
			}
		}
		batch, next := c.outbox.take(time.Now())
		if err := c.dispatch(ctx, sending, batch); err != nil {
			return err
		}
		if at, due := c.journal.due(c.outbox); due && (next.IsZero() || at.Before(next)) {
			next = at
		}
		if timer.Stop(); !next.IsZero() {
			timer.Reset(time.Until(next))
		}

		select {
		case c.unread = <-arrival:
			if arrival = nil; c.unread.broken {
				return errOutdated
			}
		case first := <-c.results:
			c.settle(ctx, first)
			for range len(c.results) {
				c.settle(ctx, <-c.results)
			}
		case <-timer.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// fill moves what has been read into the outbox, as far as there is room.
func (c *courier) fill() {
	for len(c.unread.events) > 0 && !c.outbox.full() {
		c.outbox.add(c.unread.events[0], func(m Message) bool { return m.wantedBy(c.webhook) })
		c.unread.events = c.unread.events[1:]
	}
	if len(c.unread.events) == 0 && c.unread.end.Compare(c.outbox.cursor) > 0 {
		c.outbox.cursor, c.unread = c.unread.end, stretch{}
	}
}

// dispatch starts an attempt at each letter, with the state of its resource as one snapshot has it.
// That snapshot also shows that the webhook still stands, so nothing goes to a URL that has been replaced.
func (c *courier) dispatch(ctx, sending context.Context, batch []*letter) error {
	if len(batch) == 0 {
		return nil
	}
	var (
		requests []Request
		faults   []error
	)
	err := c.view(ctx, func(tx *store.Tx) (err error) {
		w, err := webhookdb.Get(tx, webhookdb.RefOf(c.webhook))
		if err != nil {
			return err
		}
		if w.GetMeta().GetUid() != c.webhook.GetMeta().GetUid() || w.GetMeta().GetGeneration() != c.webhook.GetMeta().GetGeneration() {
			return errOutdated
		}
		requests, faults, err = c.prepare(tx, w, batch)
		return err
	})
	if err != nil {
		c.outbox.sending -= len(batch)
		return err
	}
	for i, l := range batch {
		if faults[i] != nil {
			c.results <- outcome{l, c.unsendable(l, faults[i])}
			continue
		}
		go func() { c.results <- outcome{l, c.Sender.Send(sending, requests[i])} }()
	}
	return nil
}

// errTrimmed is the fault of a letter whose event is gone.
var errTrimmed = errors.New("the event was trimmed from the log before it could be delivered")

// prepare returns a request for each letter, or else why there is none.
func (c *courier) prepare(tx *store.Tx, w *model.Webhook, batch []*letter) (requests []Request, faults []error, err error) {
	requests, faults = make([]Request, len(batch)), make([]error, len(batch))
	var messages []Message
	for i, l := range batch {
		if l.Event.Event == nil {
			e, err := eventlog.At(tx, l.Cursor)
			if errors.Is(err, store.ErrNotFound) {
				faults[i] = errTrimmed
				continue
			} else if err != nil {
				return nil, nil, err
			}
			l.Event = e
		}
		messages = append(messages, l.Message)
	}
	compose := c.Compose(tx, w, messages)
	for i, l := range batch {
		if faults[i] != nil {
			continue
		}
		data, err := compose(l.Message)
		if err == nil {
			requests[i], err = NewRequest(tx, w, l.ID(), l.Type(), data)
		}
		if errors.Is(err, store.ErrUnavailable) {
			return nil, nil, err
		}
		faults[i] = err
	}
	return requests, faults, nil
}

// NewRequest returns a message to w, with the keys that sign for it now.
func NewRequest(tx *store.Tx, w *model.Webhook, id, messageType string, data *shinglev1.WebhookData) (Request, error) {
	keys, err := tx.Keyring().WebhookKeys(w, tx.Now())
	body := &shinglev1.WebhookMessage{Type: messageType, Timestamp: data.GetEvent().GetEventTime(), Data: data}
	return Request{ID: id, URL: w.GetUrl(), Body: body, Keys: keys}, err
}

func (c *courier) unsendable(l *letter, fault error) Result {
	r := Result{verdict: expired, Attempt: &shinglev1.WebhookAttempt{MessageId: l.ID(), AttemptTime: timestamppb.Now(), Error: fault.Error()}}
	if !errors.Is(fault, errTrimmed) {
		c.Log.Warn("cannot put a webhook's message together", "webhook", c.webhook.Name(), "resource", l.Resource(), "error", fault)
		r.verdict, r.Attempt.Type, r.Attempt.Resource = unsent, l.Type(), l.Resource()
		r.Attempt.Error = "the message could not be put together; the operator's log has the cause"
	}
	return r
}

func (c *courier) settle(ctx context.Context, o outcome) {
	fate := "accepted"
	switch pending := c.outbox.settle(time.Now(), o.letter, o.Result); {
	case pending:
		fate, o.Attempt.RetryTime = "failed", timestamppb.New(o.retry)
	case o.verdict != accepted:
		fate = "abandoned"
		c.journal.noteAbandoned(o.Attempt)
	}
	c.journal.note(o.Result)
	c.attempts.Add(ctx, 1, metric.WithAttributes(attribute.String("outcome", fate)))
}

// close ends the attempts that are under way, and stores how far the courier has come.
func (c *courier) close(ctx context.Context, cutOff context.CancelFunc) {
	ctx = context.WithoutCancel(ctx)
	defer cutOff()
	late := time.AfterFunc(closingTime, cutOff)
	defer late.Stop()
	for range c.outbox.sending {
		if o := <-c.results; o.Attempt.GetStatusCode() != 0 { // any other may have failed by being cut off
			c.settle(ctx, o)
		}
	}
	if _, due := c.journal.due(c.outbox); due {
		ctx, cancel := context.WithTimeout(ctx, closingTime)
		defer cancel()
		_ = c.journal.save(ctx, c.Store, c.outbox) // or else the next courier sends some messages again
	}
}
