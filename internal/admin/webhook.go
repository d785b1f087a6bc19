package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/fieldmask"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/admin/webhook"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/site/origin"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/webhookdb"
)

// How long a secret goes on signing after a rotation.
const (
	defaultOverlap = 24 * time.Hour
	maxOverlap     = 30 * 24 * time.Hour
)

var webhookFields = []filter.Field{{Path: "name"}, {Path: "url"}, {Path: "disabled"}, {Path: "state"}, {Path: "metadata"}, {Path: "create_time"}, {Path: "update_time"}}

type webhookService struct {
	shinglev1.UnimplementedWebhookServiceServer
}

func (webhookService) CreateWebhook(ctx context.Context, req *shinglev1.CreateWebhookRequest) (m *shinglev1.Webhook, err error) {
	c := callOf(ctx)
	blank := &model.Webhook{
		Meta:   &model.Meta{RequestDigest: c.check.Digest("", req)},
		Tenant: c.check.ListParent(req.GetParent()), Id: req.GetWebhookId(), Role: c.caller.GetRole(),
	}
	digest := blank.GetMeta().GetRequestDigest()
	if blank.GetId() == "" { // which a repeat of the request has to arrive at too
		blank.Id = hex.EncodeToString(slices.Concat(digest, auth.RandomSeed())[:6])
	}
	c.check.ID("webhook_id", "webhook", blank.GetId())
	setWebhook(c, blank, req.GetWebhook())
	err = c.work.Write(req.GetValidateOnly(), func(tx *store.Tx) error {
		w, err := loadWebhook(c, tx, webhookdb.RefOf(blank), "")
		if err != nil && !apierr.IsNotFound(err) {
			return err
		}
		if digest == nil || !bytes.Equal(w.GetMeta().GetRequestDigest(), digest) {
			w = proto.CloneOf(blank)
			if err := createWebhook(tx, w); err != nil {
				return err
			}
		}
		m, err = showWebhook(tx, w, req.GetValidateOnly())
		if err == nil && !req.GetValidateOnly() && w.GetMeta().GetGeneration() == 1 {
			m.Secret, err = secretOf(tx, w)
		}
		return err
	})
	return m, err
}

func createWebhook(tx *store.Tx, w *model.Webhook) error {
	if w.GetTenant() != "" {
		t, err := tenantdb.Get(tx, w.GetTenant())
		if err != nil {
			return err
		}
		w.TenantUid = t.GetMeta().GetUid()
	}
	w.Key = tx.Keyring().Seal(auth.RandomSeed(), schema.WebhookContext(w))
	if err := webhookdb.Create(tx, w); err != nil {
		return err
	}
	tx.Record(model.WebhookEvent(shinglev1.Event_CREATED, w))
	return nil
}

// setWebhook gives w the writable fields of want, and notes what is wrong with those that change.
func setWebhook(c *call, w *model.Webhook, want *shinglev1.Webhook) {
	url := strings.TrimSpace(want.GetUrl())
	if url == "" || url != w.GetUrl() { // one whose range is no longer allowed can still be disabled
		endpoint, _, err := origin.ParseTarget(url)
		if err == nil {
			err = c.Origins.Check(endpoint)
		}
		if err != nil {
			c.check.Invalid("webhook.url", "%v", err)
		} else if strings.ContainsFunc(url, func(r rune) bool { return r <= ' ' || r == 0x7f }) {
			c.check.Invalid("webhook.url", "holds a space or a control character; write a space as %%20")
		}
	}
	c.check.Metadata("webhook.metadata", want.GetMetadata())
	checkWebhookManager(c, w.GetMetadata()[managedBy], want.GetMetadata()[managedBy])
	w.Url, w.Disabled, w.Metadata, w.EventTypes = url, want.GetDisabled(), want.GetMetadata(), nil
	for i, text := range want.GetEventTypes() {
		if slices.Contains(w.GetEventTypes(), text) {
			continue
		}
		if err := webhook.CheckType(text); err != nil {
			c.check.Invalid(apierr.AtIndex("webhook.event_types", i), "%v", err)
			return // each suggestion is costly, and a request may have thousands of entries
		}
		w.EventTypes = append(w.EventTypes, text)
	}
}

