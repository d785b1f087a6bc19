package flood

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	hostileID   = "hostile"
	hostileName = "tenants/" + hostileID

	importBatch = 500
)

// A hostile is a tenant that has all that its quotas allow. Its [assault] tries for more.
type hostile struct {
	*rig.Deployment
	assault
	envoy     *harness.Envoy
	rootsFile string
}

func hostileDomainName(d rig.Domain) string { return hostileName + "/domains/" + d.Name }

// newHostile has the operator fill the tenant's quotas, as only the platform can vouch for domains.
func newHostile(ctx context.Context, d *rig.Deployment, limits *shinglev1.Quota, crawlRate float64) (*hostile, error) {
	tenant, err := d.Client().CreateTenant(ctx, &shinglev1.CreateTenantRequest{TenantId: hostileID, Tenant: &shinglev1.Tenant{Quota: limits}})
	if err != nil {
		return nil, err
	}
	h := &hostile{Deployment: d, assault: assault{API: d.Shards[0].API, CrawlRate: crawlRate, Sites: shapesFor(tenant.GetEffectiveQuota())}}
	h.rootsFile, err = h.Origin.prepare(d.Dir)
	if err := errors.Join(err, harness.Reserve(&h.Report)); err != nil {
		return nil, err
	}
	h.api, h.Token, err = d.TenantClient(ctx, hostileID)
	if err != nil {
		return nil, err
	}
	names := make([]string, tenant.GetEffectiveQuota().GetDomains())
	for i := range names {
		names[i] = fmt.Sprintf("www.hostile-%d.test", i)
	}
	fleet, err := d.NewFleet(ctx, names)
	if err != nil {
		return nil, err
	}
	h.Names = names

	var entries []*shinglev1.Entry
	for _, shape := range h.Sites {
		entries = append(entries, &shinglev1.Entry{Resource: &shinglev1.Entry_Site{Site: shape.site(h.Origin.Addr, 0)}})
	}
	for i, domain := range fleet.Slice(0, len(names)) {
		resource := d.Tenancy.Resource(domain)
		resource.Name, resource.Site = hostileDomainName(domain), h.Sites[i%len(h.Sites)].name()
		entries = append(entries, &shinglev1.Entry{Resource: &shinglev1.Entry_Domain{Domain: resource}})
	}
	var written *shinglev1.ImportEntriesResponse
	for batch := range slices.Chunk(entries, importBatch) {
		written, err = d.Import(ctx, &shinglev1.ImportEntriesRequest{Entries: batch})
		if err != nil {
			return nil, err
		}
	}
	return h, d.Wait(ctx, written.GetChangeToken())
}

// start begins the assault, which lasts until the rig closes.
func (h *hostile) start(ctx context.Context, niceness int) error {
	h.HTTPS = h.envoy.HTTPS
	return h.StartChild(ctx, &h.assault, "nice", "-n", strconv.Itoa(niceness))
}

// usage returns what the tenant has now, and has done so far.
func (h *hostile) usage(ctx context.Context) (hostileUsage, error) {
	tenant, err := h.Client().GetTenant(ctx, &shinglev1.GetTenantRequest{Name: hostileName})
	if err != nil {
		return hostileUsage{}, err
	}
	q := tenant.GetEffectiveQuota()
	u := hostileUsage{
		Counts: []count{
			{"domains", tenant.GetDomainCount(), q.GetDomains()}, {"sites", tenant.GetSiteCount(), q.GetSites()},
			{"routes", tenant.GetRouteCount(), q.GetRoutes()}, {"origins", tenant.GetOriginCount(), q.GetOrigins()},
		},
	}
	if u.assaultTally, err = h.fetchTally(ctx); err != nil {
		return u, err
	}
	u.RefusedRequests, _ = h.envoy.Stat(ctx, "http.https.lua.shingle.share_refused") // which Envoy lacks until the first
	u.EnvoyHeap, err = rig.HeapMiB(ctx, h.envoy)
	return u, err
}
