package admin

import (
	"context"
	"crypto/rand"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/webhook"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/eventlog"
	"github.com/shingle-proxy/shingle/store/webhookdb"
)

// fromOldest is the `after` of a replay that takes in all that the log has.
const fromOldest = "oldest"

func (webhookService) SendWebhookMessage(ctx context.Context, req *shinglev1.SendWebhookMessageRequest) (*shinglev1.WebhookAttempt, error) {
	c := callOf(ctx)
	ref := webhookRef(c, "name", req.GetName())
	var request webhook.Request
	// As a dry run, so that whoever may not write is refused.
	err := c.work.Write(true, func(tx *store.Tx) error {
		w, err := loadWebhook(c, tx, ref, "")
		if err == nil {
			request, err = c.requestFor(tx, w, req.GetMessageId())
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if req.GetValidateOnly() {
		return &shinglev1.WebhookAttempt{MessageId: request.ID, Type: request.Body.GetType()}, nil
	}
	attempt := c.sender.Send(ctx, request).Attempt
	return attempt, c.work.Write(false, func(tx *store.Tx) error {
		p, err := webhookdb.Progress(tx, ref)
		if err != nil {
			return err
		}
		return webhookdb.PutProgress(tx, ref, p, attempt)
	})
}

// requestFor returns the message to w that has an id, or a test if that is empty.
func (s *server) requestFor(tx *store.Tx, w *model.Webhook, id string) (webhook.Request, error) {
	if id == "" {
		event := &shinglev1.Event{EventTime: timestamppb.Now(), Resources: []string{w.Name()}, Detail: "this is a test"}
		return webhook.NewRequest(tx, w, "msg_test_"+rand.Text(), webhook.TestType, &shinglev1.WebhookData{Event: event})
	}
	m, err := webhook.Find(tx, w, id)
	if err != nil {
		return webhook.Request{}, err
	}
	data, err := s.compose(tx, w, nil)(m)
	if err != nil {
		return webhook.Request{}, err
	}
	return webhook.NewRequest(tx, w, m.ID(), m.Type(), data)
}

func (webhookService) ReplayWebhook(ctx context.Context, req *shinglev1.ReplayWebhookRequest) (*shinglev1.Webhook, error) {
	c := callOf(ctx)
	ref := webhookRef(c, "name", req.GetName())
	place := map[string]func(*store.Tx) (eventlog.Cursor, error){fromNow: eventlog.End, fromOldest: eventlog.Start}[req.GetAfter()]
	if place == nil {
		cursor, ok := eventlog.ParseCursor(req.GetAfter())
		if !ok || cursor == (eventlog.Cursor{}) {
			c.check.Invalid("after", `must be an event's cursor, "oldest" or "now"`)
		}
		place = func(tx *store.Tx) (eventlog.Cursor, error) {
			_, err := eventlog.Read(tx, cursor)
			return cursor, err
		}
	}
	return editWebhook(c, ref, "", req.GetValidateOnly(), func(tx *store.Tx, w *model.Webhook) error {
		cursor, err := place(tx)
		if err != nil {
			return cursorError(c, err)
		}
		recordWebhookEdit(tx, w, "it goes on from another place in the log")
		return webhookdb.Seek(tx, w, cursor)
	})
}

func (webhookService) ListWebhookAttempts(ctx context.Context, req *shinglev1.ListWebhookAttemptsRequest) (*shinglev1.ListWebhookAttemptsResponse, error) {
	c := callOf(ctx)
	ref, size := webhookRef(c, "parent", req.GetParent()), c.check.PageSize(req.GetPageSize())
	var attempts []*shinglev1.WebhookAttempt
	err := c.work.View(func(tx *store.Tx) error {
		_, err := loadWebhook(c, tx, ref, "")
		if err == nil {
			attempts, err = webhookdb.Attempts(tx, ref)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	attempts = slices.DeleteFunc(attempts, func(a *shinglev1.WebhookAttempt) bool { return req.GetFailedOnly() && a.GetError() == "" })
	return &shinglev1.ListWebhookAttemptsResponse{Attempts: attempts[:min(size, len(attempts))]}, nil
}
