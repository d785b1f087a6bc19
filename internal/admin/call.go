package admin

import (
	"cmp"
	"context"
	"errors"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// A call is one request from a caller with a good token. Methods that read the
// request return no error: they note what is wrong, so that all of it is reported
// at once.
type call struct {
	*server
	ctx    context.Context
	method string // as "/package.Service/Method"
	caller *model.Token
	secret string // the caller's

	reading   *store.Reading // for a write's next transaction to go on from
	issuing   model.Issuing  // see fleet
	committed bool           // it has changed the store

	violations
	denial error // set if the request reaches for what the caller may not have
}

type callKey struct{}

// callOf returns the call that the interceptor made.
func callOf(ctx context.Context) *call { return ctx.Value(callKey{}).(*call) }

// refusal returns why the request cannot go on, or nil if nothing is wrong so far.
func (c *call) refusal() error {
	if c.denial != nil {
		return c.denial
	}
	return c.errFor(invalidField)
}

// view runs fn on a snapshot, unless the request is refused.
func (c *call) view(fn func(*store.Tx) error) error {
	return c.transact(c.snapshot, func(tx *store.Tx, _ *model.Tenant) error { return fn(tx) })
}

// write runs fn in a transaction, unless the request is refused. A dry run differs
// only in that it is not committed.
func (c *call) write(dryRun bool, fn func(*store.Tx) error) error {
	run := c.update
	if dryRun {
		run = c.snapshot
	}
	return c.transact(run, func(tx *store.Tx, own *model.Tenant) error {
		tx.SetAuthor(c.caller.GetId())
		if c.revokes() {
			return fn(tx)
		}
		if err := permitWrite(own); err != nil {
			return err
		}
		if own == nil || dryRun {
			return fn(tx)
		}
		return c.paced(tx, own, fn)
	})
}

func (c *call) snapshot(ctx context.Context, fn func(*store.Tx) error) error {
	return c.Store.ViewFrom(ctx, c.reading, fn)
}

// update takes the caller's turn at the store. A tenant's tokens share theirs.
func (c *call) update(ctx context.Context, fn func(*store.Tx) error) error {
	ctx, span := telemetry.Child(ctx, "commit")
	defer span.End()
	proceed := func() error {
		if c.revokes() || c.mayUseReserve() {
			return nil
		}
		return cmp.Or(ticketOf(ctx).refuseWrite(), c.reserve.refuse(ctx))
	}
	var changed bool
	caller := store.Caller{Name: cmp.Or(partyOf(c.caller).name, c.caller.GetId()), Admit: proceed, Optimistic: c.confined(), From: c.reading}
	err := c.Store.UpdateFor(ctx, caller, func(tx *store.Tx) error {
		span.AddEvent("attempt") // the first comes once it has had its turn
		err := fn(tx)
		changed = tx.Changed()
		return err
	})
	c.committed = c.committed || changed && err == nil
	return err
}

func (c *call) transact(run func(context.Context, func(*store.Tx) error) error, fn func(tx *store.Tx, own *model.Tenant) error) error {
	if err := c.refusal(); err != nil {
		return err
	}
	return run(c.ctx, func(tx *store.Tx) error {
		own, err := c.ownTenant(tx)
		if err != nil {
			return err
		}
		if own != nil {
			ticketOf(c.ctx).learn(c.quotaOf(own))
		}
		return fn(tx, own)
	})
}

// ownTenant returns the tenant that the caller is confined to, or nil if there is
// none. Since the token was looked up, its tenant's id may have passed to another.
func (c *call) ownTenant(tx *store.Tx) (*model.Tenant, error) {
	if !c.confined() {
		return nil, nil
	}
	t, err := tenantdb.Get(tx, c.caller.GetTenant())
	if missing(err) || err == nil && t.GetMeta().GetUid() != c.caller.GetTenantUid() {
		return nil, errBadToken
	}
	return t, err
}

func missing(err error) bool { return errors.Is(err, store.ErrNotFound) }
