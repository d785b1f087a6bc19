// Package auth finds out who is calling, and decides what they may see and change.
package auth

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

// A Caller is who makes a call: the token that the store has confirmed, and the secret that was shown for it.
type Caller struct {
	*model.Token
	Secret string
}

// This file has the rules of access that depend on records. Package request has those that
// depend on the request alone. A Permit method judges a change from old to next: old is nil for
// a create, and next for a delete. None is asked about an update that changes nothing.

// IsOperator reports whether the caller may do everything.
func (c Caller) IsOperator() bool { return c.GetRole() == shinglev1.Token_OPERATOR }

// IsViewer reports whether the caller may only read, and see no secret.
func (c Caller) IsViewer() bool { return c.GetRole() == shinglev1.Token_VIEWER }

// ErrReadOnly is what a viewer gets for anything but a read.
var ErrReadOnly = apierr.WrongRole.Errorf("a viewer's token can only read; ask someone who has another role")

// Confined reports whether the caller is held to its own tenant, as a role from a
// later release is.
func (c Caller) Confined() bool {
	return !c.IsOperator() && !c.IsViewer() && c.GetRole() != shinglev1.Token_PROVISIONER
}

// Sees reports whether the caller may read what is a tenant's.
func (c Caller) Sees(tenant string) bool { return !c.Confined() || tenant == c.GetTenant() }

// SeesDomain reports whether d is not nil, and the caller may learn of it.
func (c Caller) SeesDomain(d *model.Domain) bool { return d != nil && c.Sees(d.GetTenant()) }

// PermitWrite judges any write, or dry run of one. The caller is confined to own, if that is not nil.
func (c Caller) PermitWrite(own *model.Tenant) error {
	if c.IsViewer() {
		return ErrReadOnly
	}
	if own.GetSuspended() {
		return apierr.TenantSuspended.Errorf("tenant %q is suspended, so its tokens can read but not write; ask the platform to resume it", own.GetId())
	}
	return nil
}

// PermitTenant judges a change to a tenant.
func (c Caller) PermitTenant(old, next *model.Tenant) error {
	if c.Confined() && (old == nil || next == nil) {
		return apierr.WrongRole.Errorf("a tenant's token cannot create or delete tenants")
	}
	if c.Confined() && (old.GetSuspended() != next.GetSuspended() || old.GetSuspendedStatus() != next.GetSuspendedStatus()) {
		return apierr.WrongRole.Errorf("a tenant's token cannot change suspended or suspended_status")
	}
	if c.Confined() && !proto.Equal(old.GetQuota(), next.GetQuota()) {
		return apierr.WrongRole.Errorf("a tenant's token cannot change quota; ask the platform")
	}
	if c.Confined() && !proto.Equal(old.GetUsageAlert(), next.GetUsageAlert()) {
		return apierr.WrongRole.Errorf("a tenant's token cannot change usage_alert; ask the platform")
	}
	if c.Confined() && (old.GetDnsLabel() != next.GetDnsLabel() || old.GetDelegationUid() != next.GetDelegationUid()) {
		return apierr.WrongRole.Errorf("a tenant's token cannot change dns_label or delegation_uid; ask the platform")
	}
	return c.permitMetadata(old.GetMetadata(), next.GetMetadata())
}

// PermitSite judges a change to a site.
func (c Caller) PermitSite(old, next *model.Site) error {
	switch {
	case c.IsOperator():
	case model.HasRawFields(old.GetConfig()) || model.HasRawFields(next.GetConfig()):
		return apierr.WrongRole.Errorf("only the operator gives a site raw Envoy fields, or changes one that has them")
	case next != nil && !slices.Equal(old.GetAllowedRanges(), next.GetAllowedRanges()):
		return apierr.WrongRole.Errorf("only the operator changes a site's allowed_origin_ranges")
	}
	return cmp.Or(c.permitSharing("site", old.GetShared() || next.GetShared()), c.permitRemoval("site", old.GetRules(), next == nil))
}

// PermitDomain judges a change to a domain.
func (c Caller) PermitDomain(old, next *model.Domain) error {
	if c.Confined() && next != nil && old.Vouched() != next.Vouched() {
		return apierr.WrongRole.Errorf("a tenant's token cannot change vouched; only the operator or the platform vouches for a name")
	}
	if next != nil {
		if err := c.permitMetadata(old.GetMetadata(), next.GetMetadata()); err != nil {
			return err
		}
	}
	return cmp.Or(c.permitSharing("wildcard", old.GetShared() || next.GetShared()), c.permitRemoval("domain", old.GetRules(), next == nil))
}

// PermitShadow judges a new domain that would be served in place of a wildcard, which may be nil.
// It would have none of the wildcard's policies.
func (c Caller) PermitShadow(wildcard, d *model.Domain) error {
	if c.Confined() && wildcard.GetTenant() == d.GetTenant() && wildcard.GetRules().GetPlatformPolicy() != nil {
		return apierr.WrongRole.Errorf("the platform has set a policy on %q, so a tenant's token cannot add a name beneath it; ask the platform", wildcard.GetHostname())
	}
	return nil
}

