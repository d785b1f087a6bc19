package console

import (
	"net/http"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func listWebhooks(v *visit) error {
	resp, err := v.api.ListWebhooks(v.ctx, &pb.ListWebhooksRequest{Parent: v.tenantName(), PageSize: pageSize, PageToken: v.Query("page")})
	if err != nil {
		return err
	}
	v.Title = "Webhooks"
	return v.render("webhooks", resp)
}

func (v *visit) handOutSecret(w *pb.Webhook, advice string) error {
	return v.handOut("The secret of "+short(w.GetName()), handout{"Secret", w.GetSecret(), "Copy it now, as it cannot be shown again. " + advice, link(w.GetName())})
}

func createWebhook(v *visit) error {
	w, err := v.api.CreateWebhook(v.ctx, &pb.CreateWebhookRequest{
		Parent: v.tenantName(), WebhookId: v.Form.Get("webhook_id"), Webhook: &pb.Webhook{Url: v.Form.Get("url"), EventTypes: v.Form.list("event_types")},
	})
	if err != nil {
		return err
	}
	return v.handOutSecret(w, "The receiver verifies each request with it.")
}

func webhookPage(v *visit) error {
	w, err := v.api.GetWebhook(v.ctx, &pb.GetWebhookRequest{Name: v.Name()})
	if err != nil {
		return err
	}
	attempts, err := v.api.ListWebhookAttempts(v.ctx, &pb.ListWebhookAttemptsRequest{Parent: v.Name(), PageSize: pageSize, FailedOnly: v.Query("show") == "failed"})
	if err != nil {
		return err
	}
	v.Title = "Webhook " + short(w.GetName())
	return v.render("webhook", struct {
		*pb.Webhook
		Attempts []*pb.WebhookAttempt
	}{w, attempts.GetAttempts()})
}

func saveWebhook(v *visit) error {
	_, err := v.api.UpdateWebhook(v.ctx, &pb.UpdateWebhookRequest{
		Webhook:    &pb.Webhook{Name: v.Name(), Etag: v.Form.Get("base"), Url: v.Form.Get("url"), EventTypes: v.Form.list("event_types"), Disabled: v.Form.checked("disabled")},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"url", "event_types", "disabled"}},
	})
	if err != nil {
		return err
	}
	return v.done(v.With(), "saved", "")
}

func sendMessage(v *visit) error {
	attempt, err := v.api.SendWebhookMessage(v.ctx, &pb.SendWebhookMessageRequest{Name: v.Name(), MessageId: v.Form.Get("message")})
	if err != nil {
		return err
	}
	if attempt.GetError() != "" {
		return &failure{status: http.StatusOK, Message: "the message was not delivered: " + attempt.GetError()}
	}
	return v.done(v.With(), "delivered", "")
}

func rotateSecret(v *visit) error {
	req, effect := &pb.RotateWebhookSecretRequest{Name: v.Name()}, "The old secret goes on signing for 24 hours."
	if v.Form.checked("leaked") {
		req.Overlap, effect = new(durationpb.Duration), "The old secret stops signing at once, so the receiver refuses messages until it has the new one."
	}
	if ok, err := v.confirmed("Give "+short(v.Name())+" a new secret?", "Rotate", effect); !ok {
		return err
	}
	w, err := v.api.RotateWebhookSecret(v.ctx, req)
	if err != nil {
		return err
	}
	return v.handOutSecret(w, effect)
}

func deleteWebhook(v *visit) error {
	if ok, err := v.confirmed("Delete the webhook "+short(v.Name())+"?", "Delete", "Messages that it has yet to deliver will never be sent.", "Its secret and its attempts will be erased."); !ok {
		return err
	}
	if _, err := v.api.DeleteWebhook(v.ctx, &pb.DeleteWebhookRequest{Name: v.Name(), Etag: v.Form.Get("etag")}); err != nil {
		return err
	}
	return v.done(Root+"webhooks", "deleted", "")
}
