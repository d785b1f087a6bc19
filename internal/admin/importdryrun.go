package admin

import (
	"maps"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// rehearse is writeAll on one snapshot. The server keeps nothing between the requests of a dry
// run, so each starts from the counts at which the caller says that the last one ended.
func (im *importer) rehearse() error {
	for i := range im.entries { // the snapshot's time is for etcd
		if err := im.checked(im.ctx, i); err != nil {
			return err
		}
	}
	return im.work.Write(true, func(tx *store.Tx) error {
		im.results = nil
		if err := im.pretend(tx, im.assumed); err != nil {
			return err
		}
		m := newMeter(im.entries[im.assumed:])
		if err := m.start(tx, im.quotaUse); err != nil {
			return err
		}
		tx.Pretend()
		err := im.pretend(tx, len(im.entries))
		if err == nil {
			im.used, err = m.read(tx)
		}
		return err
	})
}

// pretend applies the entries before end, as if each transaction of them were committed.
func (im *importer) pretend(tx *store.Tx, end int) error {
	for ; len(im.results) < end; tx.Pretend() {
		next, err := im.next(end)
		if err != nil {
			return err
		}
		b, err := im.apply(tx, next)
		if err != nil {
			return err
		}
		im.results = append(im.results, b.results...)
	}
	return nil
}

// A meter follows what some entries use of their tenants' quotas. An entry that reaches for
// another's tenant has been refused, so a meter knows only tenants that the caller may see.
type meter struct {
	origins map[string][]uint64 // for each tenant, those that the entries' sites have had
	sites   []*model.Site
}

func newMeter(entries []*entry) *meter {
	m := &meter{origins: make(map[string][]uint64)}
	for _, e := range entries {
		if e.tenant != "" {
			m.origins[e.tenant] = nil
		}
		if s, ok := e.draft.(*model.Site); ok {
			m.sites = append(m.sites, s)
		}
	}
	return m
}

// start puts the assumed counts in place of those that are stored.
func (m *meter) start(tx *store.Tx, assumed []*shinglev1.QuotaUse) error {
	var records []model.Key
	byName := make(map[string]*shinglev1.QuotaUse)
	for tenant := range m.origins {
		records = append(records, model.TenantKey(tenant))
	}
	for _, s := range m.sites {
		records = append(records, s.Key())
	}
	if err := tx.Prefetch(usagedb.Keys(records...)...); err != nil {
		return err
	}
	for _, use := range assumed {
		byName[use.GetTenant()] = use
	}
	for tenant := range m.origins {
		use := byName[model.TenantName(tenant)]
		if use == nil {
			continue
		}
		if _, err := usagedb.Change(tx, model.TenantKey(tenant), func(u *model.Usage) {
			u.Domains, u.Sites, u.Routes, u.Origins, u.RuleBytes = use.GetDomains(), use.GetSites(), use.GetRoutes(), use.GetOrigins(), use.GetRuleBytes()
		}); err != nil {
			return err
		}
		if err := sitedb.AssumeOriginSites(tx, tenant, use.GetOriginSites()); err != nil {
			return err
		}
	}
	return m.noteOrigins(tx)
}

func (m *meter) noteOrigins(tx *store.Tx) error {
	for _, s := range m.sites {
		usage, err := usagedb.Get(tx, s.Key())
		if err != nil {
			return err
		}
		m.origins[s.GetTenant()] = append(m.origins[s.GetTenant()], usage.GetOriginIds()...)
	}
	return nil
}

func (m *meter) read(tx *store.Tx) (used []*shinglev1.QuotaUse, _ error) {
	if err := m.noteOrigins(tx); err != nil {
		return nil, err
	}
	for _, tenant := range slices.Sorted(maps.Keys(m.origins)) {
		u, err := usagedb.Get(tx, model.TenantKey(tenant))
		if err != nil {
			return nil, err
		}
		originSites, err := sitedb.OriginSites(tx, tenant, m.origins[tenant])
		if err != nil {
			return nil, err
		}
		used = append(used, &shinglev1.QuotaUse{
			Tenant: model.TenantName(tenant), Domains: u.GetDomains(), Sites: u.GetSites(), Routes: u.GetRoutes(),
			Origins: u.GetOrigins(), RuleBytes: u.GetRuleBytes(), OriginSites: originSites,
		})
	}
	return used, nil
}