// webhookRef reads the name of a webhook that must be within reach.
func webhookRef(c *call, field, name string) webhookdb.Ref {
	owner, id := c.check.WebhookName(field, name)
	return webhookdb.Ref{Owner: owner, ID: id}
}

// loadWebhook says that one which the caller may not see is missing, in the same words as one that is not there.
func loadWebhook(c *call, tx *store.Tx, r webhookdb.Ref, wantEtag string) (*model.Webhook, error) {
	w, err := webhookdb.Get(tx, r)
	switch {
	case apierr.IsNotFound(err), err == nil && !c.caller.ManagesWebhook(w):
		return nil, apierr.NotFound.Errorf("there is no webhook %q", r.ID)
	case err != nil:
		return nil, err
	}
	return w, matchEtag("webhook", w, wantEtag)
}

func writableWebhook(w *model.Webhook) *shinglev1.Webhook {
	return &shinglev1.Webhook{Name: w.Name(), Url: w.GetUrl(), EventTypes: w.GetEventTypes(), Disabled: w.GetDisabled(), Metadata: w.GetMetadata()}
}

func showWebhook(tx *store.Tx, w *model.Webhook, dryRun bool) (*shinglev1.Webhook, error) {
	m, meta := writableWebhook(w), proto.CloneOf(w.GetMeta())
	m.Uid, m.CreateTime, m.UpdateTime = formatUID(meta.GetUid()), timestamp(meta.GetCreateUnixMilli()), timestamp(meta.GetUpdateUnixMilli())
	if meta.Epoch = tx.Position().Epoch; !dryRun { // which a record that has just been put lacks until the commit
		m.Etag = etag(&model.Webhook{Meta: meta})
	}
	if until := w.GetPreviousExpireUnixMilli(); until > tx.Now().UnixMilli() {
		m.PreviousSecretExpireTime = timestamp(until)
	}
	p, err := webhookdb.Progress(tx, webhookdb.RefOf(w))
	if at := p.GetOldestUnixMilli(); at != 0 {
		m.OldestPendingTime = timestamp(at)
	}
	if at := p.GetSuccessUnixMilli(); at != 0 {
		m.LastSuccessTime = timestamp(at)
	}
	switch m.LastError = p.GetLastError(); {
	case w.GetDisabled():
		m.State = shinglev1.Webhook_DISABLED
	case m.GetLastError() != "":
		m.State = shinglev1.Webhook_FAILING
	default:
		m.State = shinglev1.Webhook_HEALTHY
	}
	return m, err
}

func secretOf(tx *store.Tx, w *model.Webhook) (string, error) {
	key, err := tx.Keyring().Open(w.GetKey(), schema.WebhookContext(w))
	return "whsec_" + base64.StdEncoding.EncodeToString(key), err
}

func (webhookService) GetWebhook(ctx context.Context, req *shinglev1.GetWebhookRequest) (m *shinglev1.Webhook, err error) {
	c := callOf(ctx)
	ref := webhookRef(c, "name", req.GetName())
	err = c.work.View(func(tx *store.Tx) error {
		w, err := loadWebhook(c, tx, ref, "")
		if err == nil {
			m, err = showWebhook(tx, w, false)
		}
		return err
	})
	return m, err
}

func (webhookService) ListWebhooks(ctx context.Context, req *shinglev1.ListWebhooksRequest) (*shinglev1.ListWebhooksResponse, error) {
	c := callOf(ctx)
	tenant := c.check.ListParent(req.GetParent())
	page, next, err := listing[*model.Webhook, *shinglev1.Webhook]{
		tenant: tenant,
		fields: webhookFields,
		show: func(c *call, tx *store.Tx, w *model.Webhook) (*shinglev1.Webhook, error) {
			if !c.caller.ManagesWebhook(w) {
				return nil, nil
			}
			return showWebhook(tx, w, false)
		},
		fetch: func(tx *store.Tx, cursor string, limit int) ([]store.Listed[*model.Webhook], error) {
			return webhookdb.List(tx, tenant, cursor, limit)
		},
	}.page(c, req)
	return &shinglev1.ListWebhooksResponse{Webhooks: page, NextPageToken: next}, err
}