// PermitProof judges the withdrawal of d's proof, or its reinstatement.
func (c Caller) PermitProof(d *model.Domain) error {
	if c.Confined() {
		return apierr.WrongRole.Errorf("a tenant's token cannot withdraw or reinstate a proof; ask the platform")
	}
	return c.PermitDomain(d, d)
}

// PermitRestore returns the domain in k as the caller may have it back, in place of any later
// one. A tenant's token gets no proof back: while the domain was deleted, nobody could take
// that away. Nor does it undo what the platform has since said in metadata.
func (c Caller) PermitRestore(k *model.DeletedDomain, later *model.Domain) (*model.Domain, error) {
	d := proto.CloneOf(k.GetDomain())
	if !c.Confined() {
		return d, nil
	}
	if !k.GetByTenant() {
		return nil, apierr.WrongRole.Errorf("the platform deleted this domain, so a tenant's token cannot restore it; ask the platform")
	}
	d.Proof, d.MovedFrom, d.TakenFrom = shinglev1.Domain_PROOF_UNSPECIFIED, nil, 0
	if later.Annotated() {
		d.Metadata, d.Unannotated = later.GetMetadata(), false
	}
	return d, nil
}

// PermitPurge judges the purge of a deleted domain.
func (c Caller) PermitPurge(k *model.DeletedDomain) error {
	if c.Confined() && !k.GetByTenant() {
		return apierr.WrongRole.Errorf("the platform deleted this domain, so a tenant's token cannot purge it; ask the platform")
	}
	return c.PermitDomain(k.GetDomain(), nil)
}

// permitMetadata keeps metadata something that the platform can believe, such as the
// plan that a tenant is on.
func (c Caller) permitMetadata(old, next map[string]string) error {
	if c.Confined() && !maps.Equal(old, next) {
		return apierr.WrongRole.Errorf("a tenant's token cannot change metadata, which is the platform's")
	}
	return nil
}

// permitRemoval keeps a tenant from shedding the platform's policy by deleting what has it, and making that again.
func (c Caller) permitRemoval(noun string, rules *model.RuleRefs, removed bool) error {
	if removed && c.Confined() && rules.GetPlatformPolicy() != nil {
		return apierr.WrongRole.Errorf("the platform has set a policy on this %s, so a tenant's token cannot delete it; ask the platform", noun)
	}
	return nil
}

func (c Caller) permitSharing(noun string, shared bool) error {
	if shared && !c.IsOperator() {
		return apierr.WrongRole.Errorf("only the operator shares a %s, or changes one that is shared", noun)
	}
	return nil
}

// Manages reports whether the caller may create and revoke a token like t.
func (c Caller) Manages(t *model.Token) bool { return !c.IsViewer() && c.SeesToken(t) }

// SeesToken reports whether the caller may learn of t.
func (c Caller) SeesToken(t *model.Token) bool {
	return c.IsOperator() ||
		t.GetRole() == shinglev1.Token_TENANT && (!c.Confined() || t.GetTenant() == c.GetTenant())
}

// SeesEnvoys reports whether the caller may learn which Envoys there are.
func (c Caller) SeesEnvoys() bool { return !c.Confined() }

// An OwnedRecord is a site or a domain.
type OwnedRecord interface {
	GetTenant() string
	GetShared() bool
}

// SeesFaultOf reports whether the caller may learn that Envoy rejected r, which may be
// nil, and why. Envoy's words can quote any part of r.
func (c Caller) SeesFaultOf(r OwnedRecord) bool {
	return !c.Confined() || r != nil && r.GetTenant() == c.GetTenant() && !r.GetShared()
}

// SeesAuthor reports whether the caller may learn that something is a token's work, and its person's.
func (c Caller) SeesAuthor(tokenID string) bool {
	return !c.Confined() || tokendb.SameOwner(tokenID, c.GetId())
}

// SeesEvent reports whether the caller may learn of e. A tenant that had its tenant's id
// before is another.
func (c Caller) SeesEvent(e *model.Event) bool {
	return c.IsOperator() || e.GetTenant() != "" && (!c.Confined() || e.GetTenantUid() == c.GetTenantUid())
}

// OwnTenant returns the tenant that the caller is confined to, or nil if there is
// none. Since the token was looked up, its tenant's id may have passed to another.
func (c Caller) OwnTenant(tx *store.Tx) (*model.Tenant, error) {
	if !c.Confined() {
		return nil, nil
	}
	t, err := tenantdb.Get(tx, c.GetTenant())
	if apierr.IsNotFound(err) || err == nil && t.GetMeta().GetUid() != c.GetTenantUid() {
		return nil, ErrBadToken
	}
	return t, err
}
