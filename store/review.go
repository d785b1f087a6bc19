package store

import (
	"context"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
)

// reviewPage is the most reviews that are read at once.
const reviewPage = 1000

func (l layout) allReviews() string { return string(l) + "review/" }
func (l layout) reviews(tenant string) string {
	return within(l.allReviews(), model.PartitionOf(tenant)) + tenant + "/"
}

// A Review says that a tenant has gained or lost a wildcard, and that the proofs of its names
// beneath that wildcard have yet to follow. They may be too many for one transaction.
type Review struct {
	Tenant, Wildcard string
	revision         int64
}

// startReview asks for a review if d, which has just gained or lost its proof, is a wildcard.
func (tx *Tx) startReview(d *model.Domain) {
	if strings.HasPrefix(d.GetHostname(), "*.") {
		tx.set(tx.keys.reviews(d.GetTenant())+d.GetHostname(), []byte{})
	}
}

// Reviews returns the first of a tenant's reviews, as the snapshot has them.
func (tx *Tx) Reviews(tenant string) ([]Review, error) {
	prefix := tx.keys.reviews(tenant)
	kvs, err := tx.beneath(prefix, reviewPage)
	reviews := make([]Review, len(kvs))
	for i, kv := range kvs {
		reviews[i] = Review{tenant, string(kv.GetKey()[len(prefix):]), kv.GetModRevision()}
	}
	return reviews, err
}

// EndReviews deletes reviews, but none that has been asked for again since it was read.
func (tx *Tx) EndReviews(reviews ...Review) error {
	keys := make([]string, len(reviews))
	for i, r := range reviews {
		keys[i] = tx.keys.reviews(r.Tenant) + r.Wildcard
	}
	if err := tx.load(keys...); err != nil {
		return err
	}
	for i, r := range reviews {
		if tx.reads[keys[i]].GetModRevision() == r.revision {
			tx.delete(keys[i])
		}
	}
	return nil
}

// TenantsInReview calls visit once with each tenant that has a review.
func (s *Store) TenantsInReview(ctx context.Context, visit func(tenant string)) error {
	for from, to := s.keys.allReviews(), clientv3.GetPrefixRangeEnd(s.keys.allReviews()); ; {
		var keys []string
		err := s.View(ctx, func(tx *Tx) (err error) {
			keys, err = tx.keysIn(from, to, reviewPage)
			return err
		})
		if err != nil {
			return err
		}
		for _, key := range keys {
			if key >= from {
				tenant, _ := splitIndexCursor(key[len(s.keys.allReviews()):])
				visit(tenant)
				from = clientv3.GetPrefixRangeEnd(s.keys.reviews(tenant))
			}
		}
		if len(keys) < reviewPage {
			return nil
		}
	}
}
