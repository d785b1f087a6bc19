// Package webhookdb reads and writes webhooks, how far each has come, and their attempts.
package webhookdb

import (
	"context"
	"errors"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/schema"
)

// The most webhooks that an owner may have.
const (
	MaxPerTenant     = 10
	MaxPerDeployment = 50
)

// A Ref names a webhook. Its owner is a tenant's id, or [model.EveryTenant].
type Ref struct{ Owner, ID string }

// RefOf returns w's.
func RefOf(w *model.Webhook) Ref { return Ref{w.Owner(), w.GetId()} }

// refAt reads "P/<owner>/<id>".
func refAt(cursor string) Ref {
	owner, id := store.SplitCursor(cursor)
	return Ref{owner, id}
}

func (r Ref) key() string { return schema.Webhooks.Key(r.Owner, r.ID) }

// Get returns a webhook, or fails with [store.ErrNotFound].
func Get(tx *store.Tx, r Ref) (*model.Webhook, error) {
	w := new(model.Webhook)
	if err := store.Lookup(tx, r.key(), w, "webhook", r.ID); err != nil {
		return nil, err
	}
	return w, nil
}

// Create writes a new webhook, which gets the events that follow. Its tenant, if it has one, was
// read in this transaction. It fails with [store.ErrExists] or [store.ErrLimit].
func Create(tx *store.Tx, w *model.Webhook) error {
	_, err := Get(tx, RefOf(w))
	exists, err := store.Found(err)
	if err != nil {
		return err
	}
	if exists {
		return store.Errorf(store.ErrExists, "webhook %q already exists", w.GetId())
	}
	limit := MaxPerTenant
	if w.GetTenant() == "" {
		limit = MaxPerDeployment
	}
	others, err := store.PresentKeys(tx, schema.Webhooks.Key(w.Owner()), limit)
	if err != nil {
		return err
	}
	if len(others) == limit {
		return store.Errorf(store.ErrLimit, "%s has %d webhooks, which is the limit; delete one first", model.TenantName(w.Owner()), limit)
	}
	end, err := eventlog.End(tx)
	if err != nil {
		return err
	}
	w.Meta, _ = tx.NextMeta(nil, w.GetMeta())
	if err := PutProgress(tx, RefOf(w), &model.WebhookProgress{Cursor: end.String(), Turn: store.NewUID()}); err != nil {
		return err
	}
	return tx.Put(RefOf(w).key(), w)
}

// Update writes w, which was read in this transaction, and brings its Meta up to date.
func Update(tx *store.Tx, w *model.Webhook) error {
	w.Meta, _ = tx.NextMeta(w.GetMeta(), w.GetMeta())
	return tx.Put(RefOf(w).key(), w)
}

// Delete deletes w, which was read in this transaction, and all that is kept of its deliveries.
func Delete(tx *store.Tx, w *model.Webhook) {
	tx.Delete(RefOf(w).key())
	tx.Delete(schema.WebhookProgress.Key(w.Owner(), w.GetId()))
	tx.DeletePrefix(schema.WebhookAttempts.Key(w.Owner(), w.GetId()))
}

// List lists the webhooks of an owner, or all if that is empty.
func List(tx *store.Tx, owner, cursor string, limit int) ([]store.Listed[*model.Webhook], error) {
	only := ""
	if owner != "" {
		only = schema.Webhooks.Key(owner)
	}
	cursors, err := store.Page(tx, schema.Webhooks.Key(), only, cursor, limit)
	if err != nil {
		return nil, err
	}
	return store.Collect(tx, cursors, func(cursor string) ([]string, func() (*model.Webhook, error)) {
		r := refAt(cursor)
		return []string{r.key(), schema.WebhookProgress.Key(r.Owner, r.ID)}, func() (*model.Webhook, error) { return Get(tx, r) }
	})
}

// Watch calls report with every webhook and the revision of its latest write, and again whenever
// one is written or deleted. report must not keep the map. It returns when ctx ends or the watch breaks.
func Watch(ctx context.Context, s *store.Store, report func(map[Ref]int64)) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	prefix := schema.Webhooks.Key()
	refOf := func(key []byte) Ref { return refAt(strings.TrimPrefix(string(key), prefix)) }
	listed, err := store.ReadRange(ctx, s.Namespace(), prefix, clientv3.WithPrefix(), clientv3.WithKeysOnly())
	if err != nil {
		return err
	}
	all := make(map[Ref]int64)
	for _, kv := range listed.Kvs {
		all[refOf(kv.GetKey())] = kv.GetModRevision()
	}
	report(all)
	for resp := range s.Namespace().Watch(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(listed.Header.GetRevision()+1)) {
		if err := resp.Err(); err != nil {
			return store.EtcdError(ctx, err)
		}
		for _, event := range resp.Events {
			if r := refOf(event.GetKv().GetKey()); event.GetType() == clientv3.EventTypeDelete {
				delete(all, r)
			} else {
				all[r] = event.GetKv().GetModRevision()
			}
		}
		report(all)
	}
	return store.EtcdError(ctx, errors.New("the watch on webhooks has ended"))
}
