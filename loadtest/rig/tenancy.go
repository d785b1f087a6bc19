package rig

import (
	"cmp"
	"fmt"
	"net/netip"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/envoy/render"
	"github.com/shingle-proxy/shingle/internal/site/origin"
)

const (
	// TenantID owns the shared site and all its domains.
	TenantID = "platform"
	// VersionHeader is in every response of a site that has been edited.
	VersionHeader = "x-version"
)

// A Tenancy says whose a fleet's domains are, and what serves them.
type Tenancy struct {
	Origin netip.AddrPort
	// Tenants, unless it is zero, is how many take the domains in turn. Each has a site and an
	// origin of its own. Otherwise one tenant has them all, on one site.
	Tenants int
	// Routes is how many the one site has. Zero is three, of several kinds.
	Routes int
	// Owner is the one tenant, if that is not [TenantID].
	Owner string
}

// Shared reports whether one site has every domain.
func (t Tenancy) Shared() bool { return t.Tenants == 0 }

// opensTenant reports whether d is its tenant's first domain.
func (t Tenancy) opensTenant(d Domain) bool { return d.Number < max(t.Tenants, 1) }

// Tenant returns the id of the tenant of d.
func (t Tenancy) Tenant(d Domain) string {
	if t.Shared() {
		return cmp.Or(t.Owner, TenantID)
	}
	return fmt.Sprint("tenant-", d.Number%t.Tenants)
}

// SiteName returns the API's name for the site of d.
func (t Tenancy) SiteName(d Domain) string { return "tenants/" + t.Tenant(d) + "/sites/web" }

// DomainName returns the API's name for d.
func (t Tenancy) DomainName(d Domain) string { return "tenants/" + t.Tenant(d) + "/domains/" + d.Name }

// Config returns the site of d. The version, unless it is empty, shows in its responses.
func (t Tenancy) Config(d Domain, version string) *shinglev1.SiteConfig {
	config := SiteConfig("http://" + t.Origin.String())
	switch {
	case !t.Shared():
		// Equal origins would share a cluster. A backup, which is never needed, makes each another.
		n := d.Number%t.Tenants + 2
		backup := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, byte(n >> 16), byte(n >> 8), byte(n)}), t.Origin.Port())
		config.Origins["default"].BackupUrls = []string{"http://" + backup.String()}
	case t.Routes > 1:
		for i := range t.Routes - 1 {
			config.Routes = append(config.Routes, &shinglev1.Route{Match: &shinglev1.RouteMatch{Prefix: fmt.Sprintf("/section-%d/", i)}, Origin: "default"})
		}
		config.Routes = append(config.Routes, &shinglev1.Route{Origin: "default"})
	case t.Routes == 0:
		config.Routes = []*shinglev1.Route{
			{Match: &shinglev1.RouteMatch{Exact: new("/robots.txt")}, Respond: &shinglev1.FixedResponse{Body: "User-agent: *\n"}},
			{Match: &shinglev1.RouteMatch{Prefix: "/api/"}, Origin: "default", Timeout: durationpb.New(time.Minute)},
			{Origin: "default"},
		}
	}
	if version != "" {
		config.ResponseHeaders = &shinglev1.HeaderChanges{Set: map[string]string{VersionHeader: version}}
	}
	return config
}

// Resource returns d as the API takes it.
func (t Tenancy) Resource(d Domain) *shinglev1.Domain {
	resource := &shinglev1.Domain{Name: t.DomainName(d), Site: t.SiteName(d), Vouched: true, Shared: d.Lends}
	if !d.Borrows {
		resource.CertificateUpload = &shinglev1.CertificateUpload{CertificatePem: string(d.Bundle.ChainPEM()), PrivateKeyPem: string(d.Bundle.KeyPEM())}
	}
	return resource
}

// SiteConfig returns a site that sends everything to one origin.
func SiteConfig(originURL string) *shinglev1.SiteConfig {
	return &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": {Url: originURL}}}
}

// NewSite renders config as a shard would, with every origin's name on loopback.
func NewSite(config *shinglev1.SiteConfig, allowed ...netip.Prefix) *render.Site {
	network := render.Network{Addresses: make(map[string][]netip.Addr), Allowed: allowed}
	for _, e := range origin.Endpoints(config) {
		addr, err := netip.ParseAddr(e.Host())
		if err != nil {
			addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		}
		network.Addresses[e.Host()] = []netip.Addr{addr}
	}
	return render.NewSite(config, network)
}