// editWebhook runs edit on a webhook, and returns that as it then is. edit writes it, if it is to change.
func editWebhook(c *call, r webhookdb.Ref, wantEtag string, dryRun bool, edit func(*store.Tx, *model.Webhook) error) (m *shinglev1.Webhook, err error) {
	err = c.work.Write(dryRun, func(tx *store.Tx) error {
		w, err := loadWebhook(c, tx, r, wantEtag)
		if err == nil {
			err = cmp.Or(edit(tx, w), c.check.Refusal())
		}
		if err == nil {
			m, err = showWebhook(tx, w, dryRun)
		}
		return err
	})
	return m, err
}

func recordWebhookEdit(tx *store.Tx, w *model.Webhook, detail string, changed ...string) {
	e := model.WebhookEvent(shinglev1.Event_UPDATED, w).Saying(detail)
	e.ChangedFields = changed
	tx.Record(e)
}

func (webhookService) UpdateWebhook(ctx context.Context, req *shinglev1.UpdateWebhookRequest) (*shinglev1.Webhook, error) {
	c, changes := callOf(ctx), req.GetWebhook()
	ref, masked := webhookRef(c, "webhook.name", changes.GetName()), c.check.Mask(req.GetUpdateMask().GetPaths(), changes.ProtoReflect())
	return editWebhook(c, ref, changes.GetEtag(), req.GetValidateOnly(), func(tx *store.Tx, w *model.Webhook) error {
		before := writableWebhook(w)
		setWebhook(c, w, fieldmask.Merge(before, changes, masked))
		changed := changedFields("", before.ProtoReflect(), writableWebhook(w).ProtoReflect())
		if len(changed) == 0 {
			return nil
		}
		recordWebhookEdit(tx, w, "", changed...)
		return webhookdb.Update(tx, w)
	})
}

func (webhookService) RotateWebhookSecret(ctx context.Context, req *shinglev1.RotateWebhookSecretRequest) (*shinglev1.Webhook, error) {
	c := callOf(ctx)
	ref, overlap, secret := webhookRef(c, "name", req.GetName()), defaultOverlap, ""
	if given := req.GetOverlap(); given != nil {
		if overlap = given.AsDuration(); !given.IsValid() || overlap < 0 || overlap > maxOverlap {
			c.check.Invalid("overlap", `must be from "0s" to 30 days`)
		}
	}
	m, err := editWebhook(c, ref, req.GetEtag(), req.GetValidateOnly(), func(tx *store.Tx, w *model.Webhook) (err error) {
		w.PreviousKey, w.PreviousExpireUnixMilli = nil, 0
		if overlap > 0 {
			w.PreviousKey, w.PreviousExpireUnixMilli = w.GetKey(), tx.Now().Add(overlap).UnixMilli()
		}
		w.Key = tx.Keyring().Seal(auth.RandomSeed(), schema.WebhookContext(w))
		secret, err = secretOf(tx, w)
		recordWebhookEdit(tx, w, "", "secret")
		return cmp.Or(err, webhookdb.Update(tx, w))
	})
	if err == nil && !req.GetValidateOnly() {
		m.Secret = secret
	}
	return m, err
}

func (webhookService) DeleteWebhook(ctx context.Context, req *shinglev1.DeleteWebhookRequest) (m *shinglev1.Webhook, err error) {
	c := callOf(ctx)
	ref := webhookRef(c, "name", req.GetName())
	err = c.work.Write(req.GetValidateOnly(), func(tx *store.Tx) error {
		w, err := loadWebhook(c, tx, ref, req.GetEtag())
		if err != nil {
			return err
		}
		m, err = showWebhook(tx, w, req.GetValidateOnly())
		webhookdb.Delete(tx, w)
		tx.Record(model.WebhookEvent(shinglev1.Event_DELETED, w))
		return err
	})
	if apierr.IsNotFound(err) && req.GetAllowMissing() {
		return new(shinglev1.Webhook), nil
	}
	return m, err
}
