package admin

import (
	"context"
	"regexp"
	"strconv"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

var dnsLabel = regexp.MustCompile(`^[a-z2-7]{24}$`)

// labelOf returns what stands for t in DNS.
func labelOf(tx *store.Tx, t *model.Tenant) string { return string(ownership.Label(tx.UID(), t)) }

// A relabeling is what a request gives a tenant to stand for it in DNS. Either part may be unset.
type relabeling struct {
	label      string
	delegation uint64
}

type relabelRequest interface {
	GetDnsLabel() string
	GetDelegationUid() string
}

func checkRelabeling(c *call, req relabelRequest) relabeling {
	r := relabeling{label: req.GetDnsLabel()}
	if r.label != "" && !dnsLabel.MatchString(r.label) {
		c.check.Invalid("dns_label", "must be a tenant's dns_label as it was: 24 lower-case letters and digits")
	}
	if text := req.GetDelegationUid(); text != "" {
		r.delegation, _ = strconv.ParseUint(text, 16, 64)
		if r.delegation == 0 || formatUID(r.delegation) != text {
			c.check.Invalid("delegation_uid", "must be a tenant's delegation_uid as it was: 16 lower-case hexadecimal digits")
		}
	}
	return r
}

// apply edits t. A label that changes must not be that of another tenant among owners, as
// each could then prove the other's names.
func (r relabeling) apply(tx *store.Tx, t *model.Tenant, owners labelOwners) error {
	if r.delegation != 0 && r.delegation != t.Delegate() {
		t.DelegationUid = r.delegation
	}
	if r.label == "" || r.label == labelOf(tx, t) {
		return nil
	}
	if owner := owners[r.label]; owner != "" && owner != t.GetId() {
		return apierr.AlreadyExists.Errorf("tenant %q has that dns_label, and two tenants with one label could prove each other's names", owner)
	}
	t.DnsLabel = r.label
	return nil
}

// labelOwners has the ids of tenants by their labels.
type labelOwners map[string]string

// findOwners fills in the tenants of the labels that are keys of owners. Most labels are not
// stored, so that takes a look at every tenant, and is done ahead of the write.
func findOwners(c *call, owners labelOwners) error {
	if len(owners) == 0 || c.caller.Confined() { // who can change no label, and may not learn of others
		return nil
	}
	for cursor, more := "", true; more; {
		err := c.work.View(func(tx *store.Tx) error {
			list, err := tenantdb.List(tx, cursor, request.MaxPageSize)
			for _, t := range list {
				label := labelOf(tx, t.Record)
				if _, wanted := owners[label]; wanted {
					owners[label] = t.Record.GetId()
				}
				cursor = t.Cursor
			}
			more = len(list) == request.MaxPageSize
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// ownersFor returns the tenants that have the labels in entries. One that no tenant has belongs
// to the first entry that gives it.
func ownersFor(c *call, entries []*shinglev1.Entry) (labelOwners, error) {
	owners := make(labelOwners)
	for _, e := range entries {
		if _, given := owners[e.GetDnsLabel()]; !given && e.GetDnsLabel() != "" && !c.caller.Confined() {
			owners[e.GetDnsLabel()] = c.fork().check.TenantName("", e.GetTenant().GetName())
		}
	}
	return owners, findOwners(c, owners)
}

func (tenantService) RelabelTenant(ctx context.Context, req *shinglev1.RelabelTenantRequest) (*shinglev1.Tenant, error) {
	c := callOf(ctx)
	id, r := c.check.TenantName("name", req.GetName()), checkRelabeling(c, req)
	if r.label == "" {
		c.check.Invalid("dns_label", "is required")
	}
	owners := labelOwners{r.label: ""}
	if err := findOwners(c, owners); err != nil {
		return nil, err
	}
	return tenants.revise(c, id, revision[*model.Tenant]{
		etag: req.GetEtag(), dryRun: req.GetValidateOnly(),
		check: func(*store.Tx, *model.Tenant) (edit[*model.Tenant], error) {
			return func(tx *store.Tx, t *model.Tenant) error { return r.apply(tx, t, owners) }, nil
		},
	})
}
