package main

import (
	"context"
	"math/rand/v2"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/testkit/harness"
	"github.com/shingle-proxy/shingle/loadtest/chaos/judge"
)

const (
	writeInterval = 400 * time.Millisecond // of each kind
	waitTimeout   = 3 * time.Second
)

// A reply is that to a write.
type reply interface{ GetChangeToken() string }

// writeAll edits sites, and creates and deletes domains, until stop is closed.
func (w *workload) writeAll(ctx context.Context, stop <-chan struct{}) {
	viaAnyShard := func(write func(context.Context, *harness.API)) chore {
		return chore{writeInterval, func() {
			if api := w.rig.anyAPI(); api != nil {
				write(ctx, api)
			}
		}}
	}
	repeat(stop, viaAnyShard(w.edit), viaAnyShard(w.create), viaAnyShard(w.delete))
}

// edit leaves the last tenant's site alone, so that damage to a copy of it is not written over.
// The version is chosen after the etag has been read, so versions rise in the order of commits.
func (w *workload) edit(ctx context.Context, api *harness.API) {
	d := nth("warm", rand.N(len(tenants)-1))
	reading, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	site, err := api.GetSite(reading, &shinglev1.GetSiteRequest{Name: siteName(d.tenant)})
	if err != nil {
		return
	}
	p := page{d.tenant, int(w.version.Add(1))}
	site = &shinglev1.Site{Name: site.GetName(), Etag: site.GetEtag(), Config: w.rig.siteConfig(p)}
	if w.write(ctx, judge.Write{Action: judge.Edit, Record: site.GetName(), Version: p.version}, func(ctx context.Context) (reply, error) {
		return api.UpdateSite(ctx, &shinglev1.UpdateSiteRequest{Site: site})
	}) {
		w.visitEverywhere(ctx, d)
	}
}

func (w *workload) create(ctx context.Context, api *harness.API) {
	d := nth("added", int(w.added.Add(1)))
	w.writeDomain(ctx, judge.Create, d, func(ctx context.Context) (reply, error) { return api.CreateDomain(ctx, d.creation()) })
}

func (w *workload) delete(ctx context.Context, api *harness.API) {
	if n := int(w.deleted.Add(1)); n < doomedNames {
		d := nth("doomed", n)
		w.writeDomain(ctx, judge.Delete, d, func(ctx context.Context) (reply, error) { return api.DeleteDomain(ctx, d.deletion()) })
	}
}

func (w *workload) writeDomain(ctx context.Context, action judge.Action, d domain, call func(context.Context) (reply, error)) {
	atOnce := w.touch(d)
	if w.write(ctx, judge.Write{Action: action, Record: d.name}, call) && atOnce {
		w.visitEverywhere(ctx, d)
	}
}

// write makes a call, waits for it through any shard, and reports whether both succeeded.
// Whatever its error, a call may have been carried out.
func (w *workload) write(ctx context.Context, write judge.Write, call func(context.Context) (reply, error)) bool {
	amend := w.record.send(write)
	calling, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	written, err := call(calling)
	if err != nil {
		return false
	}
	change, err := model.ParseChange(written.GetChangeToken())
	if err != nil {
		panic(err) // no position could be judged
	}
	amend(func(w *judge.Write) { w.Position, w.Acknowledged = change.Position, time.Now() })

	waiting, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	if api := w.rig.anyAPI(); api == nil || api.Wait(waiting, written) != nil {
		return false
	}
	amend(func(w *judge.Write) { w.Waited = time.Now() })
	return true
}
