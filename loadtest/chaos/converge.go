package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
)

// convergeLimit is how long a deployment has to come to rest once its faults have ended, and
// then its Envoys to agree with the API.
const convergeLimit = 30 * time.Second

// converge waits for the deployment to recover by itself, and returns how it stands.
func (t *trial) converge(ctx context.Context) (e judge.Ending) {
	t.say("awaiting the recovery")
	recovering, cancel := context.WithTimeout(ctx, convergeLimit)
	defer cancel()
	read := func(ctx context.Context) error {
		return poll(ctx, "the API to list what it has", func(ctx context.Context) error { return t.readStore(ctx, &e) })
	}
	e.Obstacle = inTurn(recovering, try(t.noneEnded), t.settle, t.awaitWaits, t.awaitDoctor, read)
	if e.Obstacle == nil {
		e.Visits = t.lastVisits(ctx, e)
	}
	return e
}

// noneEnded returns an error if a process has ended that no fault ended.
func (t *trial) noneEnded() (err error) {
	ends := map[string]<-chan struct{}{"router": t.router.process.Done()}
	for _, s := range t.running() {
		ends[s.id] = s.process.Done()
	}
	for _, e := range t.edges() {
		ends[e.part()] = e.envoy.Done()
	}
	for part, done := range ends {
		if wake.Closed(done) {
			err = errors.Join(err, fmt.Errorf("%s has ended by itself", part))
		}
	}
	return err
}

// awaitWaits waits until each shard takes a write, and a wait for it succeeds.
func (t *trial) awaitWaits(ctx context.Context) error {
	n := 0
	for _, s := range t.running() {
		if err := poll(ctx, "a write and a wait through "+s.id, func(ctx context.Context) error {
			n++
			created, err := s.api.Load().CreateDomain(ctx, nth("recovered", n).creation())
			if err != nil {
				return err
			}
			return s.api.Load().Wait(ctx, created)
		}); err != nil {
			return err
		}
	}
	return nil
}

// awaitDoctor waits until the command itself exits with 0, for each shard.
func (t *trial) awaitDoctor(ctx context.Context) error {
	for _, s := range t.running() {
		if err := poll(ctx, "doctor to be content with "+s.id, func(ctx context.Context) error {
			cmd := exec.CommandContext(ctx, t.shingle, "doctor", "--api", "https://"+s.API.String(), "--api-ca", t.rootsFile())
			cmd.Env = []string{"SHINGLE_TOKEN=" + t.token}
			if out, err := cmd.CombinedOutput(); err != nil {
				return fmt.Errorf("%w:\n%s", err, out)
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) readStore(ctx context.Context, e *judge.Ending) error {
	e.Domains, e.Sites = make(map[string]bool), make(map[string]int)
	api := t.anyAPI()
	for _, tenant := range tenants {
		site, err := api.GetSite(ctx, &shinglev1.GetSiteRequest{Name: siteName(tenant)})
		if err != nil {
			return err
		}
		e.Sites[site.GetName()], err = strconv.Atoi(site.GetConfig().GetResponseHeaders().GetSet()[versionHeader])
		if err != nil {
			return err
		}
		for request := (&shinglev1.ListDomainsRequest{Parent: tenantName(tenant), PageSize: 500}); ; {
			list, err := api.ListDomains(ctx, request)
			if err != nil {
				return err
			}
			for _, d := range list.GetDomains() {
				e.Domains[path.Base(d.GetName())] = true
			}
			request.PageToken = list.GetNextPageToken()
			if request.GetPageToken() == "" {
				break
			}
		}
	}
	return nil
}

// lastVisits visits the warm names and those that were written, on both Envoys, until each
// agrees with the API or the time is up.
func (t *trial) lastVisits(ctx context.Context, ending judge.Ending) []judge.Visit {
	var targets []target
	for _, d := range slices.Concat(series("warm", warmNames), t.workload.allWritten()) {
		for _, e := range t.edges() {
			targets = append(targets, target{e, d})
		}
	}
	deadline, visits := time.Now().Add(convergeLimit), make([]judge.Visit, len(targets))
	var group errgroup.Group
	group.SetLimit(auditors)
	for i, target := range targets {
		group.Go(func() error {
			for {
				v, made := t.workload.visit(ctx, target)
				if made && (ending.Agrees(v) || v.End.After(deadline)) {
					visits[i] = v
					return nil
				}
				if err := hold(pollInterval)(ctx); err != nil {
					return err
				}
			}
		})
	}
	_ = group.Wait() // it fails only if the run was interrupted, and then nothing is reported
	return visits
}
