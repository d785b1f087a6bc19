package admin

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

// Every rule of who may do what is in this file. Those named permit judge a change
// from old to next, of which the first is nil for a create and the second for a
// delete. They are not asked about an update that changes nothing.

func (c *call) isOperator() bool { return c.caller.GetRole() == shinglev1.Token_OPERATOR }

// confined reports whether the caller is held to its own tenant, as a role from a
// later release is.
func (c *call) confined() bool {
	return !c.isOperator() && c.caller.GetRole() != shinglev1.Token_PROVISIONER
}

// sees reports whether the caller may read what is a tenant's.
func (c *call) sees(tenant string) bool { return !c.confined() || tenant == c.caller.GetTenant() }

// seesDomain reports whether d is not nil, and the caller may learn of it.
func (c *call) seesDomain(d *model.Domain) bool { return d != nil && c.sees(d.GetTenant()) }

// reach refuses the call if tenant is out of the caller's sight. It does not ask
// the store, so it cannot give away whether that tenant exists.
func (c *call) reach(tenant string) {
	if !c.sees(tenant) {
		c.denial = wrongTenant.errorf("this token is for tenant %q, and reaches no other", c.caller.GetTenant())
	}
}

// permitWrite judges any write by a caller that is confined to own, if that is not nil.
func permitWrite(own *model.Tenant) error {
	if own.GetSuspended() {
		return tenantSuspended.errorf("tenant %q is suspended, so its tokens can read but not write; ask the platform to resume it", own.GetId())
	}
	return nil
}

func (c *call) permitTenant(old, next *model.Tenant) error {
	if c.confined() && (old == nil || next == nil) {
		return wrongRole.errorf("a tenant's token cannot create or delete tenants")
	}
	if c.confined() && (old.GetSuspended() != next.GetSuspended() || old.GetSuspendedStatus() != next.GetSuspendedStatus()) {
		return wrongRole.errorf("a tenant's token cannot change suspended or suspended_status")
	}
	if c.confined() && !proto.Equal(old.GetQuota(), next.GetQuota()) {
		return wrongRole.errorf("a tenant's token cannot change quota; ask the platform")
	}
	if c.confined() && (old.GetDnsLabel() != next.GetDnsLabel() || old.GetDelegationUid() != next.GetDelegationUid()) {
		return wrongRole.errorf("a tenant's token cannot change dns_label or delegation_uid; ask the platform")
	}
	return c.permitMetadata(old.GetMetadata(), next.GetMetadata())
}

func (c *call) permitSite(old, next *model.Site) error {
	switch {
	case c.isOperator():
	case model.HasRawFields(old.GetConfig()) || model.HasRawFields(next.GetConfig()):
		return wrongRole.errorf("only the operator gives a site raw Envoy fields, or changes one that has them")
	case next != nil && !slices.Equal(old.GetAllowedRanges(), next.GetAllowedRanges()):
		return wrongRole.errorf("only the operator changes a site's allowed_origin_ranges")
	}
	return c.permitSharing("site", old.GetShared() || next.GetShared())
}

func (c *call) permitDomain(old, next *model.Domain) error {
	if c.confined() && next != nil && vouched(old) != vouched(next) {
		return wrongRole.errorf("a tenant's token cannot change vouched; only the operator or the platform vouches for a name")
	}
	if next != nil {
		if err := c.permitMetadata(old.GetMetadata(), next.GetMetadata()); err != nil {
			return err
		}
	}
	return c.permitSharing("wildcard", old.GetShared() || next.GetShared())
}

// permitProof judges the withdrawal of d's proof, or its reinstatement.
func (c *call) permitProof(d *model.Domain) error {
	if c.confined() {
		return wrongRole.errorf("a tenant's token cannot withdraw or reinstate a proof; ask the platform")
	}
	return c.permitDomain(d, d)
}

// permitRestore returns the domain in k as the caller may have it back, in place of any later
// one. A tenant's token gets no proof back: while the domain was deleted, nobody could take
// that away. Nor does it undo what the platform has since said in metadata.
func (c *call) permitRestore(k *model.DeletedDomain, later *model.Domain) (*model.Domain, error) {
	d := proto.CloneOf(k.GetDomain())
	if !c.confined() {
		return d, nil
	}
	if !k.GetByTenant() {
		return nil, wrongRole.errorf("the platform deleted this domain, so a tenant's token cannot restore it; ask the platform")
	}
	d.Proof, d.MovedFrom, d.TakenFrom = unproved, nil, 0
	if later.Annotated() {
		d.Metadata, d.Unannotated = later.GetMetadata(), false
	}
	return d, nil
}

func (c *call) permitPurge(k *model.DeletedDomain) error {
	if c.confined() && !k.GetByTenant() {
		return wrongRole.errorf("the platform deleted this domain, so a tenant's token cannot purge it; ask the platform")
	}
	return c.permitDomain(k.GetDomain(), nil)
}

// permitMetadata keeps metadata something that the platform can believe, such as the
// plan that a tenant is on.
func (c *call) permitMetadata(old, next map[string]string) error {
	if c.confined() && !maps.Equal(old, next) {
		return wrongRole.errorf("a tenant's token cannot change metadata, which is the platform's")
	}
	return nil
}

func (c *call) permitSharing(noun string, shared bool) error {
	if shared && !c.isOperator() {
		return wrongRole.errorf("only the operator shares a %s, or changes one that is shared", noun)
	}
	return nil
}

// reachKeys refuses the call unless it is the operator's.
func (c *call) reachKeys() {
	if !c.isOperator() {
		c.denial = wrongRole.errorf("only the operator exports private keys")
	}
}

// reachProvenance refuses the call if it is a tenant's. To say where a certificate came
// from is to have its renewal go uncounted, against limits that all tenants share.
func (c *call) reachProvenance() {
	if c.confined() {
		c.denial = wrongRole.errorf("a tenant's token cannot set acme_directory or acme_account; leave them out")
	}
}

// bindingQuota returns the limits on t that the caller is held to. Those that were not
// set for t itself do not stand in the way of the operator's own work.
func (c *call) bindingQuota(t *model.Tenant) *shinglev1.Quota {
	if c.isOperator() {
		return t.GetQuota()
	}
	return c.quotaOf(t)
}

// manages reports whether the caller may create, list and revoke a token like t.
func (c *call) manages(t *model.Token) bool {
	return c.isOperator() ||
		t.GetRole() == shinglev1.Token_TENANT && (!c.confined() || t.GetTenant() == c.caller.GetTenant())
}

// seesEnvoys reports whether the caller may learn which Envoys there are.
func (c *call) seesEnvoys() bool { return !c.confined() }

// An ownedRecord is a site or a domain.
type ownedRecord interface {
	GetTenant() string
	GetShared() bool
}

// seesFaultOf reports whether the caller may learn that Envoy rejected r, which may be
// nil, and why. Envoy's words can quote any part of r.
func (c *call) seesFaultOf(r ownedRecord) bool {
	return !c.confined() || r != nil && r.GetTenant() == c.caller.GetTenant() && !r.GetShared()
}

// seesAuthor reports whether the caller may learn that a version is a token's work.
func (c *call) seesAuthor(tokenID string) bool {
	return !c.confined() || tokendb.SameOwner(tokenID, c.caller.GetId())
}

// seesEvent reports whether the caller may learn of e. A tenant that had its tenant's id
// before is another.
func (c *call) seesEvent(e *model.Event) bool {
	return c.isOperator() || e.GetTenant() != "" && (!c.confined() || e.GetTenantUid() == c.caller.GetTenantUid())
}
