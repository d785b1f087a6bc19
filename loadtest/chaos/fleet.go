package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// Every name borrows the certificate of a wildcard that serves none itself, so each
	// needs its own record.
	parent   = "chaos.test"
	platform = "platform" // the wildcard's tenant

	tenantHeader  = "x-tenant"
	versionHeader = "x-version"
	// Every site sets canaryHeader to canary, which is easily found in a shard's file.
	canaryHeader, canary = "x-canary", "sings-in-tune"

	warmNames = 12
	// coldStock is enough cold names for the longest round.
	coldStock = int((roundLimit + calm) / coldInterval)
)

// Each of the tenants has one site.
var tenants = [...]string{"acme", "globex", "initech"}

// A domain is a name, and the tenant whose site serves it.
type domain struct{ name, tenant string }

// nth returns one of a series of domains, which go to the tenants in turn.
func nth(series string, n int) domain {
	return domain{fmt.Sprintf("%s-%d.%s", series, n, parent), tenants[n%len(tenants)]}
}

func tenantName(tenant string) string { return "tenants/" + tenant }
func siteName(tenant string) string   { return tenantName(tenant) + "/sites/web" }

func (d domain) creation() *shinglev1.CreateDomainRequest {
	return &shinglev1.CreateDomainRequest{Parent: tenantName(d.tenant), DomainId: d.name, Domain: &shinglev1.Domain{Site: siteName(d.tenant), Vouched: true}}
}

func (d domain) deletion() *shinglev1.DeleteDomainRequest {
	return &shinglev1.DeleteDomainRequest{Name: tenantName(d.tenant) + "/domains/" + d.name}
}

// siteConfig changes the origin with every version, so that an edit needs a new cluster.
func (r *rig) siteConfig(p page) *shinglev1.SiteConfig {
	return &shinglev1.SiteConfig{
		Origins:         map[string]*shinglev1.Origin{"default": {Url: r.origins[p.version%len(r.origins)].URL}},
		ResponseHeaders: &shinglev1.HeaderChanges{Set: map[string]string{tenantHeader: p.tenant, versionHeader: strconv.Itoa(p.version), canaryHeader: canary}},
	}
}

// storeSites stores the tenants, their sites at version 0, and the wildcard.
func (r *rig) storeSites(ctx context.Context) error {
	api := r.anyAPI()
	for _, tenant := range append(tenants[:], platform) {
		if _, err := api.CreateTenant(ctx, &shinglev1.CreateTenantRequest{TenantId: tenant}); err != nil {
			return err
		}
	}
	for _, tenant := range tenants {
		site := &shinglev1.Site{Config: r.siteConfig(page{tenant: tenant})}
		if _, err := api.CreateSite(ctx, &shinglev1.CreateSiteRequest{Parent: tenantName(tenant), SiteId: "web", Site: site}); err != nil {
			return err
		}
	}
	ca, err := certs.NewCA("Chaos", time.Now())
	if err != nil {
		return err
	}
	bundle, err := ca.Issue(time.Now(), 24*time.Hour, hostname.MustParse("*."+parent))
	if err != nil {
		return err
	}
	upload := &shinglev1.CertificateUpload{CertificatePem: string(bundle.ChainPEM()), PrivateKeyPem: string(bundle.KeyPEM())}
	_, err = api.CreateDomain(ctx, &shinglev1.CreateDomainRequest{
		Parent: tenantName(platform), DomainId: "*." + parent,
		Domain: &shinglev1.Domain{Vouched: true, CertificateOnly: true, Shared: true, CertificateUpload: upload},
	})
	return err
}

// storeSeries stores a series from one number up to another, and returns once all of it
// can be served: a wait covers every earlier write.
func (r *rig) storeSeries(ctx context.Context, series string, from, to int) error {
	byTenant := make(map[string][]*shinglev1.CreateDomainRequest)
	for n := from; n < to; n++ {
		req := nth(series, n).creation()
		byTenant[req.GetParent()] = append(byTenant[req.GetParent()], req)
	}
	api := r.anyAPI()
	var last *shinglev1.Domain
	for tenant, requests := range byTenant {
		for batch := range slices.Chunk(requests, store.MaxBatch) {
			created, err := api.BatchCreateDomains(ctx, &shinglev1.BatchCreateDomainsRequest{Parent: tenant, Requests: batch})
			if err != nil {
				return fmt.Errorf("store the %s names: %w", series, err)
			}
			last = created.GetDomains()[0]
		}
	}
	if last == nil {
		return nil
	}
	return api.Wait(ctx, last)
}

// warmUp stores the warm names, and has both Envoys load them.
func (r *rig) warmUp(ctx context.Context) error {
	if err := r.storeSeries(ctx, "warm", 0, warmNames); err != nil {
		return err
	}
	for _, e := range r.edges() {
		for n := range warmNames {
			if _, err := e.expect(ctx, nth("warm", n)); err != nil {
				return err
			}
		}
	}
	return nil
}

// restock replaces the cold names that have been used up.
func (r *rig) restock(ctx context.Context) error {
	from := r.stocked
	r.stocked = max(r.direct.coldVisited, r.relayed.coldVisited) + coldStock
	return r.storeSeries(ctx, "cold", from, r.stocked)
}
