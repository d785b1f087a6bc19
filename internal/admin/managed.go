package admin

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/bulk"
	"github.com/shingle-proxy/shingle/store/managerdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// storedManager returns how records name a manager of the caller's. A tenant's are kept apart,
// or it could slip its resources in among those that the platform prunes.
func storedManager(caller auth.Caller, id string) string {
	if caller.Confined() {
		return caller.GetTenant() + ":" + id
	}
	return id
}

// managerOf returns the manager of r, which may be nil, as it counts for the caller. A tenant's
// does not count for the platform, or the tenant could keep the platform's changes out.
func managerOf(caller auth.Caller, r ruled) string {
	if r == nil {
		return ""
	}
	switch _, id, tenants := strings.Cut(r.GetMeta().GetManager(), ":"); {
	case !tenants:
		return r.GetMeta().GetManager()
	case caller.Confined():
		return id
	}
	return ""
}

// managedBy is the key of a webhook's metadata under which `shingle apply` keeps its manager.
const managedBy = "managed_by"

// checkWebhookManager lets a tenant give a webhook none but its own managers. With the platform's,
// it could have the platform's runs refused for pruning too much.
func checkWebhookManager(c *call, old, next string) {
	if prefix := storedManager(c.caller, ""); next != old && next != "" && !strings.HasPrefix(next, prefix) {
		c.check.Invalid("webhook.metadata", "%s names a manager for `shingle apply`, and this tenant's start with %q; use another key", managedBy, prefix)
	}
}

// find is load, but returns nil for a resource that is missing, as the deployment's policy is while it is empty.
func (o ruleOwner) find(tx *store.Tx) (ruled, error) {
	switch r, err := o.load(tx); {
	case apierr.IsNotFound(err), err == nil && r.Key() == model.DeploymentKey && r.GetRules() == nil:
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return r, nil
	}
}

// fingerprint stands for all that can be declared of r, which may be nil. Rules are never edited,
// so their references will do.
func fingerprint(r ruled) string {
	if r == nil {
		return "missing"
	}
	encode := proto.MarshalOptions{Deterministic: true}
	fields, _ := encode.Marshal(ownFields(r)) // what has been decoded can be encoded
	rules, _ := encode.Marshal(r.GetRules())
	sum := sha256.Sum256(fmt.Appendf(nil, "%x %q %q %q", r.GetMeta().GetUid(), r.GetMeta().GetManager(), fields, rules))
	return fmt.Sprintf("%x", sum[:12])
}

func (applyService) ListManagedResources(ctx context.Context, req *shinglev1.ListManagedResourcesRequest) (*shinglev1.ListManagedResourcesResponse, error) {
	c := callOf(ctx)
	c.check.ID("manager", "manager", req.GetManager())
	manager, size := storedManager(c.caller, req.GetManager()), c.check.PageSize(req.GetPageSize())
	tokens := request.NewPageTokens("ManagedResource", manager, "")
	after, ok := tokens.Decode(req.GetPageToken())
	if !ok {
		c.check.RefusePageToken()
	}
	var page *shinglev1.ListManagedResourcesResponse
	err := c.work.View(func(tx *store.Tx) error {
		page = new(shinglev1.ListManagedResourcesResponse)
		names, err := managerdb.Names(tx, manager, after, size)
		if err == nil {
			err = bulk.Preload(tx, draftsOf(names)...)
		}
		if err != nil {
			return err
		}
		for _, name := range names {
			if m, err := showManaged(c, tx, manager, name); err != nil {
				return err
			} else if m != nil {
				page.ManagedResources = append(page.ManagedResources, m)
			}
		}
		if len(names) == size {
			page.NextPageToken = tokens.Encode(names[size-1])
		}
		return nil
	})
	return page, err
}

// draftsOf returns records that have only the names given.
func draftsOf(names []string) (drafts []model.Record) {
	for _, name := range names {
		switch parts := strings.Split(name, "/"); {
		case len(parts) == 2:
			drafts = append(drafts, &model.Tenant{Id: parts[1]})
		case len(parts) == 4 && parts[2] == "sites":
			drafts = append(drafts, &model.Site{Tenant: parts[1], Id: parts[3]})
		case len(parts) == 4:
			drafts = append(drafts, &model.Domain{Tenant: parts[1], Hostname: parts[3]})
		}
	}
	return drafts
}

// showManaged returns nil unless the resource is there, and is the manager's.
func showManaged(c *call, tx *store.Tx, manager, name string) (*shinglev1.ManagedResource, error) {
	r, err := checkOwner(c.fork(), "", name).find(tx)
	if err != nil || r == nil || r.GetMeta().GetManager() != manager {
		return nil, err
	}
	m := &shinglev1.ManagedResource{Resource: name, Etag: etag(r), Fingerprint: fingerprint(r), Site: ownFields(r).GetDomain().GetSite()}
	if kind := r.Key().Kind; kind == model.KindTenant || kind == model.KindSite {
		usage, err := usagedb.Get(tx, r.Key())
		m.DependentCount = usage.GetSites() + usage.GetDomains()
		return m, err
	}
	return m, nil
}
