package admin

import (
	"slices"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/catalog"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

var tenantShelf = shelf[*shinglev1.Tenant]{
	table:   catalog.Tenants,
	narrow:  narrowByName[*shinglev1.Tenant],
	preload: preloadCounted(model.KindTenant),
	show: func(c *call, tx *store.Tx, ref catalog.Ref) (*shinglev1.Tenant, error) {
		t, err := tenantdb.Get(tx, ref.Name)
		if err != nil {
			return nil, err
		}
		return tenants.read(c, tx, t)
	},
}

var siteShelf = shelf[*shinglev1.Site]{
	table:   catalog.Sites,
	narrow:  narrowByName[*shinglev1.Site],
	preload: preloadCounted(model.KindSite),
	show: func(c *call, tx *store.Tx, ref catalog.Ref) (*shinglev1.Site, error) {
		s, err := sitedb.Get(tx, ref.Tenant, strings.TrimPrefix(ref.Name, ref.Tenant+"/"))
		if err != nil {
			return nil, err
		}
		return sites.read(c, tx, s)
	},
}

var domainShelf = shelf[*shinglev1.Domain]{
	table:  catalog.Domains,
	narrow: narrowDomains,
	preload: func(tx *store.Tx, refs []catalog.Ref) error {
		claims := make([]domaindb.Name, len(refs))
		for i, ref := range refs {
			claims[i] = domaindb.Name{Tenant: ref.Tenant, Hostname: ref.Name}
		}
		return domaindb.PreloadShown(tx, claims)
	},
	show: func(c *call, tx *store.Tx, ref catalog.Ref) (*shinglev1.Domain, error) {
		d, err := domaindb.Claim(tx, ref.Tenant, ref.Name)
		if err != nil {
			return nil, err
		}
		return domains.read(c, tx, d)
	},
}

var deletedShelf = shelf[*shinglev1.Domain]{
	table: catalog.Deleted,
	narrow: func(_ *call, tx *store.Tx, _ *catalog.View, s *sieve[*shinglev1.Domain]) error {
		narrowByHostAndSite(s)
		s.tests = append(s.tests, func(row *catalog.Row) bool { return row.Restorable(tx.Now()) })
		return nil
	},
	preload: func(tx *store.Tx, refs []catalog.Ref) error {
		keys := make([]string, len(refs))
		for i, ref := range refs {
			keys[i] = schema.Deleted.Key(ref.Tenant, ref.Name+ref.Variant)
		}
		return tx.Prefetch(keys...)
	},
	show: func(_ *call, tx *store.Tx, ref catalog.Ref) (*shinglev1.Domain, error) {
		k, err := deleteddb.Stored(tx, ref.Tenant, ref.Name+ref.Variant)
		if err != nil {
			return nil, err
		}
		return showDeleted(k, false)
	},
}

func preloadCounted(kind model.Kind) func(*store.Tx, []catalog.Ref) error {
	return func(tx *store.Tx, refs []catalog.Ref) error {
		var keys []string
		for _, ref := range refs {
			keys = append(keys, usagedb.Keys(model.Key{Kind: kind, ID: ref.Name})...)
		}
		return tx.Prefetch(keys...)
	}
}

func narrowByName[M resource](_ *call, _ *store.Tx, _ *catalog.View, s *sieve[M]) error {
	s.decide("name", func(p *filter.Pattern) rowTest {
		if isFullName(p.Text) {
			return nil
		}
		return func(row *catalog.Row) bool { return p.Matches(row.Name) }
	})
	return nil
}

func narrowByHostAndSite(s *sieve[*shinglev1.Domain]) {
	s.decide("hostname", func(p *filter.Pattern) rowTest {
		if isASCII(p.Text) { // see hostnameForm
			return func(row *catalog.Row) bool { return p.Matches(row.Name) }
		}
		return func(row *catalog.Row) bool { return p.Matches(row.Alias) }
	})
	s.decide("site", func(p *filter.Pattern) rowTest {
		if parts := strings.Split(p.Text, "/"); p.Exact() && len(parts) == 4 && p.Text == model.SiteName(parts[1], parts[3]) {
			p = new(filter.Glob(shortName(p.Text)))
		} else if isFullName(p.Text) {
			return nil
		}
		return func(row *catalog.Row) bool { return p.Matches(row.Site) }
	})
}

// narrowDomains spares the domains that are well their diagnosis, and passes over them if the
// filter asks for the others.
func narrowDomains(c *call, tx *store.Tx, v *catalog.View, s *sieve[*shinglev1.Domain]) error {
	narrowByHostAndSite(s)
	if len(s.rest) == 0 {
		return nil
	}
	fleet, err := c.present.fleet(tx)
	reissuing := fleet.Control.GetReissuePerHour() > 0
	now := c.Now()
	well := func(row *catalog.Row) bool { return !reissuing && v.Well(row, now) }

	active := (&shinglev1.Domain{State: shinglev1.Domain_ACTIVE}).ProtoReflect()
	var diagnose, unwell bool
	for _, term := range s.rest {
		diagnose = diagnose || slices.ContainsFunc(term.Paths, isDiagnosed)
		ofStanding := !slices.ContainsFunc(term.Paths, func(path string) bool { return path != "state" && !isDiagnosed(path) })
		unwell = unwell || ofStanding && !term.Matches(active)
	}
	if unwell {
		s.tests = append(s.tests, func(row *catalog.Row) bool { return !well(row) })
	}
	whole := s.show
	s.show = func(row *catalog.Row) (*shinglev1.Domain, error) {
		if diagnose && (unwell || !well(row)) {
			return whole(row)
		}
		return outlineOf(tx, row.Ref())
	}
	return err
}

func isDiagnosed(path string) bool {
	return strings.HasPrefix(path, "problems") || strings.HasPrefix(path, "rejection")
}

// outlineOf returns all of a domain that a filter can ask about, but for its problems and rejection.
func outlineOf(tx *store.Tx, ref catalog.Ref) (*shinglev1.Domain, error) {
	d, err := domaindb.Claim(tx, ref.Tenant, ref.Name)
	if err != nil {
		return nil, err
	}
	m, _, err := outline(tx, d)
	m.CreateTime, m.UpdateTime = timestamp(d.GetMeta().GetCreateUnixMilli()), timestamp(d.GetMeta().GetUpdateUnixMilli())
	return m, err
}
