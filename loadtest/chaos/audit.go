package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

// auditors is how many waits or visits an audit makes at once.
const auditors = 8

// audit compares what is served with what the writers were told, on a fresh Envoy and on
// the two that went through the fault. Its error is for an audit that could not be made.
func (r *round) audit(ctx context.Context) error {
	if err := r.awaitWrites(ctx); err != nil {
		return fmt.Errorf("wait for the writes: %w", err)
	}
	fresh := &edge{id: "fresh", xds: r.direct.xds}
	if err := r.startEnvoy(ctx, fresh); err != nil {
		return err
	}
	defer fresh.envoy.Stop()
	for _, e := range append(r.edges(), fresh) {
		r.inspect(ctx, e)
		for _, err := range e.versions.check() {
			r.fail(fmt.Errorf("on the %s Envoy, %w", e.id, err))
		}
	}
	for n := range contestedNames {
		r.fail(r.history.check(r.contested(n)))
	}
	r.fail(r.auditBill(ctx))
	return nil
}

// awaitWrites waits for the last write to each site and domain.
func (r *round) awaitWrites(ctx context.Context) error {
	var tokens []string
	for _, tenant := range tenants {
		site, err := r.anyAPI().GetSite(ctx, &shinglev1.GetSiteRequest{Name: siteName(tenant)})
		if err != nil {
			return err
		}
		tokens = append(tokens, site.GetChangeToken())
	}
	for n := range contestedNames {
		// The platform never claims the name, so this only fetches a token.
		req := domain{r.contested(n), platform}.deletion()
		req.AllowMissing = true
		nothing, err := r.anyAPI().DeleteDomain(ctx, req)
		if err != nil {
			return err
		}
		tokens = append(tokens, nothing.GetChangeToken())
	}
	for i := range r.ledger.domains {
		if e := &r.ledger.domains[i]; e.token != "" {
			tokens, e.token = append(tokens, e.token), ""
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(auditors)
	for _, token := range tokens {
		group.Go(func() error { return r.anyAPI().Wait(ctx, &shinglev1.WaitForChangeRequest{ChangeToken: token}) })
	}
	return group.Wait()
}

func (r *round) inspect(ctx context.Context, e *edge) {
	var group errgroup.Group
	group.SetLimit(auditors)
	for n := range warmNames {
		group.Go(func() error { return r.inspectSite(ctx, e, n) })
	}
	for _, entry := range r.ledger.domains {
		group.Go(func() error { return inspectDomain(ctx, e, entry) })
	}
	for n := range contestedNames {
		group.Go(func() error { return r.observe(ctx, e, r.contested(n)) })
	}
	if err := group.Wait(); err != nil {
		r.fail(fmt.Errorf("after the fault: %w", err))
	}
}

// inspectSite checks the version of the nth warm name's site.
func (r *round) inspectSite(ctx context.Context, e *edge, n int) error {
	d := nth("warm", n)
	p, err := e.expect(ctx, d)
	if err != nil {
		return err
	}
	if err := r.ledger.sites[n%len(tenants)].admits(p.version); err != nil {
		return fmt.Errorf("%s on the %s Envoy: %w", d.name, e.id, err)
	}
	return nil
}

func inspectDomain(ctx context.Context, e *edge, entry entry) error {
	switch _, err := e.expect(ctx, entry.domain); {
	case err == nil && entry.fate == deleted:
		return fmt.Errorf("%s is served by the %s Envoy, though it was deleted", entry.name, e.id)
	case errors.Is(err, errNotServed) && entry.fate != added:
		return nil
	default:
		return err
	}
}

// observe adds to the history whose site a contested name is served by.
func (r *round) observe(ctx context.Context, e *edge, name string) error {
	start := time.Now()
	p, err := e.visit(ctx, name)
	if err != nil && !errors.Is(err, errNotServed) {
		return err
	}
	r.history.add(move{domain{name, p.tenant}, observe, done, start, time.Now()})
	return nil
}
