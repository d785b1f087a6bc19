package ownership

import (
	"context"
	"errors"
	"fmt"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/dnscheck"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// errStale gives up a write that would rest on records which have changed since DNS was asked.
var errStale = errors.New("the domain has changed during its check")

// A claim is a domain and the records that bear on it, at one revision.
type claim struct {
	*model.Domain
	name     hostname.Name
	storeUID uint64
	// holder serves the name and wildcard the one above it. Either may be nil.
	holder, wildcard *model.Domain
}

func loadClaim(tx *store.Tx, tenant string, name hostname.Name) (c claim, err error) {
	c.name, c.storeUID = name, tx.UID()
	if c.Domain, err = tx.Domain(tenant, name); err != nil {
		return c, err
	}
	if c.holder, err = tx.Serving(name); err != nil {
		return c, err
	}
	c.wildcard, err = tx.Wildcard(name)
	return c, err
}

// reload returns c as tx has it, or fails with errStale if that alters who may have the name.
func (c claim) reload(tx *store.Tx) (claim, error) {
	same := func(a, b *model.Domain) bool {
		return a.GetMeta().GetUid() == b.GetMeta().GetUid() && a.GetTenantUid() == b.GetTenantUid() &&
			a.GetProof() == b.GetProof() && a.GetShared() == b.GetShared()
	}
	now, err := loadClaim(tx, c.GetTenant(), c.name)
	unchanged := same(c.Domain, now.Domain) && same(c.holder, now.holder) && same(c.wildcard, now.wildcard)
	if errors.Is(err, store.ErrNotFound) || err == nil && !unchanged {
		return c, errStale
	}
	return now, err
}

// tokens returns those that keep the name for d, which is its holder or the wildcard above.
func (c claim) tokens(d *model.Domain) (tokens []dnscheck.Token) {
	for _, uid := range append(predecessors(d, c.wildcard), d.GetTenantUid()) {
		tokens = append(tokens, dnscheck.NewToken(c.storeUID, uid))
	}
	return tokens
}

func sameTenant(a, b *model.Domain) bool { return a.GetTenantUid() == b.GetTenantUid() }

func trusted(d *model.Domain) bool { return d.GetProof() == shinglev1.Domain_VOUCHED || d.GetShared() }

// heldOnTrust reports whether the holder has the name on the operator's word, which DNS
// does not overrule.
func (c claim) heldOnTrust() bool {
	return trusted(c.holder) || trusted(c.wildcard) && sameTenant(c.wildcard, c.holder)
}

// prove returns the proof by which c, which is pending, may have its name now, or else why not.
func (v *Verifier) prove(ctx context.Context, c claim) (shinglev1.Domain_Proof, *shinglev1.Problem) {
	const none = shinglev1.Domain_PROOF_UNSPECIFIED
	vouch := func(why string) *shinglev1.Problem {
		return &shinglev1.Problem{
			Code: shinglev1.Problem_VOUCHING_REQUIRED, Actor: shinglev1.Problem_OPERATOR,
			Message: fmt.Sprintf("%s %s, so only the platform can give it to this tenant", c.name, why),
		}
	}
	switch {
	case v.Reserved.Has(c.name):
		return none, vouch("is reserved")
	case c.wildcard.GetShared() && c.wildcard.GetTenantUid() != c.GetTenantUid(): // whose key would serve it
		return none, vouch("is beneath a shared wildcard")
	}
	// Only a tenant with proof learns that another serves the name.
	proof, p := v.DNS.Proof(ctx, c.name, dnscheck.NewToken(c.storeUID, c.GetTenantUid()))
	switch {
	case p != nil, c.holder == nil:
		return proof, p
	case c.heldOnTrust():
		return none, vouch("is served by another tenant, on the platform's word")
	case slices.Contains(predecessors(c.holder, c.wildcard), c.GetTenantUid()):
		return none, vouch("was moved from this tenant to another")
	}
	switch _, lacks := v.DNS.Proof(ctx, c.name, c.tokens(c.holder)...); {
	case lacks == nil:
		return none, &shinglev1.Problem{
			Code: shinglev1.Problem_NAME_IN_USE, Actor: shinglev1.Problem_TENANT,
			Message: fmt.Sprintf("%s is served by another tenant, whose proof is still in DNS; remove that CNAME, or that _shingle TXT record at the name or above it", c.name),
		}
	case dnscheck.Unknown(lacks):
		return none, lacks
	}
	return proof, nil
}

// verify makes c the serving record of its name, in place of any holder's, and returns it so.
func (v *Verifier) verify(ctx context.Context, before claim, proof shinglev1.Domain_Proof) (c claim, err error) {
	err = v.write(ctx, before, func(tx *store.Tx, now claim) error {
		c = now
		if c.holder != nil {
			if err := displace(tx, c.holder); err != nil {
				return err
			}
		}
		c.Proof, c.holder = proof, c.Domain
		tx.Record(model.DomainEvent(shinglev1.Event_VERIFIED, c.Domain))
		return tx.PutDomain(c.Domain)
	})
	if err != nil || before.holder == nil {
		return c, err
	}
	loser := before.holder.GetTenant()
	v.Log.Info("a name was taken over", "hostname", c.GetHostname(), "from", loser, "by", c.GetTenant())
	if c.name.IsWildcard() {
		if err := v.checkBeneath(ctx, loser, c.name); err != nil {
			v.Log.Warn("cannot check the names beneath a wildcard that was taken over; the daily check will", "hostname", c.GetHostname(), "error", err)
		}
	}
	return c, nil
}

// displace makes d a pending claim. An upload is its tenant's own, and stays with it.
func displace(tx *store.Tx, d *model.Domain) error {
	d.Proof, d.MovedFrom = shinglev1.Domain_PROOF_UNSPECIFIED, nil
	if d.GetCertificate().GetSource() != shinglev1.Certificate_UPLOADED {
		d.Certificate = nil
	}
	tx.Record(model.DomainEvent(shinglev1.Event_TAKEN_OVER, d))
	if err := tx.SetIssuerProblem(d, nil); err != nil {
		return err
	}
	return tx.PutDomain(d)
}

// write commits fn, if c is still as it was. All checks share one turn at the store, so
// however many finish together, a user's write waits for one of them.
func (v *Verifier) write(ctx context.Context, c claim, fn func(*store.Tx, claim) error) error {
	return v.update(ctx, func(tx *store.Tx) error {
		now, err := c.reload(tx)
		if err != nil {
			return err
		}
		return fn(tx, now)
	})
}

func (v *Verifier) update(ctx context.Context, fn func(*store.Tx) error) error {
	return v.Store.UpdateFor(ctx, "ownership checks", ctx.Err, fn)
}
