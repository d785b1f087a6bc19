package admin

import (
	"context"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

const (
	// maxAncestors is how many tokens one may descend from.
	maxAncestors = 16
	// maxDescendants is how many of them a reply names.
	maxDescendants = 1000
	// revokedAtOnce fit in a transaction even if each is another tenant's.
	revokedAtOnce = 32
)

// lineage returns the ancestors of a token that the caller creates. A token knows them all, so
// that to revoke one in the middle does not hide those after it from those before.
func lineage(c *call, tx *store.Tx) ([]string, error) {
	// The commit compares this, so a token that is being revoked leaves no child behind.
	creator, err := tokendb.Get(tx, c.caller.GetId())
	if apierr.IsNotFound(err) {
		return nil, auth.ErrBadToken
	} else if err != nil {
		return nil, err
	}
	ancestors := append(creator.GetAncestors(), creator.GetId())
	if len(ancestors) <= maxAncestors {
		return ancestors, nil
	}
	var working []string
	for _, id := range ancestors {
		switch t, err := tokendb.Get(tx, id); {
		case apierr.IsNotFound(err):
		case err != nil:
			return nil, err
		case !auth.Expired(t):
			working = append(working, id)
		}
	}
	if len(working) > maxAncestors {
		return nil, apierr.LimitReached.Errorf("a token may descend from %d that still work; create it with an older one", maxAncestors)
	}
	return working, nil
}

func (tokenService) DeleteToken(ctx context.Context, req *shinglev1.DeleteTokenRequest) (*shinglev1.Token, error) {
	r := revocation{callOf(ctx), req.GetValidateOnly()}
	id := r.check.TokenName("name", req.GetName())
	var descendants []*model.Token
	m, err := withToken(r.call, id, r.write, func(tx *store.Tx, t *model.Token) (err error) {
		descendants, err = tenantDescendants(tx, t)
		if err != nil {
			return err
		}
		return r.remove(tx, append([]*model.Token{t}, descendants...))
	})
	switch {
	case apierr.IsNotFound(err) && req.GetAllowMissing():
		m = new(shinglev1.Token)
		if !req.GetCascade() || r.caller.Confined() {
			return m, nil
		}
	case err != nil:
		return nil, err
	}
	// Those of the platform's tokens may be any tenant's, and too many for one transaction.
	if m.GetTenant() == "" {
		descendants, err = r.pursue(id, req.GetCascade())
		if err != nil {
			return nil, r.unfinished(err)
		}
	}
	m.DescendantCount = int32(len(descendants))
	for _, t := range descendants[:min(len(descendants), maxDescendants)] {
		m.Descendants = append(m.Descendants, "tokens/"+t.GetId())
	}
	return m, nil
}

// A revocation is a call of DeleteToken.
type revocation struct {
	*call
	dryRun bool
}

func (r revocation) write(fn func(*store.Tx) error) error { return r.work.Write(r.dryRun, fn) }

// remove revokes tokens that were read in tx.
func (r revocation) remove(tx *store.Tx, tokens []*model.Token) error {
	for _, t := range tokens {
		r.operators.Forget(t.GetSecretHash())
		tx.Record(model.TokenEvent(shinglev1.Event_DELETED, t))
		if err := tokendb.Delete(tx, t); err != nil {
			return err
		}
	}
	return nil
}

// tenantDescendants returns those of t, if it is a tenant's.
func tenantDescendants(tx *store.Tx, t *model.Token) ([]*model.Token, error) {
	if t.GetTenant() == "" {
		return nil, nil
	}
	tenant, err := tenantdb.Get(tx, t.GetTenant())
	if err != nil {
		return nil, err
	}
	list, err := tokendb.List(tx, tenant, "", tokendb.MaxPerTenant)
	return descendingFrom(t.GetId(), list), err
}

func descendingFrom(id string, list []store.Listed[*model.Token]) (descendants []*model.Token) {
	for _, t := range list {
		if slices.Contains(t.Record.GetAncestors(), id) {
			descendants = append(descendants, t.Record)
		}
	}
	return descendants
}

// pursue returns the descendants of a token that has gone. With cascade it revokes them, and
// looks again until there are none, as they may be creating more meanwhile.
func (r revocation) pursue(id string, cascade bool) (all []*model.Token, _ error) {
	for {
		found, err := r.search(id)
		all = append(all, found...)
		if err != nil || len(found) == 0 || !cascade || r.dryRun {
			return all, err
		}
		for batch := range slices.Chunk(found, revokedAtOnce) {
			if err := r.write(func(tx *store.Tx) error { return r.removeRemaining(tx, batch) }); err != nil {
				return nil, err
			}
		}
	}
}

// search reads every token for the descendants of one that the caller manages.
func (r revocation) search(id string) (found []*model.Token, _ error) {
	for cursor := ""; ; {
		var list []store.Listed[*model.Token]
		err := r.work.View(func(tx *store.Tx) (err error) {
			list, err = tokendb.List(tx, nil, cursor, request.MaxPageSize)
			return err
		})
		found = append(found, slices.DeleteFunc(descendingFrom(id, list), func(t *model.Token) bool { return !r.caller.Manages(t) })...)
		if err != nil || len(list) < request.MaxPageSize {
			return found, err
		}
		cursor = list[len(list)-1].Cursor
	}
}

// removeRemaining revokes those of some tokens that are still there.
func (r revocation) removeRemaining(tx *store.Tx, tokens []*model.Token) error {
	var remaining []*model.Token
	for _, listed := range tokens {
		switch t, err := tokendb.Get(tx, listed.GetId()); {
		case err == nil:
			remaining = append(remaining, t)
		case !apierr.IsNotFound(err):
			return err
		}
	}
	return r.remove(tx, remaining)
}

// unfinished says that err came after the token itself was revoked.
func (r revocation) unfinished(err error) error {
	f := *apierr.From(err)
	if !r.dryRun {
		f.Message = "the token is revoked, but its descendants may not be; repeat with allow_missing and cascade to revoke them: " + f.Message
	}
	return &f
}
