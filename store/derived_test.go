package store_test

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/deleteddb"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// derived is all that the store keeps only because of its other records.
type derived struct {
	Usage         map[string]*model.Usage
	Index, Chains map[string]bool
}

func usageKey(key model.Key) string {
	return fmt.Sprintf("usage/%s/%03x/%s", key.Kind, key.Partition(), key.ID)
}

func (d derived) usage(key model.Key) *model.Usage {
	at := usageKey(key)
	if d.Usage[at] == nil {
		d.Usage[at] = new(model.Usage)
	}
	return d.Usage[at]
}

// addSite takes the hashes of a site with allowed ranges from its stored usage, as the first
// release left the ranges out of them.
func (d derived) addSite(site *model.Site, stored *model.Usage) {
	own, tenant := d.usage(site.Key()), d.usage(model.TenantKey(site.GetTenant()))
	own.Routes = int32(len(site.GetConfig().GetRoutes()))
	tenant.Sites++
	tenant.Routes += own.GetRoutes()
	for _, o := range site.GetConfig().GetOrigins() {
		sum := sha256.Sum256([]byte("true " + strings.TrimPrefix(o.GetUrl(), "https://") + " 443\n"))
		own.OriginIds = append(own.OriginIds, binary.BigEndian.Uint64(sum[:]))
	}
	if ids := stored.GetOriginIds(); len(site.Ranges()) > 0 && len(ids) == len(own.GetOriginIds()) {
		own.OriginIds = ids
	}
	own.OriginIds = slices.Compact(slices.Sorted(slices.Values(own.GetOriginIds())))
	for _, id := range own.GetOriginIds() {
		origin := d.usage(model.Key{Kind: "origin", ID: fmt.Sprintf("%s/%016x", site.GetTenant(), id)})
		origin.Sites++
		if origin.GetSites() == 1 {
			tenant.Origins++
		}
	}
}

func (d derived) addDomain(domain *model.Domain) {
	tenant := domain.GetTenant()
	d.Index[fmt.Sprintf("index/%03x/%s/%03x/%s", model.PartitionOf(tenant), tenant, domain.Key().Partition(), domain.GetHostname())] = true
	d.usage(model.TenantKey(tenant)).Domains++
	if site := domain.GetSite(); site != nil {
		d.usage(site.Key()).Domains++
		if site.GetTenant() != tenant {
			d.usage(site.Key()).ForeignDomains++
		}
	}
	if id := domain.GetCertificate().GetChainId(); id != "" {
		d.addChainUser(id)
	}
}

func (d derived) addDeleted(k *model.DeletedDomain) {
	tenant := k.GetDomain().GetTenant()
	usage, queue := d.usage(model.TenantKey(tenant)), "platform"
	if k.GetByTenant() {
		queue = "own"
		usage.DeletedByTenant++
	} else {
		usage.DeletedByPlatform++
	}
	id := k.GetDomain().GetHostname()
	if k.GetSuperseded() {
		id += fmt.Sprintf("~%016x", k.GetDomain().GetMeta().GetUid())
		usage.DeletedSuperseded++
	}
	d.Index[fmt.Sprintf("purge/%03x/%s/%s/%016x/%s", model.PartitionOf(tenant), tenant, queue, k.GetPurgeUnixMilli(), id)] = true
	if id := k.GetDomain().GetCertificate().GetChainId(); id != "" && k.GetChain() == nil {
		if usage.DeletedChains == nil {
			usage.DeletedChains = make(map[string]int32)
		}
		usage.DeletedChains[id]++
		d.addChainUser(id)
	}
}

func (d derived) addChainUser(id string) {
	d.usage(model.ChainKey(id)).Domains++
	d.Chains[storetest.ServingKey(model.ChainKey(id))] = true
}

