package admin

import (
	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

func (c *Config) quotaOf(t *model.Tenant) *shinglev1.Quota {
	return quota.Effective(c.Quota, t.GetQuota())
}

// counted returns put, which writes a site or domain, held to its tenant's quota. The
// tenant and its counts are read in the transaction, so that is exact.
func counted[R auth.OwnedRecord](put func(*store.Tx, R) error) func(*call, *store.Tx, R) error {
	return func(c *call, tx *store.Tx, r R) error {
		return withinQuota(c, tx, r.GetTenant(), func() error { return put(tx, r) })
	}
}

// withinQuota calls write, and fails if that takes a tenant further over its quota.
func withinQuota(c *call, tx *store.Tx, tenant string, write func() error) error {
	key := model.TenantKey(tenant)
	before, err := usagedb.Get(tx, key)
	if err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	after, err := usagedb.Get(tx, key)
	if err != nil {
		return err
	}
	t, err := tenantdb.Get(tx, tenant)
	if err != nil && !apierr.IsNotFound(err) { // an import writes a tenant's policies ahead of the tenant
		return err
	}
	return refuseGrowth(tenant, bindingQuota(c, t), before, after)
}

// refuseGrowth fails if a count has risen and is above its limit.
func refuseGrowth(tenant string, q *shinglev1.Quota, before, after *model.Usage) error {
	counts := map[string]func(*model.Usage) int32{
		"domains": (*model.Usage).GetDomains, "sites": (*model.Usage).GetSites,
		"routes": (*model.Usage).GetRoutes, "origins": (*model.Usage).GetOrigins, "rule_bytes": (*model.Usage).GetRuleBytes,
	}
	for _, l := range quota.Limits() {
		limit, set := l.In(q)
		count := counts[l.Field()]
		if set && limit != quota.Unlimited && count != nil && count(after) > max(limit, count(before)) {
			return apierr.QuotaExceeded.Errorf("tenant %q has a quota of %d for %s, and this would make it %d; remove some, or ask the platform to raise the quota",
				tenant, limit, l, count(after)).Over(model.TenantName(tenant), l.Field(), limit, apierr.QuotaRetry)
		}
	}
	return nil
}

// bindingQuota returns the limits on t that the caller is held to. Those that were not
// set for t itself do not stand in the way of the operator's own work.
func bindingQuota(c *call, t *model.Tenant) *shinglev1.Quota {
	if c.caller.IsOperator() {
		return t.GetQuota()
	}
	return c.quotaOf(t)
}
