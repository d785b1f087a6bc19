package apply

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

// Webhooks are few, and are no part of a declaration. So they are compared here, one call at a
// time and by the same rules, and their manager is kept in their metadata under this key.
const managedBy = "managed_by"

// mark returns how metadata names a manager. A tenant's are kept apart from the platform's.
func (p *Plan) mark(manager string) string {
	if p.own != "" {
		return p.own + ":" + manager
	}
	return manager
}

// managerOf returns the mark of w, which may be nil. A tenant's does not count for the platform.
func (p *Plan) managerOf(w *shinglev1.Webhook) string {
	if mark := w.GetMetadata()[managedBy]; p.own != "" || !strings.Contains(mark, ":") {
		return mark
	}
	return ""
}

func (p *Plan) compareWebhooks(ctx context.Context, resources []*resource, faults *Faults) error {
	for _, r := range resources {
		if err := p.compareWebhook(ctx, r); isRefusal(err) {
			r.blame(faults, status.Code(err), status.Convert(err).Message())
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) compareWebhook(ctx context.Context, r *resource) error {
	if _, ok := r.webhook.GetMetadata()[managedBy]; ok {
		return status.Errorf(codes.InvalidArgument, "webhook.metadata[%q]: is where the manager is kept; use another key", managedBy)
	}
	old, err := shinglev1.NewWebhookServiceClient(p.conn).GetWebhook(ctx, &shinglev1.GetWebhookRequest{Name: r.name.full()})
	c := &Change{Action: Update, name: r.name, want: r, etag: old.GetEtag()}
	if status.Code(err) == codes.NotFound {
		c.Action = Create
	} else if err != nil {
		return err
	}
	manager := p.managerOf(old)
	own := old == nil || manager == p.mark(p.Manager) || manager == "" && p.options.Adopt || manager != "" && manager == p.mark(p.options.AdoptFrom)
	if own {
		// A receiver that answers 410 disables its webhook, and a file that is silent does not undo that.
		r.declared.UpdateFields, manager = append(r.declared.UpdateFields, "url", "event_types", "metadata"), p.mark(p.Manager)
	}
	if manager == "" {
		p.Unmanaged++
	} else {
		r.webhook.Metadata = with(r.webhook.GetMetadata(), managedBy, manager)
	}
	next := old
	if len(r.declared.GetUpdateFields()) > 0 {
		if next, err = p.putWebhook(ctx, c, true); err != nil {
			return err
		}
	}
	switch same := proto.Equal(declarable(old), declarable(next)) && p.managerOf(old) == manager; {
	case same:
		p.Unchanged++
		return nil
	case !own && manager != "":
		return status.Errorf(codes.FailedPrecondition, "it is managed by %q, and this would change it; change it there, or take it over with --adopt-from", manager)
	}
	before, beforeErr := fieldsOf(declarable(old))
	after, afterErr := fieldsOf(declarable(next))
	p.add(c)
	return cmp.Or(beforeErr, afterErr, c.describe(side{p.managerOf(old), before}, side{manager, after}))
}

func with(m map[string]string, key, value string) map[string]string {
	next := map[string]string{key: value}
	maps.Copy(next, m)
	return next
}

// declarable returns what a file says of w, which may be nil. That leaves out its secret.
func declarable(w *shinglev1.Webhook) *shinglev1.Webhook {
	m := &shinglev1.Webhook{Url: w.GetUrl(), EventTypes: w.GetEventTypes(), Disabled: w.GetDisabled(), Metadata: maps.Clone(w.GetMetadata())}
	delete(m.GetMetadata(), managedBy)
	return m
}

func (p *Plan) putWebhook(ctx context.Context, c *Change, dryRun bool) (*shinglev1.Webhook, error) {
	api, w := shinglev1.NewWebhookServiceClient(p.conn), proto.CloneOf(c.want.webhook)
	if c.Action == Update {
		w.Etag = c.etag
		mask := &fieldmaskpb.FieldMask{Paths: slices.Compact(slices.Sorted(slices.Values(c.want.declared.GetUpdateFields())))}
		return api.UpdateWebhook(ctx, &shinglev1.UpdateWebhookRequest{Webhook: w, UpdateMask: mask, ValidateOnly: dryRun})
	}
	req := &shinglev1.CreateWebhookRequest{Parent: model.TenantName(c.name.tenant), WebhookId: c.name.id, Webhook: w, ValidateOnly: dryRun, RequestId: rand.Text()}
	if tenant := p.changed[tenantName(c.name.tenant)]; dryRun && tenant != nil && tenant.Action == Create {
		req.Parent, req.WebhookId = model.TenantName(noTenant), "" // its fields are judged alike there
	}
	w.Name = ""
	return api.CreateWebhook(ctx, req)
}

func (p *Plan) writeWebhooks(ctx context.Context, changes []*Change, faults *Faults) error {
	for _, c := range changes {
		_, err := p.putWebhook(ctx, c, false)
		if c.Done = err == nil; isRefusal(err) {
			c.want.blame(faults, status.Code(err), status.Convert(err).Message())
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) managedWebhooks(ctx context.Context) (all []*shinglev1.ManagedResource, _ error) {
	for w, err := range webhooks(ctx, p.conn, model.TenantName(noTenant), fmt.Sprintf("metadata.%s = %q", managedBy, p.mark(p.Manager))) {
		if err != nil {
			return nil, err
		}
		if w.GetMetadata()[managedBy] == p.mark(p.Manager) { // a filter ignores case
			all = append(all, &shinglev1.ManagedResource{Resource: w.GetName(), Etag: w.GetEtag(), Fingerprint: w.GetEtag()})
		}
	}
	return all, nil
}

func webhooks(ctx context.Context, conn grpc.ClientConnInterface, parent, filter string) iter.Seq2[*shinglev1.Webhook, error] {
	return func(yield func(*shinglev1.Webhook, error) bool) {
		req := &shinglev1.ListWebhooksRequest{Parent: parent, Filter: filter, PageSize: pageSize}
		for more := true; more; more = req.GetPageToken() != "" {
			page, err := shinglev1.NewWebhookServiceClient(conn).ListWebhooks(ctx, req)
			if err != nil {
				yield(nil, err)
			}
			for _, w := range page.GetWebhooks() {
				if !yield(w, nil) {
					return
				}
			}
			req.PageToken = page.GetNextPageToken()
		}
	}
}

// NewWebhooks returns those that [Plan.Apply] has created, as commands take them.
func (p *Plan) NewWebhooks() (names []string) {
	for _, c := range p.Changes {
		if c.Done && c.Action == Create && c.name.kind == webhookKind {
			names = append(names, strings.TrimPrefix(c.name.tenant+"/"+c.name.id, noTenant+"/"))
		}
	}
	return names
}