// checkDerived compares every count, index entry and chain with a rebuild from the
// records, and checks that no record refers to one that is gone.
func checkDerived(t *testing.T, f *storetest.Fixture) {
	t.Helper()
	got := derived{map[string]*model.Usage{}, map[string]bool{}, map[string]bool{}}
	want := derived{map[string]*model.Usage{}, map[string]bool{}, map[string]bool{}}
	dump := f.Dump(t)
	for key, value := range dump {
		read := func(m proto.Message) { must(t, proto.Unmarshal([]byte(value[1:]), m)) }
		need := func(other model.Key) {
			if dump[storetest.ServingKey(other)] == "" {
				t.Errorf("%s refers to %s, which is gone", key, other)
			}
		}
		class, rest, _ := strings.Cut(key, "/")
		if class == "serving" {
			class = strings.Split(rest, "/")[1]
		}
		switch class {
		case "usage":
			got.Usage[key] = new(model.Usage)
			read(got.Usage[key])
		case "index", "purge":
			got.Index[key] = true
		case "chain":
			got.Chains[key] = true
		case "tenant":
			tenant := new(model.Tenant)
			read(tenant)
			want.usage(tenant.Key())
		case "site":
			site := new(model.Site)
			read(site)
			need(model.TenantKey(site.GetTenant()))
			stored := new(model.Usage)
			must(t, proto.Unmarshal([]byte(dump[usageKey(site.Key())][1:]), stored))
			want.addSite(site, stored)
		case "deleted":
			kept := new(model.DeletedDomain)
			read(kept)
			want.addDeleted(kept)
			need(model.TenantKey(kept.GetDomain().GetTenant()))
		case "token":
			token := new(model.Token)
			read(token)
			need(model.TenantKey(token.GetTenant()))
			want.usage(model.TenantKey(token.GetTenant())).Tokens++
		case "domain", "claim":
			domain := new(model.Domain)
			read(domain)
			if domain.Verified() != (class == "domain") {
				t.Errorf("%s has proof %v", key, domain.GetProof())
			}
			need(model.TenantKey(domain.GetTenant()))
			if site := domain.GetSite(); site != nil {
				need(site.Key())
			}
			want.addDomain(domain)
		}
	}
	if diff := cmp.Diff(want, got, protocmp.Transform(), protocmp.IgnoreFields(new(model.Usage), "write_pace", "peak_domains")); diff != "" {
		t.Fatalf("the store differs from a rebuild (-rebuilt +stored):\n%s", diff)
	}
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomConfig(r *rand.Rand) *shinglev1.SiteConfig {
	config := &shinglev1.SiteConfig{Origins: make(map[string]*shinglev1.Origin)}
	for i := range r.IntN(4) {
		config.Origins[fmt.Sprint(i)] = &shinglev1.Origin{Url: pick(r, "https://a.example.net", "https://b.example.net", "https://c.example.net")}
	}
	for range r.IntN(3) {
		config.Routes = append(config.Routes, new(shinglev1.Route))
	}
	return config
}

// randomWrite makes one change among so few names that most meet an earlier one.
func randomWrite(t *testing.T, r *rand.Rand, tx *store.Tx, bundles []certs.Bundle) error {
	t.Helper()
	tenant, site := pick(r, "a", "b"), pick(r, "web", "api")
	name := pick(r, "x.example.com", "y.example.com", "*.example.com")
	switch r.IntN(21) {
	case 0:
		return tenantdb.Put(tx, &model.Tenant{Id: tenant})
	case 1:
		return deleteTenant(tenant)(tx)
	case 2, 3:
		return sitedb.Put(tx, &model.Site{Tenant: tenant, Id: site, Shared: true, Config: randomConfig(r)})
	case 4:
		return deleteSite(tenant, site)(tx)
	case 5:
		return shareSite(tenant, site, pick(r, true, false))(tx)
	case 6:
		return createToken(tenant, r.Uint64())(tx)
	case 7, 8, 9:
		s, err := sitedb.Get(tx, tenant, site)
		if err != nil {
			return err
		}
		s.Config = randomConfig(r)
		return sitedb.Put(tx, s)
	case 10, 11:
		return restore(tenant, name)(tx)
	}
	d, err := domaindb.Get(tx, tenant, hostname.MustParse(name))
	switch {
	case errors.Is(err, store.ErrNotFound):
		d = pending(tenant, name)
	case err != nil:
		return err
	case r.IntN(6) == 0:
		return domaindb.Delete(tx, d)
	case r.IntN(3) == 0:
		_, err := deleteddb.Discard(tx, d, store.Retention{DeletedFor: time.Hour, DeletedPerTenant: r.Int32N(3)}, pick(r, true, false))
		return err
	}
	d.Proof = pick(r, 0, shinglev1.Domain_VOUCHED)
	d.Site = pick(r, nil, d.GetSite(), &model.SiteRef{Tenant: pick(r, "a", "b"), Id: site})
	d.Certificate = pick(r, nil, d.GetCertificate())
	if r.IntN(2) == 0 {
		must(t, domaindb.SetCertificate(tx, d, pick(r, bundles...), shinglev1.Certificate_UPLOADED))
	}
	return domaindb.Put(tx, d)
}

func TestCountsIndexesAndChainsEqualARebuild(t *testing.T) {
	f := storetest.New(t)
	bundles := []certs.Bundle{storetest.Bundle(t, shop), storetest.Bundle(t, shop), storetest.Bundle(t, shop)}
	bundles[0].Intermediates = nil
	refusals := []error{store.ErrNotFound, store.ErrExists, store.ErrInUse, store.ErrNoSite}

	for seed := range uint64(3) {
		r := rand.New(rand.NewPCG(seed, 0))
		f.AddTenant(t, "a")
		f.AddTenant(t, "b")
		for range 100 {
			err := f.Update(t.Context(), func(tx *store.Tx) (err error) {
				for n := r.IntN(3); n >= 0 && err == nil; n-- {
					err = randomWrite(t, r, tx, bundles)
				}
				return err
			})
			if err == nil {
				checkDerived(t, f)
			} else if !slices.ContainsFunc(refusals, func(kind error) bool { return errors.Is(err, kind) }) {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		f.Write(t, deleteEverything)
		must(t, deleteddb.Sweep(t.Context(), f.Store, time.Now().Add(2*time.Hour), everyPartition))
		left := slices.DeleteFunc(slices.Sorted(maps.Keys(f.Dump(t))), func(key string) bool { return strings.HasPrefix(key, "event") })
		if !slices.Equal(left, []string{"identity"}) {
			t.Fatalf("seed %d: deleting everything left %q", seed, left)
		}
	}
}

func deleteEverything(tx *store.Tx) error {
	domains, err1 := listDomains(tx, "", "", 100)
	sites, err2 := sitedb.List(tx, "", "", 100)
	tenants, err3 := tenantdb.List(tx, "", 100)
	return errors.Join(err1, err2, err3, each(tx, domains, domaindb.Delete), each(tx, sites, sitedb.Delete), each(tx, tenants, tenantdb.Delete))
}

func each[T any](tx *store.Tx, list []store.Listed[T], fn func(*store.Tx, T) error) (err error) {
	for _, listed := range list {
		err = errors.Join(err, fn(tx, listed.Record))
	}
	return err
}
