package origin

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// A Pool is an origin in the one form that all its spellings have. Envoy gets a cluster for
// each distinct pool, and a tenant's quota counts the URLs of the same.
type Pool struct {
	// Primary and Backup are sorted, as their order means nothing.
	Primary, Backup []Endpoint
	// ID is equal for equal pools, and only for those. Tenants' stored counts are kept by its hash.
	ID string
}

// NewPool returns the pool of a site's origin, given the site's [ShortestTimeout] and the
// ranges that the operator allowed to it alone.
//
// Envoy counts a timeout against the address, so a hasty site would get healthy addresses
// ejected from a pool that it shared. And a site must not get addresses that only another may have.
func NewPool(o *shinglev1.Origin, shortestTimeout time.Duration, allowed []netip.Prefix) Pool {
	var p Pool
	p.Primary, p.Backup = Tiers(o)
	var id strings.Builder
	serverName := ""
	for _, tier := range [][]Endpoint{p.Primary, p.Backup} {
		slices.SortFunc(tier, func(a, b Endpoint) int { return cmp.Compare(a.line(), b.line()) })
		for _, e := range tier {
			id.WriteString(e.line())
			if name := ServerName(o, e); name != ServerName(nil, e) {
				serverName = name
			}
		}
	}
	roots, protocol := o.GetTls().GetCaPem(), o.GetProtocol()
	if protocol != shinglev1.Origin_HTTP2 {
		protocol = 0
	}
	if len(p.Backup) > 0 || serverName != "" || roots != "" || shortestTimeout != 0 || protocol != 0 {
		fmt.Fprintf(&id, "%d %q %q %d %d", len(p.Backup), serverName, roots, shortestTimeout, protocol)
	}
	for _, region := range o.GetRegions() {
		fmt.Fprintf(&id, " %s %v", region.GetName(), Regional(region))
	}
	// Only who has its key can give a certificate, so they alone share connections that were made with it.
	id.WriteString(o.GetTls().GetClientCertificatePem())
	if len(allowed) > 0 {
		fmt.Fprint(&id, allowed)
	}
	p.ID = id.String()
	return p
}

// URLs returns how many the pool has. Each may cost a DNS lookup, and in Envoy a TLS context
// with a copy of the trusted roots.
func (p Pool) URLs() int { return len(p.Primary) + len(p.Backup) }

// ServerName returns the SNI for one of o's endpoints. It is empty for an endpoint that is
// verified by its address.
func ServerName(o *shinglev1.Origin, e Endpoint) string {
	return strings.TrimSuffix(cmp.Or(strings.ToLower(o.GetTls().GetServerName()), e.Name), ".")
}

func (e Endpoint) line() string { return fmt.Sprintln(e.TLS, e.Host(), e.Port) }

// Regional returns the endpoints of one of an origin's regions.
func Regional(region *shinglev1.OriginRegion) []Endpoint {
	endpoints, _ := Tiers(&shinglev1.Origin{Urls: region.GetUrls()})
	return endpoints
}
