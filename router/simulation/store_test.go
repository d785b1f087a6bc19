package simulation

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
)

// Few, so that writes meet.
var (
	names    = []string{"a.example.com", "b.example.com", "example.com"}
	wildcard = "*.example.com"
	tenants  = []string{"acme", "other"}
	sites    = []string{"web", "shop"}
)

func pick[T any](r *rand.Rand, from []T) T { return from[r.IntN(len(from))] }

func domainKey(name string) model.Key { return model.DomainKey(hostname.MustParse(name)) }

// A write is one version of a record. No two have the same content.
type write struct {
	key      model.Key
	revision int64
	record   model.Record // nil for a deletion
	hash     render.Hash  // of a domain's secret, or a site's host
	clusters []render.Cluster
}

func (w write) domain() *model.Domain {
	d, _ := w.record.(*model.Domain)
	return d
}

// A store remembers every write. Like the real one, it lets nothing refer to a record
// that is gone.
type store struct {
	random   *rand.Rand
	revision int64
	writes   map[model.Key][]write
	byHash   map[render.Hash]write
}

func newStore(random *rand.Rand) *store {
	s := &store{random: random, writes: map[model.Key][]write{}, byHash: map[render.Hash]write{}}
	for i, id := range tenants {
		s.commit(write{key: model.TenantKey(id), record: &model.Tenant{Id: id, Meta: &model.Meta{Uid: uint64(i + 1)}}})
	}
	return s
}

func (s *store) commit(w write) {
	s.revision++
	w.revision = s.revision
	s.writes[w.key] = append(s.writes[w.key], w)
	s.byHash[w.hash] = w
}

// since returns the version that a record had at a revision, and all after it.
func (s *store) since(key model.Key, revision int64) []write {
	all := append([]write{{key: key}}, s.writes[key]...)
	for len(all) > 1 && all[1].revision <= revision {
		all = all[1:]
	}
	return all
}

func (s *store) latest(key model.Key) write { return s.since(key, s.revision)[0] }

// edit makes one write at random, or none if the store would refuse it.
func (s *store) edit() {
	name, tenant, site := pick(s.random, append(names, wildcard)), pick(s.random, tenants), pick(s.random, sites)
	switch n := s.random.IntN(10); {
	case n < 5:
		s.putDomain(name, tenant, site)
	case n < 6:
		s.commit(write{key: domainKey(name)})
	case n < 9:
		s.putSite(tenant, site)
	default:
		s.deleteSite(model.SiteKey(tenant, site))
	}
}

func (s *store) putSite(tenant, id string) {
	key, meta := model.SiteKey(tenant, id), &model.Meta{Uid: uint64(s.revision), Generation: 1}
	if old, ok := s.latest(key).record.(*model.Site); ok {
		meta = &model.Meta{Uid: old.GetMeta().GetUid(), Generation: old.GetMeta().GetGeneration() + 1}
	}
	addr := netip.MustParseAddr(fmt.Sprint("192.0.2.", 1+s.random.IntN(4)))
	config := &shinglev1.SiteConfig{
		Origins:         map[string]*shinglev1.Origin{"app": {Url: "http://" + addr.String()}},
		Routes:          []*shinglev1.Route{{Split: []*shinglev1.WeightedOrigin{{Origin: "app", Weight: 1}}}},
		ResponseHeaders: &shinglev1.HeaderChanges{Set: map[string]string{"after": strconv.FormatInt(s.revision, 10)}},
	}
	rendered := render.NewSite(config, render.Network{Addresses: map[string][]netip.Addr{addr.String(): {addr}}})
	site := &model.Site{Meta: meta, Tenant: tenant, Id: id, Config: config}
	s.commit(write{key: key, record: site, hash: rendered.Table.Hash, clusters: rendered.Clusters})
}

func (s *store) deleteSite(key model.Key) {
	if !slices.ContainsFunc(append(names, wildcard), func(name string) bool {
		return s.latest(domainKey(name)).domain().GetSite().Key() == key
	}) {
		s.commit(write{key: key})
	}
}

func (s *store) putDomain(name, tenant, siteID string) {
	if s.latest(model.SiteKey(tenant, siteID)).record == nil {
		s.putSite(tenant, siteID)
	}
	site := s.latest(model.SiteKey(tenant, siteID)).record.(*model.Site).GetMeta()
	d := &model.Domain{
		Meta:     &model.Meta{Epoch: 1, Revision: s.revision + 1},
		Hostname: name, Tenant: tenant, TenantUid: uint64(slices.Index(tenants, tenant) + 1),
		Site: &model.SiteRef{Tenant: tenant, Id: siteID, Uid: site.GetUid(), Generation: site.GetGeneration()},
	}
	if name == wildcard {
		d.Shared = s.random.IntN(2) == 0
		if s.random.IntN(5) == 0 {
			d.Site = nil
		}
	}
	w := write{key: d.Key(), record: d}
	if s.random.IntN(5) > 0 {
		d.Certificate = &model.Certificate{Leaf: fmt.Append(nil, s.revision)}
		w.hash = render.Secret(certs.Bundle{Leaf: d.GetCertificate().GetLeaf()}).Hash
	}
	s.commit(w)
}

// keysOf returns the keys of a name's own record and of the wildcard above it.
func keysOf(name string) (exact, above model.Key) {
	_, parent, _ := strings.Cut(name, ".")
	return domainKey(name), model.Key{Kind: model.KindDomain, ID: "*." + parent}
}

// join is the plain form of the router's: the site and secret of a name with these two
// records. The secret is zero if the name is not served.
func join(exact, above write) (site model.Key, secret render.Hash) {
	domain, secret := exact.domain(), exact.hash
	switch {
	case domain == nil:
		domain, secret = above.domain(), above.hash
	case secret == 0 && above.domain() != nil && (above.domain().GetShared() || above.domain().GetTenantUid() == domain.GetTenantUid()):
		secret = above.hash
	}
	if secret == 0 || domain.GetSite() == nil {
		return model.Key{}, 0
	}
	return domain.GetSite().Key(), secret
}

// rebuild returns the site and secret that a name should have now, if any.
func (s *store) rebuild(name string) (site write, secret render.Hash) {
	exact, above := keysOf(name)
	key, secret := join(s.latest(exact), s.latest(above))
	return s.latest(key), secret
}

func (s *store) describe(content render.Hash) string {
	if content == 0 {
		return "nothing"
	}
	return fmt.Sprintf("%s@%d", s.byHash[content].key, s.byHash[content].revision)
}
