package cli

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/timeutil"
)

func webhooks(c *client) resource[*shinglev1.Webhook] {
	api := shinglev1.NewWebhookServiceClient(c)
	return resource[*shinglev1.Webhook]{
		client: c, noun: "webhook", placeholder: "[TENANT/]ID", example: "backend",
		filterExample: "state = FAILING", owned: true,

		fullName: func(text, _ string) (string, error) { return webhookName(text) },
		get: func(ctx context.Context, name string) (*shinglev1.Webhook, error) {
			return api.GetWebhook(ctx, &shinglev1.GetWebhookRequest{Name: name})
		},
		list: func(ctx context.Context, q query) ([]*shinglev1.Webhook, listReply, error) {
			page, err := api.ListWebhooks(ctx, &shinglev1.ListWebhooksRequest{Parent: q.parent, Filter: q.filter, PageSize: q.pageSize, PageToken: q.pageToken})
			return page.GetWebhooks(), page, err
		},
		delete: func(ctx context.Context, name string, w *write) (*shinglev1.Webhook, error) {
			return api.DeleteWebhook(ctx, &shinglev1.DeleteWebhookRequest{Name: name, Etag: w.etag, ValidateOnly: w.dryRun, AllowMissing: w.ignoreMissing})
		},

		columns: []column[*shinglev1.Webhook]{
			{"Webhook", func(w *shinglev1.Webhook) string { return short(w.GetName()) }},
			{"State", func(w *shinglev1.Webhook) string { return word(w.GetState()) }},
			{"URL", (*shinglev1.Webhook).GetUrl},
			{"Events", func(w *shinglev1.Webhook) string { return cmp.Or(strings.Join(w.GetEventTypes(), ","), "all") }},
		},
		details: func(w *shinglev1.Webhook) []detail {
			return withHistory(w,
				fact("Last error", w.GetLastError()),
				fact("Pending since", timestamp(w.GetOldestPendingTime())),
				fact("Last success", timestamp(w.GetLastSuccessTime())),
				fact("Old secret until", timestamp(w.GetPreviousSecretExpireTime())),
				fact("Metadata", pairs(w.GetMetadata(), "=")...),
			)
		},
	}
}

func webhookCommand(c *client) *cobra.Command {
	r := webhooks(c)
	return c.group("webhook", "Have events posted to your own servers",
		createWebhookCommand(r),
		r.getCommand(r.printDetails),
		r.listCommand(),
		updateWebhookCommand(r),
		r.deleteCommand("delete", "Delete a webhook, and drop what it has yet to deliver", withEtag),
		rotateWebhookCommand(r),
		testWebhookCommand(r),
		webhookAttemptsCommand(r),
		replayWebhookCommand(r),
	)
}

func addEventTypes(cmd *cobra.Command, to *[]string) {
	cmd.Flags().StringSliceVar(to, "events", nil, "send only these `types`, such as domain.went_live,site.* (default all)")
}

func createWebhookCommand(r resource[*shinglev1.Webhook]) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create URL",
		Short: "Create a webhook and print its secret, which is shown only this once",
		Example: `  shingle webhook create https://app.example.net/hooks --id backend > webhook.secret
  shingle webhook create https://acme.example/hooks --tenant acme --events 'domain.*' -o json`,
		Args:              oneArgument,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	req := &shinglev1.CreateWebhookRequest{Webhook: new(shinglev1.Webhook)}
	cmd.Flags().Var(textFlag(&req.WebhookId), "id", "the webhook's `id` (default a random one)")
	addTenant(r.client, cmd, &req.Parent, "send only this `tenant`'s events, as its own token would see them (default every tenant's)")
	addEventTypes(cmd, &req.Webhook.EventTypes)
	addMetadata(cmd, &req.Webhook.Metadata)
	w := newWrite(cmd, withRequestID)
	cmd.RunE = r.run(func(ctx context.Context, url string) error {
		req.Parent, req.Webhook.Url, req.ValidateOnly, req.RequestId = cmp.Or(req.GetParent(), anyTenant), url, w.dryRun, w.requestID
		created, err := shinglev1.NewWebhookServiceClient(r).CreateWebhook(ctx, req)
		if err != nil {
			return err
		}
		return r.printWithSecret(w, created, created.GetSecret())
	})
	return cmd
}

func updateWebhookCommand(r resource[*shinglev1.Webhook]) *cobra.Command {
	cmd := r.describe("update", "Change a webhook, and retry at once what has failed")
	cmd.Example += " --url https://app.example.net/v2/hooks\n  shingle webhook update backend --disabled=false"
	var webhook shinglev1.Webhook
	cmd.Flags().Var(textFlag(&webhook.Url), "url", "the `URL` to post to")
	addEventTypes(cmd, &webhook.EventTypes)
	cmd.Flags().BoolVar(&webhook.Disabled, "disabled", false, "send nothing for now; the events wait")
	edit := addMetadata(cmd, &webhook.Metadata)
	edit.addRemoveFlag(cmd)
	w := newWrite(cmd, withEtag)
	return r.command(cmd, func(ctx context.Context, name string) error {
		mask, err := updateMask(cmd, edit.paths()...)
		if err != nil {
			return err
		}
		webhook.Name, webhook.Etag = name, w.etag
		updated, err := shinglev1.NewWebhookServiceClient(r).UpdateWebhook(ctx, &shinglev1.UpdateWebhookRequest{Webhook: &webhook, UpdateMask: mask, ValidateOnly: w.dryRun})
		if err != nil {
			return err
		}
		return r.printWritten(w, updated)
	})
}

func rotateWebhookCommand(r resource[*shinglev1.Webhook]) *cobra.Command {
	cmd := r.describe("rotate", "Give a webhook a new secret, and print that")
	cmd.Example += " > webhook.secret"
	req := new(shinglev1.RotateWebhookSecretRequest)
	cmd.Flags().Func("overlap", "sign with the old secret too for this `duration`; 0 for one that has leaked (default 24h)", func(text string) error {
		d, ok := timeutil.ParseDuration(text)
		if req.Overlap = durationpb.New(d); !ok {
			return errors.New("give a duration, such as 0, 1h or 7d")
		}
		return nil
	})
	w := newWrite(cmd, withEtag)
	return r.command(cmd, func(ctx context.Context, name string) error {
		req.Name, req.Etag, req.ValidateOnly = name, w.etag, w.dryRun
		rotated, err := shinglev1.NewWebhookServiceClient(r).RotateWebhookSecret(ctx, req)
		if err != nil {
			return err
		}
		return r.printWithSecret(w, rotated, rotated.GetSecret())
	})
}
