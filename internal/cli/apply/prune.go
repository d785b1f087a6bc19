package apply

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

const (
	// maxUnconfirmed is the most that are pruned without [Options.AllowDeletes].
	maxUnconfirmed = 10
	deleteCalls    = 4
	// deleteRounds bounds how often a deletion is tried with a newer etag.
	deleteRounds = 3
)

// managed returns the manager's resources.
func (p *Plan) managed(ctx context.Context) ([]*shinglev1.ManagedResource, error) {
	all, err := p.managedWebhooks(ctx)
	req := &shinglev1.ListManagedResourcesRequest{Manager: p.Manager, PageSize: pageSize}
	for more := err == nil; more; more = req.GetPageToken() != "" {
		var page *shinglev1.ListManagedResourcesResponse
		page, err = shinglev1.NewApplyServiceClient(p.conn).ListManagedResources(ctx, req)
		all, req.PageToken = append(all, page.GetManagedResources()...), page.GetNextPageToken()
	}
	return all, err
}

// planPruning adds the deletions, and notes why they would be refused.
func (p *Plan) planPruning(ctx context.Context) error {
	all, err := p.managed(ctx)
	if err != nil {
		return err
	}
	total := len(all)
	gone := slices.DeleteFunc(all, func(m *shinglev1.ManagedResource) bool { return p.files.byName[parseName(m.GetResource())] != nil })
	slices.SortStableFunc(gone, func(a, b *shinglev1.ManagedResource) int {
		return cmp.Compare(parseName(b.GetResource()).kind, parseName(a.GetResource()).kind)
	})
	for _, m := range gone {
		if !p.options.Prune {
			p.Leftovers = append(p.Leftovers, m.GetResource())
			continue
		}
		c := &Change{Action: Delete, name: parseName(m.GetResource()), fingerprint: m.GetFingerprint(), etag: m.GetEtag(), leaves: m.GetSite()}
		c.Diff = c.heading()
		p.add(c)
	}
	if p.options.Prune {
		p.refuseMany(len(gone), total)
		p.refuseMoves()
		return p.refuseInUse(ctx, gone)
	}
	return nil
}

// refuseInUse refuses to prune a site or tenant that something will still depend on.
func (p *Plan) refuseInUse(ctx context.Context, gone []*shinglev1.ManagedResource) error {
	gained := make(map[string]int32) // dependents, by the name of the site or tenant
	for _, c := range p.Changes {
		if c.name.kind > tenantKind {
			gained[tenantName(c.name.tenant).full()] += map[Action]int32{Create: +1, Delete: -1}[c.Action]
		}
		gained[c.leaves]--
		gained[c.joins]++
	}
	for _, m := range gone {
		n, left := parseName(m.GetResource()), m.GetDependentCount()+gained[m.GetResource()]
		if n.kind == tenantKind { // whose webhooks the API would delete with it
			for _, err := range webhooks(ctx, p.conn, n.full(), "") {
				if err != nil {
					return err
				}
				left++
			}
		}
		switch {
		case left <= 0:
		case n.kind == siteKind:
			p.refusal.addf(codes.FailedPrecondition, "%s is no longer in the files, but would still serve %s; put it back, or give those another site", n, textutil.Count(left, "domain"))
		default:
			p.refusal.addf(codes.FailedPrecondition, "%s is no longer in the files, but would still have %d of its sites, domains and webhooks; put it back, or delete those", n, left)
		}
	}
	return nil
}

// refuseMoves refuses to prune a domain in favour of another tenant's claim, which would have no certificate.
func (p *Plan) refuseMoves() {
	created := make(map[string]*Change) // by hostname
	for _, c := range p.Changes {
		switch claim := created[c.name.id]; {
		case c.name.kind != domainKind:
		case c.Action == Create:
			created[c.name.id] = c
		case c.Action == Delete && claim != nil:
			p.refusal.addf(codes.FailedPrecondition, "%s: %s would be deleted, and added anew for tenant %s; to keep it served, run `shingle domain move` first",
				claim.want.at, c.name, claim.name.tenant)
		}
	}
}

