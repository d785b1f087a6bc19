package ownership

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

const (
	// reviewInterval is how often a shard looks for reviews that nobody has finished.
	reviewInterval = 5 * time.Second
	// searchPage is how many of a tenant's names are listed at once.
	searchPage = 1000
	// reviewBatch is how many domains change in one transaction.
	reviewBatch = 16
	// reviewPatience is how long DNS has to prove a batch. A name that it proves later is
	// pending meanwhile.
	reviewPatience = 2 * time.Second
)

// WildcardProves reports whether wildcard proves the name of d, which is beneath it. Holder is
// the serving record of that name. Either may be nil.
func WildcardProves(d, wildcard, holder *model.Domain) bool {
	return wildcard.GetTenant() == d.GetTenant() && (holder == nil || holder.GetTenant() == d.GetTenant())
}

// A Reviewer makes the proofs of names follow the wildcards above them. The store asks for a
// review in the transaction in which a tenant gains or loses a wildcard, so none is missed.
// Any number of processes may do the same review.
type Reviewer struct {
	Store *store.Store
	// Verifier, if set, lets a name that loses its wildcard go on being served if DNS proves it.
	Verifier *Verifier
	Log      *slog.Logger
}

// Run does the reviews of the tenants that are the shard's duty, until ctx ends.
func (r Reviewer) Run(ctx context.Context, duties func() model.PartitionSet) {
	for wake.Sleep(ctx, reviewInterval) {
		own := duties()
		// The shard already tells of an etcd that cannot be read.
		_ = domaindb.TenantsInReview(ctx, r.Store, func(tenant string) {
			if !own.Has(model.PartitionOf(tenant)) {
				return
			}
			_, err := r.Review(ctx, tenant)
			if err != nil && ctx.Err() == nil && !errors.Is(err, store.ErrUnavailable) {
				r.Log.Warn("cannot review the names beneath a wildcard; will retry", "tenant", tenant, "error", err)
			}
		})
	}
}

// Review does a tenant's reviews. It returns the position of its last change to a domain, if
// it made one.
func (r Reviewer) Review(ctx context.Context, tenant string) (last model.Position, err error) {
	var reviews []domaindb.Review
	err = r.Store.View(ctx, func(tx *store.Tx) (err error) { reviews, err = domaindb.Reviews(tx, tenant); return err })
	if err != nil || len(reviews) == 0 {
		return last, err
	}
	wildcards := make(map[string]bool)
	for _, review := range reviews {
		wildcards[review.Wildcard] = true
	}
	beneath := func(name string) bool {
		label, parent, _ := strings.Cut(name, ".")
		return label != "*" && wildcards["*."+parent]
	}
	for cursor, more := "", true; more; more = cursor != "" {
		var claims []claim
		claims, cursor, err = r.search(ctx, tenant, cursor, beneath)
		if err != nil {
			return last, err
		}
		for batch := range slices.Chunk(claims, reviewBatch) {
			written, err := r.settle(ctx, batch)
			if err != nil {
				return last, err
			}
			last = last.Max(written)
		}
	}
	for batch := range slices.Chunk(reviews, reviewBatch) {
		if err := update(ctx, r.Store, func(tx *store.Tx) error { return domaindb.EndReviews(tx, batch...) }); err != nil {
			return last, err
		}
	}
	return last, nil
}

// search returns those among a page of a tenant's names that are wanted and need attention.
func (r Reviewer) search(ctx context.Context, tenant, cursor string, wanted func(string) bool) (claims []claim, next string, err error) {
	err = r.Store.View(ctx, func(tx *store.Tx) (err error) {
		var list []store.Listed[*model.Domain]
		list, next, err = domaindb.ListNamed(tx, tenant, cursor, searchPage, wanted)
		if err != nil {
			return err
		}
		claims = nil
		for _, d := range list {
			name, err := hostname.Parse(d.Record.GetHostname())
			if err != nil {
				return err
			}
			c, err := loadClaim(tx, tenant, name)
			if err != nil {
				return err
			}
			if c.orphaned() || c.exposed() || c.covered() {
				claims = append(claims, c)
			}
		}
		return nil
	})
	return claims, next, err
}

// settle gives each of batch the proof that it now has.
func (r Reviewer) settle(ctx context.Context, batch []claim) (model.Position, error) {
	proofs, names := r.askDNS(ctx, batch), make([]hostname.Name, len(batch))
	for i, c := range batch {
		names[i] = c.name
	}
	var written *model.Domain
	err := update(ctx, r.Store, func(tx *store.Tx) error {
		if err := domaindb.Preload(tx, batch[0].GetTenant(), names...); err != nil {
			return err
		}
		written = nil
		for i, before := range batch {
			c, err := loadClaim(tx, before.GetTenant(), before.name)
			switch {
			case errors.Is(err, store.ErrNotFound):
				continue
			case err != nil:
			case c.covered():
				written, err = c.Domain, grant(tx, c.Domain, shinglev1.Domain_OWN_WILDCARD)
			case c.orphaned() && c.same(before):
				written, err = c.Domain, replaceProof(tx, c.Domain, proofs[i])
			case c.orphaned():
				written, err = c.Domain, replaceProof(tx, c.Domain, unproved)
			case c.exposed() && r.Verifier != nil:
				err = domaindb.StartCheck(tx, c.Domain)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return written.GetMeta().Position(), err
}

// askDNS returns the proof that DNS has for each of batch that has lost its wildcard.
func (r Reviewer) askDNS(ctx context.Context, batch []claim) []shinglev1.Domain_Proof {
	ctx, cancel := context.WithTimeout(ctx, reviewPatience)
	defer cancel()
	proofs := make([]shinglev1.Domain_Proof, len(batch))
	var asking sync.WaitGroup
	for i, c := range batch {
		if c.orphaned() && r.Verifier != nil {
			asking.Go(func() { proofs[i], _ = r.Verifier.proveAfresh(ctx, c) })
		}
	}
	asking.Wait()
	return proofs
}

// replaceProof gives d, whose wildcard has gone, another proof or none.
func replaceProof(tx *store.Tx, d *model.Domain, proof shinglev1.Domain_Proof) error {
	if proof == unproved {
		return Lapse(tx, d, model.DomainEvent(shinglev1.Event_UNVERIFIED, d).Saying("its tenant no longer serves the wildcard that proved it"))
	}
	return grant(tx, d, proof)
}
