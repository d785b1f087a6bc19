package store_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// Stores in the field have these keys, so they can never change.
func TestKeyLayout(t *testing.T) {
	f := withTenants(t, "acme", "other")
	bundle := storetest.Bundle(t, shop)
	bundle.Intermediates = [][]byte{[]byte("intermediate")}
	f.Upload(t, storetest.Domain("acme", shop), bundle)
	f.Put(t, pending("other", "*.example.com"))
	f.Write(t, func(tx *store.Tx) error { return tx.CreateToken(&model.Token{Id: store.TokenID(nil, 0xbeef)}) })
	want := []string{
		"claim/228/*.example.com/other",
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
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(f.Dump(t)))); diff != "" {
		t.Errorf("keys (-want +got):\n%s", diff)
	}
}

// The file holds a store as the first release wrote it, sealed with testKey. Never
// write it again: add another beside it.
func TestFirstFormatIsStillRead(t *testing.T) {
	file, err := os.ReadFile("testdata/format1.json")
	must(t, err)
	var values map[string][]byte
	must(t, json.Unmarshal(file, &values))
	f := storetest.New(t)
	for key, value := range values {
		f.PutRaw(t, key, string(value))
	}
	f.Store = f.WithKeys(t, []byte(testKey))
	checkDerived(t, f)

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
		tenant, err := tx.Tenant("acme")
		must(t, err)
		if tenant.GetMeta().GetUid() != d.GetTenantUid() || tenant.GetDisplayName() != "Acme" || tenant.GetMetadata()["plan"] != "gold" {
			t.Errorf("the tenant is %v", tenant)
		}
		site, err := tx.Site("acme", "web")
		must(t, err)
		if site.GetMeta().GetUid() != d.GetSite().GetUid() || !site.GetShared() || site.GetConfig().GetOrigins()["app"].GetUrl() != "https://app.example.net" {
			t.Errorf("the site is %v", site)
		}
		token, err := tx.Token(store.TokenID(tenant, 1))
		must(t, err)
		if string(token.GetSecretHash()) != "hash" || token.GetExpireUnixMilli() != 7 || token.GetTenantUid() != d.GetTenantUid() {
			t.Errorf("the token is %v", token)
		}
		_, err = tx.Domain("acme", hostname.MustParse("pending.example.com"))
		must(t, err)
		_, err = tx.Authority()
		return err
	}))
}
