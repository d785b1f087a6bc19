package admin

import (
	"context"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

const (
	unproved = shinglev1.Domain_PROOF_UNSPECIFIED

	// A call reviews the names beneath a wildcard itself if their tenant has no more domains
	// than maxReviewed, and for no longer than reviewTime. A shard does the rest.
	maxReviewed = 10_000
	reviewTime  = 10 * time.Second
)

// prove returns the proof of d after a write that does or does not vouch for it. Only a change
// of that word alters the proof of a domain that exists.
func prove(tx *store.Tx, d *model.Domain, host hostname.Name, vouch, exists bool) (shinglev1.Domain_Proof, error) {
	switch proof := d.GetProof(); {
	case vouch:
		return shinglev1.Domain_VOUCHED, nil
	case d.Vouched():
	case exists, proof != unproved && proof != shinglev1.Domain_OWN_WILDCARD: // the second is being restored
		return proof, nil
	}
	return wildcardProof(tx, d, host)
}

// wildcardProof returns the proof that d has from the wildcard above it, if any.
func wildcardProof(tx *store.Tx, d *model.Domain, host hostname.Name) (shinglev1.Domain_Proof, error) {
	wildcard, err := domaindb.Wildcard(tx, host)
	if err != nil {
		return unproved, err
	}
	holder, err := domaindb.Serving(tx, host)
	if err != nil || !ownership.WildcardProves(d, wildcard, holder) {
		return unproved, err
	}
	return shinglev1.Domain_OWN_WILDCARD, nil
}

func (domainService) UnverifyDomain(ctx context.Context, req *shinglev1.UnverifyDomainRequest) (*shinglev1.Domain, error) {
	c := callOf(ctx)
	name := c.check.DomainName("name", req.GetName())
	m, err := changeProof(c, name, req, func(tx *store.Tx, d *model.Domain) error {
		proof, err := wildcardProof(tx, d, name.Host)
		switch {
		case err != nil, proof == d.GetProof():
			return err
		case proof == unproved:
			return ownership.Lapse(tx, d, model.DomainEvent(shinglev1.Event_UNVERIFIED, d))
		}
		d.Proof = proof
		if err := domaindb.Put(tx, d); err != nil {
			return err
		}
		return domains.record(tx, shinglev1.Event_UPDATED, d, "proof")
	})
	return reviewed(c, m), err
}

func (domainService) ReinstateDomain(ctx context.Context, req *shinglev1.ReinstateDomainRequest) (*shinglev1.Domain, error) {
	c := callOf(ctx)
	name := c.check.DomainName("name", req.GetName())
	if name.Tenant == request.AnyTenant {
		c.check.Invalid("name", `must name the tenant that is to have the hostname back, in place of "-"`)
	}
	var holder *model.Domain
	m, err := changeProof(c, name, req, func(tx *store.Tx, d *model.Domain) (err error) {
		switch {
		case d.Verified():
			return nil
		case d.GetLapseUnixMilli() == 0:
			return apierr.NeverVerified.Errorf("this claim has never had %q, so there is nothing to undo; vouch for it, or move the domain that is served", name.Host)
		}
		holder, err = domaindb.Serving(tx, name.Host)
		if holder != nil {
			err = displaceHolder(c, tx, holder)
		}
		if err != nil {
			return err
		}
		d.Proof = shinglev1.Domain_VOUCHED // or the records that took the name could do so again
		tx.Record(model.DomainEvent(shinglev1.Event_VERIFIED, d).Saying("it was reinstated"))
		return domaindb.Put(tx, d)
	})
	return reviewed(c, m, holder.GetTenant()), err
}

// displaceHolder makes holder pending, for another tenant's claim to be reinstated.
func displaceHolder(c *call, tx *store.Tx, holder *model.Domain) error {
	if err := c.caller.PermitProof(holder); err != nil {
		return err
	}
	return ownership.Lapse(tx, holder, model.DomainEvent(shinglev1.Event_UNVERIFIED, holder).Saying("the platform gave the name back to the tenant that had it"))
}

type proofRequest interface {
	GetEtag() string
	GetValidateOnly() bool
}

// changeProof has write edit and store a domain, if the caller may decide about proofs.
func changeProof(c *call, name request.DomainName, req proofRequest, write func(*store.Tx, *model.Domain) error) (*shinglev1.Domain, error) {
	var result reply[*shinglev1.Domain]
	err := c.work.Write(req.GetValidateOnly(), func(tx *store.Tx) error {
		d, err := loadDomain(tx, name)
		if err != nil {
			return err
		}
		if err := c.caller.PermitProof(d); err != nil {
			return err
		}
		if err := domains.matchEtag(d, req.GetEtag()); err != nil {
			return err
		}
		if err := write(tx, d); err != nil {
			return err
		}
		result, err = domains.reply(c, tx, d)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result.finish(req.GetValidateOnly()), nil
}

// reviewed returns m, the reply to a write, which may be nil. If it is a wildcard, the names
// beneath it first follow, both its tenant's and those of any former one, and its change token
// then covers them.
func reviewed(c *call, m *shinglev1.Domain, former ...string) *shinglev1.Domain {
	change, err := model.ParseChange(m.GetChangeToken())
	if err != nil || !strings.HasPrefix(m.GetHostname(), "*.") { // a dry run has no token
		return m
	}
	for _, tenant := range append(former, strings.Split(m.GetName(), "/")[1]) {
		if tenant != "" {
			change.Position = change.Position.Max(reviewTenant(c, tenant))
		}
	}
	m.ChangeToken = change.Token()
	return m
}

// reviewTenant returns the position of the last domain that it has changed. A failure is not the
// call's: its write stands, and a shard takes the review up.
func reviewTenant(c *call, tenant string) (last model.Position) {
	ctx, cancel := context.WithTimeout(c.ctx, reviewTime)
	defer cancel()
	var usage *model.Usage
	err := c.Store.View(ctx, func(tx *store.Tx) (err error) { usage, err = usagedb.Get(tx, model.TenantKey(tenant)); return err })
	if err == nil && usage.GetDomains() <= maxReviewed {
		last, _ = ownership.Reviewer{Store: c.Store, Verifier: c.Verifier}.Review(ctx, tenant)
	}
	return last
}
