package ownership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

const unproved = shinglev1.Domain_PROOF_UNSPECIFIED

// errStale gives up a write that would rest on records which have changed since DNS was asked.
var errStale = errors.New("the domain has changed during its check")

// A claim is a domain and the records that bear on it, at one revision.
type claim struct {
	*model.Domain
	name     hostname.Name
	storeUID uint64
	// holder serves the name and wildcard the one above it. Either may be nil.
	holder, wildcard *model.Domain
	tenants          map[string]*model.Tenant // those of the three domains, by id
}

func loadClaim(tx *store.Tx, tenant string, name hostname.Name) (c claim, err error) {
	c.name, c.storeUID, c.tenants = name, tx.UID(), make(map[string]*model.Tenant)
	c.Domain, err = domaindb.Get(tx, tenant, name)
	if err != nil {
		return c, err
	}
	c.holder, err = domaindb.Serving(tx, name)
	if err != nil {
		return c, err
	}
	c.wildcard, err = domaindb.Wildcard(tx, name)
	for _, d := range []*model.Domain{c.Domain, c.holder, c.wildcard} {
		if d != nil && err == nil {
			c.tenants[d.GetTenant()], err = tenantdb.Get(tx, d.GetTenant())
		}
	}
	return c, err
}

// same reports whether c and other agree in all that decides who may have the name.
func (c claim) same(other claim) bool {
	same := func(a, b *model.Domain) bool {
		return a.GetMeta().GetUid() == b.GetMeta().GetUid() && a.GetTenantUid() == b.GetTenantUid() &&
			a.GetProof() == b.GetProof() && a.GetShared() == b.GetShared() &&
			c.suspended(a) == other.suspended(b) && c.token(a) == other.token(b)
	}
	return same(c.Domain, other.Domain) && same(c.holder, other.holder) && same(c.wildcard, other.wildcard)
}

// reload returns c as tx has it, or fails with errStale if that alters who may have the name.
func (c claim) reload(tx *store.Tx) (claim, error) {
	now, err := loadClaim(tx, c.GetTenant(), c.name)
	if errors.Is(err, store.ErrNotFound) || err == nil && !c.same(now) {
		return c, errStale
	}
	return now, err
}

// suspended reports whether the tenant of d, one of the claim's domains, is.
func (c claim) suspended(d *model.Domain) bool { return c.tenants[d.GetTenant()].GetSuspended() }

// token returns that of the tenant of d, one of the claim's domains.
func (c claim) token(d *model.Domain) dnscheck.Token {
	return Label(c.storeUID, c.tenants[d.GetTenant()])
}

// tokens returns those that keep the name for d, which is its holder or the wildcard above.
func (c claim) tokens(d *model.Domain) (tokens []dnscheck.Token) {
	for _, uid := range predecessors(d, c.wildcard) {
		tokens = append(tokens, dnscheck.NewToken(c.storeUID, uid))
	}
	return append(tokens, c.token(d))
}

// Label returns what stands for t in DNS: the token that it was given, or else its own.
func Label(storeUID uint64, t *model.Tenant) dnscheck.Token {
	return cmp.Or(dnscheck.Token(t.GetDnsLabel()), dnscheck.NewToken(storeUID, t.GetMeta().GetUid()))
}

func sameTenant(a, b *model.Domain) bool { return a.GetTenantUid() == b.GetTenantUid() }

func trusted(d *model.Domain) bool { return d.GetProof() == shinglev1.Domain_VOUCHED || d.GetShared() }

// heldOnTrust reports whether the holder has the name on the operator's word, which DNS
// does not overrule.
func (c claim) heldOnTrust() bool {
	return trusted(c.holder) || trusted(c.wildcard) && sameTenant(c.wildcard, c.holder)
}

// covered reports whether c is pending, though its tenant's wildcard proves it.
func (c claim) covered() bool { return !c.Verified() && WildcardProves(c.Domain, c.wildcard, c.holder) }

// orphaned reports whether c has its proof from a wildcard that its tenant no longer serves.
func (c claim) orphaned() bool {
	return c.GetProof() == shinglev1.Domain_OWN_WILDCARD && !WildcardProves(c.Domain, c.wildcard, c.holder)
}

