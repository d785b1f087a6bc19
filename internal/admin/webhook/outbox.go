package webhook

import (
	"slices"
	"time"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
	"github.com/shingle-proxy/shingle/store/eventlog"
)

// retries are the waits after a message's failures. The last is repeated.
var retries = []time.Duration{time.Second, 5 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour}

const (
	// patience is how long a receiver may refuse a message before that is given up.
	patience = 72 * time.Hour
	// outageAfter is how many attempts in a row must find a receiver down before it gets only probes.
	outageAfter = 5
	// maxProbeWait is how long a receiver that has come back may go unnoticed, if any message is due.
	maxProbeWait = 5 * time.Minute
	// recoveryRest keeps a receiver that fails at random from being sent all that it has refused, again and again.
	recoveryRest = 5 * time.Minute
)

// A capacity bounds one webhook's messages: those in its outbox, and those of them that are being sent.
type capacity struct{ pending, sending int }

func capacityOf(w *model.Webhook) capacity {
	if w.GetTenant() == "" {
		return capacity{pending: 1000, sending: 64}
	}
	return capacity{pending: 200, sending: 8}
}

// A letter is a message in an outbox. One that a shard has taken over lacks its event until that is read.
type letter struct {
	Message
	subject  uint64
	failures int
	retry    time.Time
	refused  time.Time // since when, if that was the latest answer
	sending  bool
}

// An outbox decides which of a webhook's messages are sent when. It does no I/O.
//
// A message that fails holds up only later ones with its subject, until the outbox is full.
// The rest of the backlog then waits in the log.
type outbox struct {
	capacity capacity
	cursor   eventlog.Cursor // what follows has not been added
	letters  []*letter       // in the order of the log
	sending  int

	down      int       // how many attempts in a row have found the receiver down
	probes    int       // how many of those were made one at a time
	quiet     time.Time // nothing is sent before this
	recovered time.Time
}

func (o *outbox) full() bool { return len(o.letters) >= o.capacity.pending }

// add takes the messages of one event, which may leave it that many over its capacity.
func (o *outbox) add(e eventlog.Event, wanted func(Message) bool) {
	for i := range e.GetResources() {
		if m := (Message{e, i}); wanted(m) {
			o.letters = append(o.letters, &letter{Message: m, subject: m.subject()})
		}
	}
	o.cursor = e.Cursor
}

// take returns the letters to send now, each of which must be given to [outbox.settle]. It also
// returns when time alone will make another due, or zero.
func (o *outbox) take(now time.Time) (batch []*letter, next time.Time) {
	if now.Before(o.quiet) {
		return nil, o.quiet
	}
	limit := o.capacity.sending
	if o.down >= outageAfter {
		limit = 1
	}
	ahead := make(map[uint64]bool)
	for _, l := range o.letters {
		switch {
		case o.sending >= limit:
			return batch, next
		case ahead[l.subject], l.sending:
		case !now.Before(l.retry):
			l.sending, batch = true, append(batch, l)
			o.sending++
		case next.IsZero() || l.retry.Before(next):
			next = l.retry
		}
		ahead[l.subject] = true
	}
	return batch, next
}

// settle takes in how an attempt went. It reports whether l is still pending.
func (o *outbox) settle(now time.Time, l *letter, r Result) (pending bool) {
	l.sending = false
	o.sending--
	switch r.verdict {
	case accepted:
		if (l.failures > 0 || o.down >= outageAfter) && now.Sub(o.recovered) >= recoveryRest {
			o.recovered = now
			o.hurry()
		}
		o.down, o.probes = 0, 0
	case refused:
		o.down, o.probes = 0, 0
		if l.refused.IsZero() {
			l.refused = now
		}
	case down, gone:
		l.refused = time.Time{}
		o.noteDown(now, r.retryAfter)
	case unsent, expired:
	}
	if r.verdict == accepted || r.verdict == expired || r.verdict == refused && now.Sub(l.refused) >= patience {
		o.letters = slices.DeleteFunc(o.letters, func(other *letter) bool { return other == l })
		return false
	}
	l.retry = timeutil.Later(o.quiet, now.Add(retries[min(l.failures, len(retries)-1)]))
	l.failures++
	return true
}

func (o *outbox) noteDown(now time.Time, wait time.Duration) {
	o.down++
	if o.down >= outageAfter && o.sending == 0 {
		wait = max(wait, min(time.Second<<min(o.probes, 16), maxProbeWait))
		o.probes++
	}
	o.quiet = timeutil.Later(o.quiet, now.Add(min(wait, retries[len(retries)-1])))
}

// hurry makes every letter due, as the receiver is likely to have been mended.
func (o *outbox) hurry() {
	for _, l := range o.letters {
		l.retry = time.Time{}
	}
}

// failing reports whether any letter waits for a retry.
func (o *outbox) failing() bool {
	return slices.ContainsFunc(o.letters, func(l *letter) bool { return l.failures > 0 })
}

// store writes o into p.
func (o *outbox) store(p *model.WebhookProgress) {
	p.Cursor, p.Pending, p.OldestUnixMilli = o.cursor.String(), nil, 0
	for _, l := range o.letters {
		m := &model.PendingMessage{Cursor: l.Cursor.String(), Resource: int32(l.Index), Subject: l.subject, EventUnix: l.UnixMilli / 1000, Failures: int32(l.failures)}
		if !l.retry.IsZero() {
			m.RetryUnixMilli = l.retry.UnixMilli()
		}
		if !l.refused.IsZero() {
			m.RefusedUnix = l.refused.Unix()
		}
		p.Pending = append(p.Pending, m)
	}
	if len(o.letters) > 0 {
		p.OldestUnixMilli = o.letters[0].UnixMilli
	}
}

// restoreOutbox is the inverse of [outbox.store].
func restoreOutbox(c capacity, p *model.WebhookProgress) *outbox {
	o := &outbox{capacity: c}
	o.cursor, _ = eventlog.ParseCursor(p.GetCursor())
	for _, m := range p.GetPending() {
		l := &letter{subject: m.GetSubject(), failures: int(m.GetFailures())}
		l.Cursor, _ = eventlog.ParseCursor(m.GetCursor())
		l.Index, l.UnixMilli = int(m.GetResource()), m.GetEventUnix()*1000
		if m.GetRetryUnixMilli() != 0 {
			l.retry = time.UnixMilli(m.GetRetryUnixMilli())
		}
		if m.GetRefusedUnix() != 0 {
			l.refused = time.Unix(m.GetRefusedUnix(), 0)
		}
		o.letters = append(o.letters, l)
	}
	return o
}
