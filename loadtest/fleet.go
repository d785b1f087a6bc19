package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/harness"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/origin"
	"github.com/shingle-proxy/shingle/internal/render"
	"github.com/shingle-proxy/shingle/store"
)

const (
	tenantID   = "platform"
	tenantName = "tenants/" + tenantID
	siteName   = tenantName + "/sites/web"
	// writers is how many batches are on their way at once.
	writers = 3
)

// A domain is a stored name, with its own key and a certificate under an intermediate.
type domain struct {
	Name   string
	Bundle certs.Bundle
}

func siteConfig(originURL string) *shinglev1.SiteConfig {
	return &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": {Url: originURL}}}
}

// numberedDomains returns n names in a seeded random order.
func numberedDomains(n int) []string {
	names := make([]string, n)
	for i, number := range rand.New(rand.NewPCG(1, 1)).Perm(n) {
		names[i] = fmt.Sprintf("www.customer-%d.test", number)
	}
	return names
}

// newSite renders config as a shard would, with every origin's name on loopback.
func newSite(config *shinglev1.SiteConfig, allowed ...netip.Prefix) *render.Site {
	network := render.Network{Addresses: make(map[string][]netip.Addr), Allowed: allowed}
	for _, e := range origin.Endpoints(config) {
		network.Addresses[e.Host()] = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	}
	return render.NewSite(config, network)
}

// storeFleet stores domains on one site through the admin API, and returns them once
// they can be served.
func (r *rig) storeFleet(ctx context.Context, names []string) ([]domain, error) {
	r.say("storing %d domains", len(names))
	api := r.api
	ca, err := certs.NewCA("Load test", time.Now())
	if err != nil {
		return nil, err
	}
	if _, err := api.CreateTenant(ctx, &shinglev1.CreateTenantRequest{TenantId: tenantID}); err != nil {
		return nil, err
	}
	_, err = api.CreateSite(ctx, &shinglev1.CreateSiteRequest{Parent: tenantName, SiteId: "web", Site: &shinglev1.Site{Config: siteConfig(r.origin.URL)}})
	if err != nil {
		return nil, err
	}

	fleet := make([]domain, len(names))
	for i := range fleet {
		fleet[i].Name = names[i]
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(writers)
	for batch := range slices.Chunk(fleet, store.MaxBatch) {
		group.Go(func() error { return storeBatch(groupCtx, api, ca, batch) })
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("store the domains: %w", err)
	}
	return fleet, settle(ctx, api, "stored")
}

func storeBatch(ctx context.Context, api *harness.API, ca *certs.CA, batch []domain) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	req := &shinglev1.BatchCreateDomainsRequest{Parent: tenantName}
	for i := range batch {
		d := &batch[i]
		if d.Bundle, err = ca.Issue(time.Now(), 24*time.Hour, hostname.MustParse(d.Name)); err != nil {
			return err
		}
		upload := &shinglev1.CertificateUpload{CertificatePem: string(d.Bundle.ChainPEM()), PrivateKeyPem: string(d.Bundle.KeyPEM())}
		req.Requests = append(req.Requests, &shinglev1.CreateDomainRequest{
			DomainId: d.Name,
			Domain:   &shinglev1.Domain{Site: siteName, Vouched: true, CertificateUpload: upload},
		})
	}
	_, err = api.BatchCreateDomains(ctx, req)
	return err
}

// settle returns once the shard has every write so far, by waiting for one more.
func settle(ctx context.Context, api *harness.API, label string) error {
	tenant, err := api.UpdateTenant(ctx, &shinglev1.UpdateTenantRequest{Tenant: &shinglev1.Tenant{Name: tenantName, DisplayName: label}})
	if err != nil {
		return err
	}
	return api.Wait(ctx, tenant)
}
