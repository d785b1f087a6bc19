package admin

import (
	"cmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/rulesdb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// entry returns the name of the record that draft stands for, its entry but for any rules, and the record.
func (ex *exporter) entry(tx *store.Tx, draft model.Record) (name string, _ *shinglev1.Entry, _ ruled, _ error) {
	switch r := draft.(type) {
	case *model.Deployment:
		d, err := rulesdb.Deployment(tx)
		return model.DeploymentName, new(shinglev1.Entry), d, err
	case *model.Site:
		m, s, err := ex.site(tx, r.GetTenant(), r.GetId())
		return model.SiteName(r.GetTenant(), r.GetId()), m, s, err
	case *model.Domain:
		m, d, err := ex.domain(tx, r.GetTenant(), r.GetHostname())
		return model.DomainName(r.GetTenant(), r.GetHostname()), m, d, err
	}
	t, err := tenantdb.Get(tx, draft.Key().ID)
	return model.TenantName(draft.Key().ID), &shinglev1.Entry{
		Resource: &shinglev1.Entry_Tenant{Tenant: writableTenant(t)}, DnsLabel: labelOf(tx, t), DelegationUid: formatUID(t.Delegate()),
	}, t, err
}

// rules gives m the policies of r, and returns the entry for its redirect list, if it has one.
func (ex *exporter) rules(tx *store.Tx, r ruled, m *shinglev1.Entry) (list *shinglev1.Entry, err error) {
	name, tenant, _ := rulesOf(r)
	read := storedPolicy
	if ex.withKeys {
		read = revealedPolicy
	}
	if !ex.caller.Confined() { // a tenant's token could not import it
		m.PlatformPolicy, err = read(tx, tenant, r.GetRules().GetPlatformPolicy())
	}
	if err == nil {
		m.TenantPolicy, err = read(tx, tenant, r.GetRules().GetTenantPolicy())
	}
	if p := m.GetPlatformPolicy(); tenant == "" && p != nil {
		m.Resource, m.PlatformPolicy = &shinglev1.Entry_DeploymentPolicy{DeploymentPolicy: p}, nil
	}
	if err != nil || r.GetRules().GetRedirects() == nil {
		return nil, err
	}
	entries, err := storedRedirects(tx, tenant, r.GetRules())
	return &shinglev1.Entry{Resource: &shinglev1.Entry_Redirects{Redirects: &shinglev1.Redirects{Resource: name, List: entries}}}, err
}

// site gives the version that Envoys are given. Where it is imported, a rejected one would have no
// good one to fall back on.
func (ex *exporter) site(tx *store.Tx, tenant, id string) (*shinglev1.Entry, *model.Site, error) {
	s, err := sitedb.Get(tx, tenant, id)
	if err != nil {
		return nil, nil, err
	}
	m, v := writableSite(s), cmp.Or(s.ServedVersion(), s.Current())
	if m.Config = v.GetConfig(); ex.withKeys {
		m.Config, err = revealedConfig(tx, s, v)
	}
	return &shinglev1.Entry{Resource: &shinglev1.Entry_Site{Site: m}}, s, err
}

func (ex *exporter) domain(tx *store.Tx, tenant, name string) (*shinglev1.Entry, *model.Domain, error) {
	host, err := hostname.Parse(name)
	if err != nil {
		return nil, nil, err
	}
	d, err := domaindb.Get(tx, tenant, host)
	if err != nil {
		return nil, nil, err
	}
	m := writableDomain(d)
	m.Vouched = d.Verified()
	e, held := &shinglev1.Entry{Resource: &shinglev1.Entry_Domain{Domain: m}, Proof: d.GetProof()}, d.GetCertificate()
	if !ex.withKeys || held == nil || held.Revoked() || held.GetSource() == shinglev1.Certificate_LOCAL_CA {
		return e, d, nil
	}
	bundle, err := domaindb.Bundle(tx, d)
	if err != nil {
		return nil, nil, err
	}
	m.CertificateUpload = &shinglev1.CertificateUpload{CertificatePem: string(bundle.ChainPEM()), PrivateKeyPem: string(bundle.KeyPEM())}
	m.HandOver = d.GetHandOver() || !uploaded(held)
	var origin shinglev1.Certificate
	err = ex.present.renewal(tx, d, &origin)
	e.AcmeDirectory, e.AcmeAccount = origin.GetAcmeDirectory(), origin.GetAcmeAccount()
	return e, d, err
}
