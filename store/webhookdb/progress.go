package webhookdb

import (
	"fmt"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/schema"
)

// A webhook's attempts are kept in a ring of records, so that none needs to be swept.
const (
	attemptRecords = 50
	// AttemptsPerRecord is the most that [PutProgress] takes.
	AttemptsPerRecord = 20
)

// Progress returns how far a webhook has come.
func Progress(tx *store.Tx, r Ref) (*model.WebhookProgress, error) {
	p := new(model.WebhookProgress)
	return p, store.Lookup(tx, schema.WebhookProgress.Key(r.Owner, r.ID), p, "webhook", r.ID)
}

// PutProgress writes p, which was read in this transaction, and the attempts that have led to it.
func PutProgress(tx *store.Tx, r Ref, p *model.WebhookProgress, attempts ...*shinglev1.WebhookAttempt) error {
	if len(attempts) > 0 {
		key := schema.WebhookAttempts.Key(r.Owner, r.ID, schema.Number(p.GetAttemptRecords()%attemptRecords))
		if err := tx.Put(key, &model.WebhookAttempts{Attempts: attempts}); err != nil {
			return err
		}
		p.AttemptRecords++
	}
	return tx.Put(schema.WebhookProgress.Key(r.Owner, r.ID), p)
}

// Seek has w go on after a cursor, and forget the messages that are pending. It writes w too, as
// the shard that delivers for it watches only that record.
func Seek(tx *store.Tx, w *model.Webhook, after eventlog.Cursor) error {
	p, err := Progress(tx, RefOf(w))
	if err != nil {
		return err
	}
	p.Cursor, p.Turn = after.String(), store.NewUID()
	p.Pending, p.OldestUnixMilli, p.LastError = nil, 0, ""
	if err := PutProgress(tx, RefOf(w), p); err != nil {
		return err
	}
	return Update(tx, w)
}

// Attempts returns all that are kept of a webhook's, newest first.
func Attempts(tx *store.Tx, r Ref) (all []*shinglev1.WebhookAttempt, err error) {
	kvs, err := store.Beneath(tx, schema.WebhookAttempts.Key(r.Owner, r.ID), attemptRecords)
	for _, kv := range kvs {
		record := new(model.WebhookAttempts)
		if err := schema.Decode(kv.GetValue(), record); err != nil {
			return nil, fmt.Errorf("read %s: %w", kv.GetKey(), err)
		}
		all = append(all, record.GetAttempts()...)
	}
	slices.SortFunc(all, func(a, b *shinglev1.WebhookAttempt) int {
		return b.GetAttemptTime().AsTime().Compare(a.GetAttemptTime().AsTime())
	})
	return all, err
}
