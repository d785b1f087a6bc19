package ownership

import (
	"context"
	"errors"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

// exposed reports whether c is served beneath another tenant's wildcard, and not on the
// operator's word. It takes that tenant's traffic, so it must go on having proof.
func (c claim) exposed() bool {
	return c.Verified() && c.wildcard != nil && !sameTenant(c.Domain, c.wildcard) && !trusted(c.Domain)
}

// contest takes its name from c if it is exposed and surely has no claim to it. It returns c
// as it then is, and a problem if it lost the name or DNS could not tell.
func (v *Verifier) contest(ctx context.Context, c claim) (claim, *shinglev1.Problem, error) {
	switch {
	case !c.exposed():
		return c, nil, nil
	case c.orphaned():
		return v.adopt(ctx, c)
	case c.suspended(c.wildcard):
		return c, nil, nil
	}
	_, lacks := v.DNS.Proof(ctx, c.name, c.tokens(c.Domain)...)
	if lacks == nil || dnscheck.Unknown(lacks) {
		return c, lacks, nil
	}
	proof, p := v.DNS.Proof(ctx, c.name, c.tokens(c.wildcard)...)
	// A CDN hides a name's own CNAME, and the wildcard's TXT record may be an old one. So that
	// record is enough only if the wildcard was taken from this very tenant.
	leadsAway := proof == shinglev1.Domain_CNAME_RECORD && c.GetProof() != shinglev1.Domain_MOVED
	switch {
	case dnscheck.Unknown(p):
		return c, p, nil
	case p != nil, !leadsAway && c.wildcard.GetTakenFrom() != c.GetTenantUid():
		return c, nil, nil
	}
	err := v.write(ctx, c, func(tx *store.Tx, now claim) error { return displace(tx, now.Domain) })
	if err != nil {
		return c, nil, err
	}
	v.Log.Info("a name gave way to the wildcard above it", "hostname", c.GetHostname(), "from", c.GetTenant(), "to", c.wildcard.GetTenant())
	c.Proof, c.holder = unproved, nil
	return c, lacks, nil
}

// adopt is contest for a name whose proof was a wildcard that is now another tenant's. A
// [Reviewer] mostly comes first, but such a name may also have been imported.
func (v *Verifier) adopt(ctx context.Context, c claim) (claim, *shinglev1.Problem, error) {
	proof, p := v.proveAfresh(ctx, c)
	if dnscheck.Unknown(p) {
		return c, p, nil
	}
	err := v.write(ctx, c, func(tx *store.Tx, now claim) error { return replaceProof(tx, now.Domain, proof) })
	if err != nil {
		return c, nil, err
	}
	c.Proof = proof
	if !c.Verified() {
		c.holder = nil
	}
	return c, p, nil
}

// Confirm is for whoever is about to get a certificate for a tenant's name. It returns a
// problem if the tenant is suspended, or if the name has just given way to another tenant's
// wildcard or may have to.
func (v *Verifier) Confirm(ctx context.Context, tenant string, name hostname.Name) (*shinglev1.Problem, error) {
	var c claim
	err := v.Store.View(ctx, func(tx *store.Tx) (err error) {
		if err := domaindb.PreloadCheck(tx, tenant, name); err != nil {
			return err
		}
		c, err = loadClaim(tx, tenant, name)
		return err
	})
	if errors.Is(err, store.ErrNotFound) { // as the caller's next write will find
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	if c.suspended(c.Domain) {
		return &shinglev1.Problem{
			Code: shinglev1.Problem_TENANT_SUSPENDED, Actor: shinglev1.Problem_OPERATOR,
			Message: "the tenant is suspended, so no certificate is ordered until it is resumed",
		}, nil
	}
	_, p, err := v.contest(ctx, c)
	return p, err
}
