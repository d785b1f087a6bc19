// Package work is the unit of work of a call: the one way from the API to a transaction.
package work

import (
	"cmp"
	"context"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/admin/limit"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/internal/telemetry"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// A Unit runs the transactions of one call. It opens none once the request is refused, and
// holds every write to the caller's suspension and rates, and to the operator's reserve.
type Unit struct {
	Context context.Context
	Store   *store.Store
	Caller  auth.Caller
	Check   *request.Checker
	Ticket  *limit.Ticket
	Reserve *limit.Reserve
	// Quota has the deployment's limits for a tenant.
	Quota *shinglev1.Quota
	Now   func() time.Time
	// Revokes is set for a revocation, which nothing but etcd may hold up.
	Revokes       bool
	MayUseReserve bool
	// Reading is what the next transaction may go on from. It may be nil.
	Reading *store.Reading

	committed bool
}

// View runs fn on a snapshot, unless the request is refused.
func (u *Unit) View(fn func(*store.Tx) error) error {
	return u.transact(u.snapshot, func(tx *store.Tx, _ *model.Tenant) error { return fn(tx) })
}

// Write runs fn in a transaction, unless the request is refused. A dry run differs
// only in that it is not committed.
func (u *Unit) Write(dryRun bool, fn func(*store.Tx) error) error { return u.write(dryRun, false, fn) }

// WriteGrouped is [Unit.Write] for a small write, which may share its commit with others of the
// same platform token's. A tenant's writes are few, and each is charged for its own commit.
func (u *Unit) WriteGrouped(dryRun bool, fn func(*store.Tx) error) error {
	return u.write(dryRun, !u.Caller.Confined(), fn)
}

func (u *Unit) write(dryRun, grouped bool, fn func(*store.Tx) error) error {
	run := func(ctx context.Context, fn func(*store.Tx) error) error { return u.update(ctx, grouped, fn) }
	if dryRun {
		run = u.snapshot
	}
	return u.transact(run, func(tx *store.Tx, own *model.Tenant) error {
		tx.SetAuthor(u.Caller.GetId())
		tx.SetPerson(u.Caller.GetPerson())
		if u.Revokes {
			return fn(tx)
		}
		if err := u.Caller.PermitWrite(own); err != nil {
			return err
		}
		if own == nil || dryRun {
			return fn(tx)
		}
		return u.paced(tx, own, fn)
	})
}

func (u *Unit) snapshot(ctx context.Context, fn func(*store.Tx) error) error {
	return u.Store.ViewFrom(ctx, u.Reading, fn)
}

// update writes by way of the store's fair queue, where a tenant's tokens share one place.
func (u *Unit) update(ctx context.Context, grouped bool, fn func(*store.Tx) error) error {
	ctx, span := telemetry.Child(ctx, "commit")
	defer span.End()
	proceed := func() error {
		if u.Revokes || u.MayUseReserve {
			return nil
		}
		return cmp.Or(u.Ticket.RefuseWrite(), u.Reserve.Refuse(ctx))
	}
	caller := store.Caller{Name: u.queueName(), Admit: proceed, Optimistic: u.Caller.Confined(), Grouped: grouped, From: u.Reading}
	var changed bool
	err := u.Store.UpdateFor(ctx, caller, func(tx *store.Tx) error {
		span.AddEvent("attempt") // the time before the first is spent waiting behind other writes
		err := fn(tx)
		changed = tx.Changed()
		return err
	})
	u.committed = u.committed || changed && err == nil
	return err
}

// Committed reports whether the call has changed the store.
func (u *Unit) Committed() bool { return u.committed }

func (u *Unit) transact(run func(context.Context, func(*store.Tx) error) error, fn func(tx *store.Tx, own *model.Tenant) error) error {
	if err := u.Check.Refusal(); err != nil {
		return err
	}
	return run(u.Context, func(tx *store.Tx) error {
		own, err := u.Caller.OwnTenant(tx)
		if err != nil {
			return err
		}
		if own != nil {
			u.Ticket.LearnQuota(quota.Effective(u.Quota, own.GetQuota()))
		}
		// A small reply can take large records to make, as a list of domains takes their sites.
		defer func() { u.Ticket.ChargeBytes(tx.BytesRead()) }()
		return fn(tx, own)
	})
}

// paced runs fn, a write by a token of tenant t, and charges t if that changes anything.
// The paces are stored in the same transaction, so all servers share them exactly.
func (u *Unit) paced(tx *store.Tx, t *model.Tenant, fn func(*store.Tx) error) error {
	usage, err := usagedb.Get(tx, t.Key())
	if err != nil {
		return err
	}
	q, now := quota.Effective(u.Quota, t.GetQuota()), u.Now()
	if o := limit.LongestOverrun(q, usage, now); o.Until.After(now) {
		u.Ticket.HoldWrites(o)
		return o.Refusal(model.TenantName(t.GetId()), now)
	}
	if err := fn(tx); err != nil || !tx.Changed() {
		return err
	}
	weight := tx.Weight()
	writes, _ := quota.Pace(usage.GetWritePace()).Take(now, q.GetWritesPerMinute())
	return usagedb.SetPaces(tx, t, usagedb.Paces{
		Writes:     int64(writes),
		WriteBytes: int64(limit.WriteBytesRate(q).Charge(quota.Pace(usage.GetWriteBytesPace()), now, weight.Written)),
		EventBytes: int64(limit.EventBytesRate(q).Charge(quota.Pace(usage.GetEventBytesPace()), now, weight.Events)),
	})
}

func (u *Unit) queueName() string {
	if u.Caller.Confined() {
		return model.TenantName(u.Caller.GetTenant())
	}
	return u.Caller.GetId()
}
