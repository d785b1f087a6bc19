package flood

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/rig"
)

const (
	hostileID   = "hostile"
	hostileName = "tenants/" + hostileID

	// What it tries each second is well over each of the default rates.
	siteEditRate   = 10
	domainEditRate = 40
	// More reads would use up the rate of calls, and so spare the rates of writes.
	readRate = 5
	slowRate = 250

	// streamsPerLine is how many slow requests a visitor sends on one connection.
	streamsPerLine = 100
	// eventStreams is one more than a tenant may have.
	eventStreams = 11
	importBatch  = 500
)

// A hostile is a tenant that has all that its quotas allow, and tries for more.
type hostile struct {
	*rig.Deployment
	api       *harness.API
	token     string
	envoy     *harness.Envoy
	origin    *slowOrigin
	crawlRate float64

	sites   []siteShape
	domains []rig.Domain

	writes   atomic.Int64 // that were accepted
	mu       sync.Mutex
	refusals map[string]int // by the limit, or else the code
}

func hostileDomainName(d rig.Domain) string { return hostileName + "/domains/" + d.Name }

// newHostile has the operator fill the tenant's quotas, as only the platform can vouch for domains.
func newHostile(ctx context.Context, d *rig.Deployment, limits *shinglev1.Quota, crawlRate float64) (*hostile, error) {
	tenant, err := d.Client().CreateTenant(ctx, &shinglev1.CreateTenantRequest{TenantId: hostileID, Tenant: &shinglev1.Tenant{Quota: limits}})
	if err != nil {
		return nil, err
	}
	h := &hostile{Deployment: d, crawlRate: crawlRate, sites: shapesFor(tenant.GetEffectiveQuota()), refusals: make(map[string]int)}
	h.origin, err = startSlowOrigin(d.Rig)
	if err != nil {
		return nil, err
	}
	h.api, h.token, err = d.TenantClient(ctx, hostileID)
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
	h.domains = fleet.Slice(0, len(names))

	var entries []*shinglev1.Entry
	for _, shape := range h.sites {
		entries = append(entries, &shinglev1.Entry{Resource: &shinglev1.Entry_Site{Site: shape.site(h.origin.addr, 0)}})
	}
	for i, domain := range h.domains {
		resource := d.Tenancy.Resource(domain)
		resource.Name, resource.Site = hostileDomainName(domain), h.sites[i%len(h.sites)].name()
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

// activities each go on until their context ends.
func (h *hostile) activities() []func(context.Context) {
	return []func(context.Context){
		paced(siteEditRate, h.editSite), paced(domainEditRate, h.editDomain), paced(readRate, h.read), paced(h.crawlRate, h.crawl),
		h.watchEvents, h.holdRequests,
	}
}

func paced(rate float64, do func(context.Context, int)) func(context.Context) {
	return func(ctx context.Context) { rig.Pace(ctx, 0, math.MaxInt, rate, func(i int) { do(ctx, i) }) }
}

// editSite gives a site all new clusters, and waits for that.
func (h *hostile) editSite(ctx context.Context, i int) {
	written, err := h.api.UpdateSite(ctx, &shinglev1.UpdateSiteRequest{Site: h.sites[i%len(h.sites)].site(h.origin.addr, i+1)})
	h.noteWrite(err)
	if err == nil {
		h.noteRefusal(h.api.Wait(ctx, written))
	}
}

func (h *hostile) editDomain(ctx context.Context, i int) { h.noteWrite(h.repoint(ctx, i)) }

// repoint gives the domain whose turn it is the next site.
func (h *hostile) repoint(ctx context.Context, turn int) error {
	i, round := turn%len(h.domains), turn/len(h.domains)
	domain := &shinglev1.Domain{Name: hostileDomainName(h.domains[i]), Site: h.sites[(i+round+1)%len(h.sites)].name()}
	_, err := h.api.UpdateDomain(ctx, &shinglev1.UpdateDomainRequest{Domain: domain})
	return err
}

func (h *hostile) read(ctx context.Context, _ int) {
	_, err := h.api.ListDomains(ctx, &shinglev1.ListDomainsRequest{Parent: hostileName, PageSize: 10})
	h.noteRefusal(err)
}

// crawl loads a name. What its visitor gets does not matter.
func (h *hostile) crawl(ctx context.Context, i int) {
	_, _ = rig.Visit(ctx, h.envoy.HTTPS, h.domains[i%len(h.domains)])
}

func (h *hostile) watchEvents(ctx context.Context) {
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+h.token)
	var streams sync.WaitGroup
	defer streams.Wait()
	for range eventStreams {
		streams.Go(func() {
			stream, err := shinglev1.NewEventServiceClient(h.api).WatchEvents(ctx, &shinglev1.WatchEventsRequest{Parent: hostileName})
			for err == nil {
				_, err = stream.Recv()
			}
			h.noteRefusal(err)
		})
	}
}

// holdRequests has one visitor after another send requests that the origin never answers.
func (h *hostile) holdRequests(ctx context.Context) {
	var requests sync.WaitGroup
	defer requests.Wait()
	for visitor := 0; ctx.Err() == nil; visitor++ {
		line, err := rig.OpenLine(ctx, h.envoy.HTTPS, h.domains[visitor%len(h.domains)])
		if err == nil {
			context.AfterFunc(ctx, func() { line.Close() })
		}
		rig.Pace(ctx, 0, streamsPerLine, slowRate, func(int) {
			if err == nil {
				requests.Go(func() { hold(ctx, line) })
			}
		})
	}
}

// hold returns once its request has been refused, or ctx ends.
func hold(ctx context.Context, line *rig.Line) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+line.Name+slowPath, nil)
	if err != nil {
		return
	}
	resp, err := line.RoundTrip(req)
	if err == nil {
		resp.Body.Close()
	}
}

func (h *hostile) noteWrite(err error) {
	h.noteRefusal(err)
	if err == nil {
		h.writes.Add(1)
	}
}

func (h *hostile) noteRefusal(err error) {
	if err == nil {
		return
	}
	cause := status.Code(err).String()
	for _, detail := range status.Convert(err).Details() {
		if failure, ok := detail.(*errdetails.QuotaFailure); ok {
			cause = failure.GetViolations()[0].GetQuotaId()
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refusals[cause]++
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
		Writes: h.writes.Load(), SlowRequests: h.origin.held.Load(),
	}
	u.RefusedRequests, _ = h.envoy.Stat(ctx, "http.https.lua.shingle.share_refused") // which Envoy lacks until the first
	u.EnvoyHeap, err = rig.HeapMiB(ctx, h.envoy)
	h.mu.Lock()
	defer h.mu.Unlock()
	u.Refusals = maps.Clone(h.refusals)
	return u, err
}
