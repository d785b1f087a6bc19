package domaindb

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// reviewPage is the most reviews that are read at once.
const reviewPage = 1000

// A Review says that a tenant has gained or lost a wildcard, and that the proofs of its names
// beneath that wildcard have yet to follow. They may be too many for one transaction.
type Review struct {
	Tenant, Wildcard string
	revision         int64
}

// startReview asks for a review if d, which has just gained or lost its proof, is a wildcard.
func startReview(tx *store.Tx, d *model.Domain) {
	if d.IsWildcard() {
		tx.Mark(schema.Reviews.Key(d.GetTenant(), d.GetHostname()))
	}
}

// Reviews returns the first of a tenant's reviews, as the snapshot has them.
func Reviews(tx *store.Tx, tenant string) ([]Review, error) {
	prefix := schema.Reviews.Key(tenant)
	kvs, err := store.Beneath(tx, prefix, reviewPage)
	reviews := make([]Review, len(kvs))
	for i, kv := range kvs {
		reviews[i] = Review{tenant, string(kv.GetKey()[len(prefix):]), kv.GetModRevision()}
	}
	return reviews, err
}

// EndReviews deletes reviews, but none that has been asked for again since it was read.
func EndReviews(tx *store.Tx, reviews ...Review) error {
	keys := make([]string, len(reviews))
	for i, r := range reviews {
		keys[i] = schema.Reviews.Key(r.Tenant, r.Wildcard)
	}
	if err := tx.Load(keys...); err != nil {
		return err
	}
	for i, r := range reviews {
		if tx.Stored(keys[i]).GetModRevision() == r.revision {
			tx.Delete(keys[i])
		}
	}
	return nil
}

// TenantsInReview calls visit once with each tenant that has a review.
func TenantsInReview(ctx context.Context, s *store.Store, visit func(tenant string)) error {
	for from, to := schema.Reviews.Key(), clientv3.GetPrefixRangeEnd(schema.Reviews.Key()); ; {
		var keys []string
		err := s.View(ctx, func(tx *store.Tx) (err error) {
			keys, err = store.KeysIn(tx, from, to, reviewPage)
			return err
		})
		if err != nil {
			return err
		}
		for _, key := range keys {
			if key >= from {
				tenant, _ := store.SplitCursor(key[len(schema.Reviews.Key()):])
				visit(tenant)
				from = clientv3.GetPrefixRangeEnd(schema.Reviews.Key(tenant))
			}
		}
		if len(keys) < reviewPage {
			return nil
		}
	}
}
