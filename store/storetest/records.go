package storetest

import (
	"crypto/ecdsa"
	"crypto/x509"
	"fmt"
	"testing"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/verdictdb"
)

// NameIn returns a hostname beneath parent that is in partition p.
func NameIn(p model.Partition, parent string) string {
	for i := 0; ; i++ {
		if name := fmt.Sprintf("d%d.%s", i, parent); model.PartitionOf(name) == p {
			return name
		}
	}
}

// Bundle returns a certificate for name, with a chain that no other has.
func Bundle(tb testing.TB, name string) certs.Bundle {
	tb.Helper()
	ca, err := certs.NewCA("test", time.Now())
	must(tb, err)
	bundle, err := ca.Issue(time.Now(), 24*time.Hour, hostname.MustParse(name))
	must(tb, err)
	return bundle
}

// Scalar returns the secret part of an ECDSA key, to look for where it must not be.
func Scalar(tb testing.TB, key certs.Key) []byte {
	tb.Helper()
	parsed, err := x509.ParsePKCS8PrivateKey(key)
	must(tb, err)
	scalar, err := parsed.(*ecdsa.PrivateKey).Bytes()
	must(tb, err)
	return scalar
}

// Domain returns a verified domain, not yet stored, on its tenant's site "web".
func Domain(tenant, name string) *model.Domain {
	return &model.Domain{
		Hostname: name,
		Tenant:   tenant,
		Site:     &model.SiteRef{Tenant: tenant, Id: "web"},
		Proof:    shinglev1.Domain_VOUCHED,
	}
}

// AddTenant stores a tenant with one site, "web".
func (f *Fixture) AddTenant(tb testing.TB, id string) {
	tb.Helper()
	f.Write(tb, func(tx *store.Tx) error {
		must(tb, tenantdb.Put(tx, &model.Tenant{Id: id}))
		return sitedb.Put(tx, &model.Site{Tenant: id, Id: "web"})
	})
}

// Put stores d, and returns the position of the write.
func (f *Fixture) Put(tb testing.TB, d *model.Domain) model.Position {
	tb.Helper()
	f.Write(tb, func(tx *store.Tx) error { return domaindb.Put(tx, d) })
	return d.GetMeta().Position()
}

// Upload stores d with a certificate, and returns the position of the write.
func (f *Fixture) Upload(tb testing.TB, d *model.Domain, b certs.Bundle) model.Position {
	tb.Helper()
	f.Write(tb, func(tx *store.Tx) error {
		must(tb, domaindb.SetCertificate(tx, d, b, shinglev1.Certificate_UPLOADED))
		return domaindb.Put(tx, d)
	})
	return d.GetMeta().Position()
}

// Delete deletes a tenant's domain, and returns the position of the write.
func (f *Fixture) Delete(tb testing.TB, tenant, name string) model.Position {
	tb.Helper()
	var d *model.Domain
	f.Write(tb, func(tx *store.Tx) (err error) {
		d, err = domaindb.Get(tx, tenant, hostname.MustParse(name))
		if err != nil {
			return err
		}
		return domaindb.Delete(tx, d)
	})
	return d.GetMeta().Position()
}

// Serving returns the serving record of name, or nil.
func (f *Fixture) Serving(tb testing.TB, name string) (d *model.Domain) {
	tb.Helper()
	must(tb, f.View(tb.Context(), func(tx *store.Tx) (err error) {
		d, err = domaindb.Serving(tx, hostname.MustParse(name))
		return err
	}))
	return d
}

// Site returns a site that must exist.
func (f *Fixture) Site(tb testing.TB, tenant, id string) (s *model.Site) {
	tb.Helper()
	must(tb, f.View(tb.Context(), func(tx *store.Tx) (err error) {
		s, err = sitedb.Get(tx, tenant, id)
		return err
	}))
	return s
}

// Hear stores a verdict on v, which accepts it if rejection is nil.
func (f *Fixture) Hear(tb testing.TB, v model.Version, rejection *model.Rejection) {
	tb.Helper()
	f.Write(tb, func(tx *store.Tx) error { return verdictdb.Record(tx, model.NewVerdict(v, rejection)) })
}
