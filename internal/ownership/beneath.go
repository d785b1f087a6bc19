package ownership

import (
	"context"
	"errors"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/dnscheck"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// When a wildcard is taken over, this many pages of the loser's names are searched, for this
// many beneath it. The patrol finds any others.
const (
	searchPage  = 1000
	searchPages = 100
	maxBeneath  = 1000
	// startBatch is how many checks are started in one transaction.
	startBatch = 50
)

// exposed reports whether c is served beneath another tenant's wildcard, and not on the
// operator's word. It takes that tenant's traffic, so it must go on having proof.
func (c claim) exposed() bool {
	return c.Verified() && c.wildcard != nil && !sameTenant(c.Domain, c.wildcard) && !trusted(c.Domain)
}

// contest displaces c if it is exposed and surely has no proof, while the wildcard's tenant
// has. It returns c as it then is, and a problem if it was displaced or DNS could not tell.
func (v *Verifier) contest(ctx context.Context, c claim) (claim, *shinglev1.Problem, error) {
	if !c.exposed() {
		return c, nil, nil
	}
	_, lacks := v.DNS.Proof(ctx, c.name, c.tokens(c.Domain)...)
	if lacks == nil || dnscheck.Unknown(lacks) {
		return c, lacks, nil
	}
	switch _, p := v.DNS.Proof(ctx, c.name, c.tokens(c.wildcard)...); {
	case dnscheck.Unknown(p):
		return c, p, nil
	case p != nil:
		return c, nil, nil
	}
	err := v.write(ctx, c, func(tx *store.Tx, now claim) error { return displace(tx, now.Domain) })
	if err != nil {
		return c, nil, err
	}
	v.Log.Info("a name gave way to the wildcard above it", "hostname", c.GetHostname(), "from", c.GetTenant(), "to", c.wildcard.GetTenant())
	c.Proof, c.holder = shinglev1.Domain_PROOF_UNSPECIFIED, nil
	return c, lacks, nil
}

// Confirm is for whoever is about to get a certificate for a tenant's name. It returns a
// problem if the name has just given way to another tenant's wildcard, or may have to.
func (v *Verifier) Confirm(ctx context.Context, tenant string, name hostname.Name) (*shinglev1.Problem, error) {
	var c claim
	err := v.Store.View(ctx, func(tx *store.Tx) (err error) {
		if err := tx.PreloadCheck(tenant, name); err != nil {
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
	_, p, err := v.contest(ctx, c)
	return p, err
}

// checkBeneath starts checks of the names that a tenant serves beneath a wildcard which it
// has just lost.
func (v *Verifier) checkBeneath(ctx context.Context, tenant string, wildcard hostname.Name) error {
	beneath := func(text string) bool {
		name, _ := hostname.Parse(text)
		above, _ := name.Wildcard()
		return above == wildcard
	}
	var found []*model.Domain
	for page, cursor := 0, ""; page == 0 || cursor != "" && page < searchPages && len(found) < maxBeneath; page++ {
		var (
			list []store.Listed[*model.Domain]
			next string
		)
		if err := v.Store.View(ctx, func(tx *store.Tx) (err error) {
			list, next, err = tx.DomainsNamed(tenant, cursor, searchPage, beneath)
			return err
		}); err != nil {
			return err
		}
		for _, d := range list {
			if d.Record.Verified() && !trusted(d.Record) && len(found) < maxBeneath {
				found = append(found, d.Record)
			}
		}
		cursor = next
	}
	for batch := range slices.Chunk(found, startBatch) {
		if err := v.update(ctx, func(tx *store.Tx) (err error) {
			for _, d := range batch {
				err = errors.Join(err, tx.StartCheck(d))
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}