// refuseMany refuses to prune n of the manager's resources if that looks like a slip, such as
// one file given in place of its folder.
func (p *Plan) refuseMany(n, total int) {
	many := n > maxUnconfirmed || n > 1 && 2*n > total
	if allowed := p.options.AllowDeletes; allowed > 0 {
		many = n > allowed
	}
	if many {
		p.refusal.addf(codes.FailedPrecondition, "this would delete %d of the %s that %q manages; if that is meant, give --allow-deletes %d",
			n, textutil.Count(total, "resource"), p.Manager, n)
	}
}

// prune deletes resources of one kind. An etag also changes when a certificate is issued, so
// one that is stale is replaced, as long as the fingerprint shows that nobody has made an edit.
func (p *Plan) prune(ctx context.Context, changes []*Change, faults *Faults) error {
	for round := 1; ; round++ {
		stale, err := p.deleteAll(ctx, changes, faults)
		if err != nil || len(stale) == 0 {
			return err
		}
		all, err := p.managed(ctx)
		if err != nil {
			return err
		}
		now := make(map[string]*shinglev1.ManagedResource)
		for _, m := range all {
			now[m.GetResource()] = m
		}
		changes = nil
		for _, c := range stale {
			if m := now[c.Resource]; m.GetFingerprint() == c.fingerprint && round < deleteRounds {
				c.etag, changes = m.GetEtag(), append(changes, c)
			} else {
				faults.addf(codes.Aborted, "%s has changed since it was compared, so it is not deleted; look at it, and run this again", c.name)
			}
		}
	}
}

// deleteAll returns the changes whose etags were stale.
func (p *Plan) deleteAll(ctx context.Context, changes []*Change, faults *Faults) (stale []*Change, _ error) {
	var mu sync.Mutex // guards stale and faults
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(deleteCalls)
	for _, c := range changes {
		g.Go(func() (err error) {
			c.token, err = p.delete(ctx, c)
			mu.Lock()
			defer mu.Unlock()
			switch c.Done = err == nil; {
			case status.Code(err) == codes.Aborted:
				stale = append(stale, c)
			case isRefusal(err):
				faults.addf(status.Code(err), "%s is not deleted: %v", c.name, err)
			default:
				return err
			}
			return nil
		})
	}
	err := g.Wait()
	return stale, err
}

// isRefusal reports whether a call failed for a reason that lies in its one resource.
func isRefusal(err error) bool {
	return slices.Contains([]codes.Code{
		codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.PermissionDenied, codes.FailedPrecondition, codes.Aborted, codes.ResourceExhausted,
	}, status.Code(err))
}

// delete never uses force, so whatever has come to depend on the resource keeps it there.
func (p *Plan) delete(ctx context.Context, c *Change) (changeToken string, _ error) {
	switch c.name.kind {
	case domainKind:
		m, err := shinglev1.NewDomainServiceClient(p.conn).DeleteDomain(ctx, &shinglev1.DeleteDomainRequest{Name: c.Resource, Etag: c.etag, AllowMissing: true})
		return m.GetChangeToken(), err
	case siteKind:
		m, err := shinglev1.NewSiteServiceClient(p.conn).DeleteSite(ctx, &shinglev1.DeleteSiteRequest{Name: c.Resource, Etag: c.etag, AllowMissing: true})
		return m.GetChangeToken(), err
	case webhookKind:
		_, err := shinglev1.NewWebhookServiceClient(p.conn).DeleteWebhook(ctx, &shinglev1.DeleteWebhookRequest{Name: c.Resource, Etag: c.etag, AllowMissing: true})
		return "", err
	case tenantKind:
		m, err := shinglev1.NewTenantServiceClient(p.conn).DeleteTenant(ctx, &shinglev1.DeleteTenantRequest{Name: c.Resource, Etag: c.etag, AllowMissing: true})
		return m.GetChangeToken(), err
	default:
		m, err := shinglev1.NewRulesServiceClient(p.conn).SetPolicy(ctx, &shinglev1.SetPolicyRequest{Resource: c.Resource, Etag: c.etag})
		return m.GetChangeToken(), err
	}
}
