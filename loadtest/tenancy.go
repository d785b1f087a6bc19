package main

import (
	"fmt"
	"net/netip"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/origin"
	"github.com/shingle-proxy/shingle/internal/render"
)

const (
	// tenantID owns the shared site and all its domains.
	tenantID = "platform"
	// versionHeader is in every response of a site that has been edited.
	versionHeader = "x-version"
)

// A tenancy says whose a fleet's domains are, and what serves them.
type tenancy struct {
	Origin netip.AddrPort
	// Tenants, unless it is zero, is how many take the domains in turn. Each has a site and an
	// origin of its own. Otherwise one tenant has them all, on one site.
	Tenants int
	// Plain gives the one site a single route, and not three.
	Plain bool
}

func (t tenancy) shared() bool { return t.Tenants == 0 }

// opensTenant reports whether d is its tenant's first domain.
func (t tenancy) opensTenant(d domain) bool { return d.Number < max(t.Tenants, 1) }

func (t tenancy) tenant(d domain) string {
	if t.shared() {
		return tenantID
	}
	return fmt.Sprint("tenant-", d.Number%t.Tenants)
}

func (t tenancy) siteName(d domain) string   { return "tenants/" + t.tenant(d) + "/sites/web" }
func (t tenancy) domainName(d domain) string { return "tenants/" + t.tenant(d) + "/domains/" + d.Name }

// config returns the site of d. The version, unless it is empty, shows in its responses.
func (t tenancy) config(d domain, version string) *shinglev1.SiteConfig {
	config := siteConfig("http://" + t.Origin.String())
	switch {
	case !t.shared():
		// Equal origins would share a cluster. A backup, which is never needed, makes each another.
		n := d.Number%t.Tenants + 2
		backup := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, byte(n >> 16), byte(n >> 8), byte(n)}), t.Origin.Port())
		config.Origins["default"].BackupUrls = []string{"http://" + backup.String()}
	case !t.Plain:
		config.Routes = []*shinglev1.Route{
			{Match: &shinglev1.RouteMatch{Exact: new("/robots.txt")}, Respond: &shinglev1.FixedResponse{Body: "User-agent: *\n"}},
			{Match: &shinglev1.RouteMatch{Prefix: "/api/"}, Origin: "default", Timeout: durationpb.New(time.Minute)},
			{Origin: "default"},
		}
	}
	if version != "" {
		config.ResponseHeaders = &shinglev1.HeaderChanges{Set: map[string]string{versionHeader: version}}
	}
	return config
}

// resource returns d as the API takes it.
func (t tenancy) resource(d domain) *shinglev1.Domain {
	upload := &shinglev1.CertificateUpload{CertificatePem: string(d.Bundle.ChainPEM()), PrivateKeyPem: string(d.Bundle.KeyPEM())}
	return &shinglev1.Domain{Name: t.domainName(d), Site: t.siteName(d), Vouched: true, CertificateUpload: upload}
}

func siteConfig(originURL string) *shinglev1.SiteConfig {
	return &shinglev1.SiteConfig{Origins: map[string]*shinglev1.Origin{"default": {Url: originURL}}}
}

// newSite renders config as a shard would, with every origin's name on loopback.
func newSite(config *shinglev1.SiteConfig, allowed ...netip.Prefix) *render.Site {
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