// proveAfresh is prove for a claim that is served, as if it were not.
func (v *Verifier) proveAfresh(ctx context.Context, c claim) (shinglev1.Domain_Proof, *shinglev1.Problem) {
	c.holder = nil
	return v.prove(ctx, c)
}

// prove returns the proof by which c, which is pending, may have its name now, or else why not.
func (v *Verifier) prove(ctx context.Context, c claim) (shinglev1.Domain_Proof, *shinglev1.Problem) {
	switch {
	case c.covered():
		return shinglev1.Domain_OWN_WILDCARD, nil
	case v.Reserved.Has(c.name):
		return unproved, c.needsVouching("is reserved")
	case c.wildcard.GetShared() && !sameTenant(c.wildcard, c.Domain): // whose key would serve it
		return unproved, c.needsVouching("is beneath a shared wildcard")
	}
	// Only a tenant with proof learns that another serves the name.
	proof, p := v.DNS.Proof(ctx, c.name, c.token(c.Domain))
	switch {
	case p != nil:
	case c.holder != nil:
		p = v.challenge(ctx, c, proof)
	case c.wildcard != nil:
		p = v.requireFresh(ctx, c, proof, c.wildcard)
	}
	if p != nil {
		return unproved, p
	}
	return proof, nil
}

// challenge returns a problem unless c, which has proof, may take its name from the holder.
func (v *Verifier) challenge(ctx context.Context, c claim, proof shinglev1.Domain_Proof) *shinglev1.Problem {
	switch {
	case c.heldOnTrust():
		return c.needsVouching("is served by another tenant, on the platform's word")
	case slices.Contains(predecessors(c.holder, c.wildcard), c.GetTenantUid()):
		return c.needsVouching("was moved from this tenant to another")
	}
	switch _, lacks := v.DNS.Proof(ctx, c.name, c.tokens(c.holder)...); {
	case lacks == nil:
		return &shinglev1.Problem{
			Code: shinglev1.Problem_NAME_IN_USE, Actor: shinglev1.Problem_TENANT,
			Message: fmt.Sprintf("%s is served by another tenant, whose proof is still in DNS; remove that CNAME, or that _shingle TXT record at the name or above it", c.name),
		}
	case dnscheck.Unknown(lacks):
		return lacks
	}
	return v.requireFresh(ctx, c, proof, c.holder)
}

func (c claim) needsVouching(why string) *shinglev1.Problem {
	return &shinglev1.Problem{
		Code: shinglev1.Problem_VOUCHING_REQUIRED, Actor: shinglev1.Problem_OPERATOR,
		Message: fmt.Sprintf("%s %s, so only the platform can give it to this tenant", c.name, why),
	}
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
		if c.name.IsWildcard() {
			c.TakenFrom = c.holder.GetTenantUid()
		}
		c.holder = c.Domain
		return grant(tx, c.Domain, proof)
	})
	if err == nil && before.holder != nil {
		v.Log.Info("a name was taken over", "hostname", c.GetHostname(), "from", before.holder.GetTenant(), "by", c.GetTenant())
	}
	return c, err
}

// grant writes d with a proof.
func grant(tx *store.Tx, d *model.Domain, proof shinglev1.Domain_Proof) error {
	d.Proof = proof
	tx.Record(model.DomainEvent(shinglev1.Event_VERIFIED, d))
	return domaindb.Put(tx, d)
}

func displace(tx *store.Tx, d *model.Domain) error {
	return Lapse(tx, d, model.DomainEvent(shinglev1.Event_TAKEN_OVER, d))
}

// Lapse makes d a pending claim, and records why. It keeps its certificate, so that it is
// served at once if it gets the name back.
func Lapse(tx *store.Tx, d *model.Domain, why *model.Event) error {
	d.Proof = unproved
	tx.Record(why)
	if err := domaindb.SetIssuerProblem(tx, d, nil); err != nil {
		return err
	}
	return domaindb.Put(tx, d)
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
	return update(ctx, v.Store, fn)
}

func update(ctx context.Context, s *store.Store, fn func(*store.Tx) error) error {
	return s.UpdateFor(ctx, store.Caller{Name: "ownership checks", Admit: ctx.Err}, fn)
}
