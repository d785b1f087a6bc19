package admin

import (
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// checkQuota returns a tenant's own limits as they are stored.
func (c *call) checkQuota(path string, q *shinglev1.Quota) *shinglev1.Quota {
	for _, l := range quota.Limits() {
		if n, ok := l.In(q); ok && n < l.Least() && n != quota.Unlimited {
			c.invalid(join(path, l.Field()), "must be at least %d, or -1 for no limit, or unset for the deployment's", l.Least())
		}
	}
	if proto.Size(q) == 0 {
		return nil
	}
	return q
}

func (s *server) quotaOf(t *model.Tenant) *shinglev1.Quota {
	return quota.Effective(s.Quota, t.GetQuota())
}

// counted returns put, which writes a site or domain, held to its tenant's quota. The
// tenant and its counts are read in the transaction, so that is exact.
func counted[R ownedRecord](put func(*store.Tx, R) error) func(*call, *store.Tx, R) error {
	return func(c *call, tx *store.Tx, r R) error {
		key := model.TenantKey(r.GetTenant())
		before, err := usagedb.Get(tx, key)
		if err != nil {
			return err
		}
		if err := put(tx, r); err != nil {
			return err
		}
		after, err := usagedb.Get(tx, key)
		if err != nil {
			return err
		}
		t, err := tenantdb.Get(tx, r.GetTenant())
		if err != nil {
			return err
		}
		return refuseGrowth(t.GetId(), c.bindingQuota(t), before, after)
	}
}

// refuseGrowth fails if a count has risen and is above its limit.
func refuseGrowth(tenant string, q *shinglev1.Quota, before, after *model.Usage) error {
	counts := map[string]func(*model.Usage) int32{
		"domains": (*model.Usage).GetDomains, "sites": (*model.Usage).GetSites,
		"routes": (*model.Usage).GetRoutes, "origins": (*model.Usage).GetOrigins,
	}
	for _, l := range quota.Limits() {
		limit, set := l.In(q)
		count := counts[l.Field()]
		if set && limit != quota.Unlimited && count != nil && count(after) > max(limit, count(before)) {
			return quotaExceeded.errorf("tenant %q has a quota of %d for %s, and this would make it %d; remove some, or ask the platform to raise the quota",
				tenant, limit, l, count(after)).over(formatTenant(tenant), l.Field(), limit, quotaRetry)
		}
	}
	return nil
}
