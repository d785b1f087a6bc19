package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
)

const (
	editInterval   = 200 * time.Millisecond
	domainInterval = 250 * time.Millisecond
	callTimeout    = 2 * time.Second
)

// write calls do at each interval with any running shard. A call may go unanswered, but
// any other error is a failure.
func (r *round) write(ctx context.Context, stop <-chan struct{}, interval time.Duration, do func(context.Context, *harness.API) error) {
	every(stop, interval, func() {
		api := r.anyAPI()
		if api == nil {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if err := do(ctx, api); !unanswered(err) {
			r.fail(err)
		}
	})
}

// unanswered reports whether err leaves it open whether a write was made.
func unanswered(err error) bool {
	switch status.Code(err) {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Aborted:
		return true
	}
	return false
}

// editSite raises the version of a site. The etag keeps an edit that was given up on from
// landing after a later one, which would rightly take the site back.
func (r *round) editSite(ctx context.Context, api *harness.API) error {
	i := rand.N(len(tenants))
	edits, name := &r.ledger.sites[i], siteName(tenants[i])
	site, err := api.GetSite(ctx, &shinglev1.GetSiteRequest{Name: name})
	if err != nil {
		return fmt.Errorf("get %s: %w", name, err)
	}
	// The edit would cover up the loss of an earlier one.
	stored, err := strconv.Atoi(site.GetConfig().GetResponseHeaders().GetSet()[versionHeader])
	if err == nil {
		err = edits.admits(stored)
	}
	if err != nil {
		return fmt.Errorf("get %s: %w", name, err)
	}
	edits.sent++
	site = &shinglev1.Site{Name: name, Etag: site.GetEtag(), Config: r.siteConfig(page{tenants[i], edits.sent})}
	if _, err := api.UpdateSite(ctx, &shinglev1.UpdateSiteRequest{Site: site}); err != nil {
		return fmt.Errorf("edit %s: %w", name, err)
	}
	edits.acknowledged = edits.sent
	r.acknowledged.Add(1)
	return nil
}

// addOrDelete deletes a domain that was added, in this round or an earlier one, or else
// adds one.
func (r *round) addOrDelete(ctx context.Context, api *harness.API) error {
	n := len(r.ledger.domains)
	if n > 0 && rand.N(2) == 0 {
		if e := &r.ledger.domains[rand.N(n)]; e.fate == added {
			reply, err := api.DeleteDomain(ctx, e.deletion())
			return r.enter(e, deleted, reply, err)
		}
	}
	r.ledger.domains = append(r.ledger.domains, entry{domain: nth("added", n)})
	e := &r.ledger.domains[n]
	reply, err := api.CreateDomain(ctx, e.creation())
	return r.enter(e, added, reply, err)
}

func (r *round) enter(e *entry, intended fate, reply *shinglev1.Domain, err error) error {
	if err != nil {
		e.fate = inDoubt
		return fmt.Errorf("write %s: %w", e.name, err)
	}
	e.fate, e.token = intended, reply.GetChangeToken()
	r.acknowledged.Add(1)
	return nil
}
