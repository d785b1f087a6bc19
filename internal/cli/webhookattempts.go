package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

func testWebhookCommand(r resource[*shinglev1.Webhook]) *cobra.Command {
	cmd := r.describe("test", "Send a webhook a test message, and fail unless it is accepted")
	return r.command(cmd, func(ctx context.Context, name string) error {
		return r.sendMessage(ctx, &shinglev1.SendWebhookMessageRequest{Name: name})
	})
}

func replayWebhookCommand(r resource[*shinglev1.Webhook]) *cobra.Command {
	cmd := r.describe("replay", "Send one message again, or every event after a cursor")
	cmd.Example += " --message MESSAGE\n  shingle webhook replay backend --after oldest"
	var message, after string
	cmd.Flags().Var(textFlag(&message), "message", "send the message with this `id` now, and fail unless it is accepted")
	cmd.Flags().Var(textFlag(&after), "after", "go on from this `cursor` of an event, from the oldest event, or from now, which skips what waits")
	w := newWrite(cmd)
	return r.command(cmd, func(ctx context.Context, name string) error {
		if (message == "") == (after == "") {
			return misuse(cmd, errors.New("give either --message or --after"))
		}
		if message != "" {
			defer r.noteDryRun(w)
			return r.sendMessage(ctx, &shinglev1.SendWebhookMessageRequest{Name: name, MessageId: message, ValidateOnly: w.dryRun})
		}
		moved, err := shinglev1.NewWebhookServiceClient(r).ReplayWebhook(ctx, &shinglev1.ReplayWebhookRequest{Name: name, After: after, ValidateOnly: w.dryRun})
		if err != nil {
			return err
		}
		return r.printWritten(w, moved)
	})
}

func (c *client) sendMessage(ctx context.Context, req *shinglev1.SendWebhookMessageRequest) error {
	attempt, err := shinglev1.NewWebhookServiceClient(c).SendWebhookMessage(ctx, req)
	if err != nil {
		return err
	}
	if c.output == formatJSON {
		err = printJSON(c.env.Stdout, attempt)
	} else {
		err = c.printAttempts(attempt)
	}
	if attempt.GetError() != "" {
		return fmt.Errorf("the message was not delivered: %s", attempt.GetError())
	}
	return err
}

func webhookAttemptsCommand(r resource[*shinglev1.Webhook]) *cobra.Command {
	cmd := r.describe("attempts", "Show a webhook's latest attempts, newest first")
	cmd.Example += " --failed"
	req := new(shinglev1.ListWebhookAttemptsRequest)
	cmd.Flags().BoolVar(&req.FailedOnly, "failed", false, "leave out the successes")
	cmd.Flags().Var(countFlag(&req.PageSize), "limit", "show no more than this `number` (default 100)")
	return r.command(cmd, func(ctx context.Context, name string) error {
		req.Parent = name
		list, err := shinglev1.NewWebhookServiceClient(r).ListWebhookAttempts(ctx, req)
		switch {
		case err != nil:
			return err
		case r.output == formatJSON:
			return printJSON(r.env.Stdout, list)
		}
		return r.printAttempts(list.GetAttempts()...)
	})
}

func (c *client) printAttempts(attempts ...*shinglev1.WebhookAttempt) error {
	t := newTable(c.env.Stdout)
	t.add("TIME", "TYPE", "RESOURCE", "STATUS", "TOOK", "RETRY", "MESSAGE", "ERROR")
	for _, a := range attempts {
		cells := []string{
			timestamp(a.GetAttemptTime()), a.GetType(), strings.TrimPrefix(a.GetResource(), "tenants/"), number(a.GetStatusCode()),
			a.GetDuration().AsDuration().Round(time.Millisecond).String(), timestamp(a.GetRetryTime()), a.GetMessageId(), a.GetError(),
		}
		for i := range cells {
			cells[i] = cmp.Or(cells[i], "-")
		}
		t.add(cells...)
	}
	return t.flush()
}
