package store_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/issuingdb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/tokendb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// Stores in the field have these keys, so they can never change.
func TestKeyLayout(t *testing.T) {
	f := withTenants(t, "acme", "other")
	bundle := storetest.Bundle(t, shop)
	bundle.Intermediates = [][]byte{[]byte("intermediate")}
	f.Upload(t, storetest.Domain("acme", shop), bundle)
	f.Put(t, pending("other", "*.example.com"))
	f.Write(t, func(tx *store.Tx) error { return tokendb.Create(tx, &model.Token{Id: tokendb.ID(nil, 0xbeef)}) })
	keys := slices.Sorted(maps.Keys(f.Dump(t)))
	want := []string{
		"check/228/*.example.com/other",
		"claim/228/*.example.com/other",
		"event/0000000000000000/" + path.Base(keys[2]), // which is random
		"events/head",
		fmt.Sprintf("history/00c/acme/web/%016x/0000000000000001", f.Site(t, "acme", "web").GetMeta().GetUid()),
		fmt.Sprintf("history/25a/other/web/%016x/0000000000000001", f.Site(t, "other", "web").GetMeta().GetUid()),
		"identity",
		"index/00c/acme/2fc/shop.example.com",
		"index/25a/other/228/*.example.com",
		"serving/00c/site/acme/web",
		"serving/00c/tenant/acme",
		"serving/25a/site/other/web",
		"serving/25a/tenant/other",
		"serving/2fc/domain/shop.example.com",
		"serving/3ad/chain/94e6f02a5aca51e44a2c057e9c0f3ced",
		"token/3fe/0000000000000000000000000000beef",
		"usage/chain/3ad/94e6f02a5aca51e44a2c057e9c0f3ced",
		"usage/site/00c/acme/web",
		"usage/site/25a/other/web",
		"usage/tenant/00c/acme",
		"usage/tenant/25a/other",
	}
	if diff := cmp.Diff(want, keys); diff != "" {
		t.Errorf("keys (-want +got):\n%s", diff)
	}
}

// sample returns a store from a file, which holds one as some release wrote it, sealed
// with testKey. Never write such a file again: add another beside it.
func sample(t *testing.T, name string) *storetest.Fixture {
	t.Helper()
	file, err := os.ReadFile("testdata/" + name)
	must(t, err)
	var values map[string][]byte
	must(t, json.Unmarshal(file, &values))
	f := storetest.New(t)
	for key, value := range values {
		f.PutRaw(t, key, string(value))
	}
	f.Store = f.WithKeys(t, []byte(testKey))
	return f
}

func TestFirstFormatIsStillRead(t *testing.T) {
	f := sample(t, "format1.json")
	d := f.Serving(t, shop)
	key, err := f.Keyring().PrivateKey(d)
	must(t, err)
	info, err := certs.Describe(d.GetCertificate().GetLeaf())
	must(t, err)
	if !bytes.Equal(key, []byte("the key")) || info.NotAfter.Unix() != d.GetCertificate().GetNotAfterUnix() ||
		d.GetProof() != shinglev1.Domain_VOUCHED || d.GetCertificate().GetSource() != shinglev1.Certificate_UPLOADED {
		t.Errorf("the domain is %v", d)
	}
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, "acme")
		must(t, err)
		if tenant.GetMeta().GetUid() != d.GetTenantUid() || tenant.GetDisplayName() != "Acme" || tenant.GetMetadata()["plan"] != "gold" {
			t.Errorf("the tenant is %v", tenant)
		}
		site, err := sitedb.Get(tx, "acme", "web")
		must(t, err)
		if site.GetMeta().GetUid() != d.GetSite().GetUid() || !site.GetShared() || site.GetConfig().GetOrigins()["app"].GetUrl() != "https://app.example.net" {
			t.Errorf("the site is %v", site)
		}
		token, err := tokendb.Get(tx, tokendb.ID(tenant, 1))
		must(t, err)
		if string(token.GetSecretHash()) != "hash" || token.GetExpireUnixMilli() != 7 || token.GetTenantUid() != d.GetTenantUid() {
			t.Errorf("the token is %v", token)
		}
		_, err = domaindb.Get(tx, "acme", hostname.MustParse("pending.example.com"))
		must(t, err)
		_, err = issuingdb.Authority(tx)
		return err
	}))

	// Its site has no history and is in no count of origins, until it is written.
	v := versioned{f, t}
	first := v.site().GetConfig()
	v.edit(true)
	v.hear(1, nack)
	checkDerived(t, f)
	if history := v.history(); len(history) != 2 || !proto.Equal(history[1].GetVersion().GetConfig(), first) || !proto.Equal(v.site().GetLastGood().GetConfig(), first) {
		t.Errorf("the site is %v with history %v", v.site(), history)
	}
}

func TestVersionsVerdictsAndQuotasAreStillRead(t *testing.T) {
	f := sample(t, "format1-versions.json")
	checkDerived(t, f)
	v := versioned{f, t}
	v.want(3, 2)
	s, history := v.site(), v.history()
	rejection := &model.Rejection{Envoy: "edge-1", Reason: "no such field", UnixMilli: 7}
	if !s.Current().Withheld() || !proto.Equal(s.GetTrial().GetRejection(), rejection) || !s.GetLastGood().GetTrial().GetAccepted() ||
		!slices.Equal(s.GetAllowedRanges(), []string{"10.0.0.0/8"}) {
		t.Errorf("the site is %v", s)
	}
	if len(history) != 3 || history[0].GetAuthor() != "alice" || history[0].GetCreateUnixMilli() == 0 || !proto.Equal(history[0].GetVersion(), s.Current()) {
		t.Errorf("the history is %v", history)
	}
	d := f.Serving(t, shop)
	if r := d.GetRedirect(); r.GetHostname() != "www.example.com" || r.GetStatus() != 301 || !r.GetHsts().GetPreload() || !proto.Equal(d.GetRejection(), rejection) {
		t.Errorf("the domain is %v", d)
	}
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		tenant, err := tenantdb.Get(tx, "acme")
		must(t, err)
		usage, err := usagedb.Get(tx, tenant.Key())
		quota := &shinglev1.Quota{
			Domains: proto.Int32(-1), Sites: proto.Int32(0), Routes: proto.Int32(3), Origins: proto.Int32(4),
			WritesPerMinute: proto.Int32(5), CallsPerMinute: proto.Int32(6),
		}
		if !tenant.GetSuspended() || tenant.GetSuspendedStatus() != 402 || !proto.Equal(tenant.GetQuota(), quota) || usage.GetWritePace() != 9 || usage.GetRoutes() != 1 {
			t.Errorf("the tenant is %v with usage %v", tenant, usage)
		}
		return err
	}))
}
