package admin

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/bulk"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

const (
	maxEntries = 1000
	maxAssumed = 2000
	// maxTurn is for how long a transaction takes on entries, while other writes wait.
	maxTurn = 50 * time.Millisecond
)

// errNoRoom leaves an entry to the next transaction.
var errNoRoom = errors.New("the transaction is full")

type transferService struct {
	shinglev1.UnimplementedTransferServiceServer
}

// An importer carries out one request. Its entries are checked in the background, and
// written in order, as many to a transaction as fit. Each transaction waits its turn like
// any other write, and reads afresh the counts that it moves.
type importer struct {
	*call
	*checklist
	importJob
	results []*shinglev1.EntryResult // of the entries that are done
	last    model.Change
	used    []*shinglev1.QuotaUse // at the end of a dry run
}

// An importJob is what a request says apart from its entries, of which the assumed ones come first.
type importJob struct {
	assumed, given        int
	dryRun, createTenants bool
	quotaUse              []*shinglev1.QuotaUse
}

func (transferService) ImportEntries(ctx context.Context, req *shinglev1.ImportEntriesRequest) (*shinglev1.ImportEntriesResponse, error) {
	c, entries := callOf(ctx), slices.Concat(req.GetAssumed(), req.GetEntries())
	job := importJob{len(req.GetAssumed()), len(req.GetEntries()), req.GetValidateOnly(), req.GetCreateTenants(), req.GetAssumedQuotaUse()}
	if err := job.admit(c, "entries"); err != nil {
		return nil, err
	}
	owners, err := ownersFor(c, entries)
	if err != nil {
		return nil, err
	}
	im, err := job.run(c, func(i int, parser *certs.Parser) *entry {
		return checkEntry(c.fork(), entries[i], parser, importTerms{req.GetKeepCertificates(), owners})
	})
	if err != nil {
		return nil, err
	}
	resp := &shinglev1.ImportEntriesResponse{Results: im.results[job.assumed:], QuotaUse: im.used}
	if !job.dryRun && im.last != (model.Change{}) {
		resp.ChangeToken = im.last.Token()
	}
	return resp, nil
}

// admit checks a request that has its entries in field.
func (job importJob) admit(c *call, field string) error {
	if job.given == 0 || job.given > maxEntries {
		c.check.Invalid(field, "has %d entries; a request holds from 1 to %d", job.given, maxEntries)
	}
	if job.assumed > maxAssumed {
		c.check.Invalid("assumed", "has %d entries; the limit is %d", job.assumed, maxAssumed)
	} else if job.assumed > 0 && !job.dryRun {
		c.check.Invalid("assumed", "is only for a dry run; set validate_only, or give these as %s", field)
	}
	if len(job.quotaUse) > 0 && !job.dryRun {
		c.check.Invalid("assumed_quota_use", "is only for a dry run; set validate_only, or leave it out")
	}
	// Whoever may not write is refused before anything is parsed for them.
	return c.work.Write(true, func(*store.Tx) error { return nil })
}

// run writes or rehearses the entries that check returns.
func (job importJob) run(c *call, check entryChecker) (*importer, error) {
	list, stop := checkAll(c, job.assumed+job.given, check)
	defer stop()
	im := &importer{call: c, checklist: list, importJob: job}
	if job.dryRun {
		return im, im.rehearse()
	}
	return im, im.writeAll()
}

func (im *importer) writeAll() error {
	for len(im.results) < len(im.entries) {
		next, err := im.next(len(im.entries))
		if err != nil {
			return err
		}
		var b *batch
		err = im.work.Write(false, func(tx *store.Tx) (err error) {
			if b != nil { // another server's write got in first, which a shorter try makes less likely
				next = next[:(len(next)+1)/2]
			}
			b, err = im.apply(tx, next)
			return err
		})
		if err != nil {
			return err
		}
		im.results = append(im.results, b.results...)
		if b.last != nil {
			im.last = model.Change{Key: b.last.Key(), Position: b.seen.Max(b.written.Position())}
		}
	}
	return nil
}

// next returns the entries before end that are likely to fill the next transaction, once they have been checked.
func (im *importer) next(end int) ([]*entry, error) {
	var previous model.Record
	first, room := len(im.results), store.BulkOps
	for i := first; i < end; i++ {
		if err := im.checked(im.ctx, i); err != nil {
			return nil, err
		}
		draft := im.entries[i].draft
		room -= bulk.Cost(draft, previous)
		if room < 0 && i > first {
			return im.entries[first:i], nil
		}
		previous = draft
	}
	return im.entries[first:end], nil
}

// A batch is what one transaction has made of the entries that it had room for.
type batch struct {
	results []*shinglev1.EntryResult
	events  map[string]*model.Event // by tenant
	seen    model.Position          // of the snapshot
	last    record                  // that of the last entry that did not fail
	written *model.Meta             // of any record that was put, which gets the commit's position
}

// apply applies the first of entries, and as many more as fit.
func (im *importer) apply(tx *store.Tx, entries []*entry) (*batch, error) {
	b := &batch{events: make(map[string]*model.Event), seen: tx.Position()}
	drafts := make([]model.Record, len(entries))
	for i, e := range entries {
		drafts[i] = e.draft
	}
	if err := bulk.Preload(tx, drafts...); err != nil {
		return b, err
	}
	for i, start := 0, time.Now(); i < len(entries) && (i == 0 || time.Since(start) < maxTurn); i++ {
		var done outcome
		err := tx.Try(func() (err error) {
			done, err = im.applyOne(tx, entries[i])
			if err == nil && i > 0 && tx.Overfull() {
				return errNoRoom
			}
			return err
		})
		if errors.Is(err, errNoRoom) {
			break
		}
		if stopsAll(err) {
			return b, err
		}
		if err != nil {
			b.results = append(b.results, failedEntry(im.call, err))
			continue
		}
		b.add(done)
	}
	for _, e := range b.events {
		tx.Record(e)
	}
	return b, nil
}

func (im *importer) applyOne(tx *store.Tx, e *entry) (outcome, error) {
	if e.refusal != nil {
		return outcome{}, e.refusal
	}
	var tenant outcome
	if _, isTenant := e.draft.(*model.Tenant); !isTenant && e.draft != nil && im.createTenants {
		if _, err := tenantdb.Get(tx, e.tenant); apierr.IsNotFound(err) {
			bare := &shinglev1.Entry{Resource: &shinglev1.Entry_Tenant{Tenant: &shinglev1.Tenant{Name: model.TenantName(e.tenant)}}}
			tenant, err = im.applyOne(tx, tenantEntry(im.fork(), bare, nil))
			if err != nil {
				return outcome{}, err
			}
		}
	}
	done, err := e.apply(tx)
	done.tenantCreated, done.events = tenant.record != nil, append(tenant.events, done.events...)
	return done, err
}

func (b *batch) add(done outcome) {
	b.results = append(b.results, &shinglev1.EntryResult{Outcome: done.kind, Warning: done.warning, TenantCreated: done.tenantCreated})
	b.last = done.record
	for _, e := range done.events {
		b.written = done.record.GetMeta()
		if first := b.events[e.GetTenant()]; first != nil {
			first.Resources, first.ResourceUids = append(first.Resources, e.GetResources()...), append(first.ResourceUids, e.GetResourceUids()...)
		} else {
			e.SiteVersion, b.events[e.GetTenant()] = 0, e
		}
	}
}

// stopsAll reports whether err is no fault of the one entry or record that met it.
func stopsAll(err error) bool {
	if err == nil {
		return false
	}
	f := apierr.From(err)
	return f.Code == codes.Unavailable || f.Reason == apierr.StoreFull || f.Reason == apierr.WriteConflict || f.Reason == apierr.Canceled
}

func failedEntry(c *call, err error) *shinglev1.EntryResult {
	return &shinglev1.EntryResult{Outcome: shinglev1.EntryResult_FAILED, Failure: showFailure(c, err)}
}

// showFailure does for one entry what the interceptor does for a call.
func showFailure(c *call, err error) *shinglev1.EntryFailure {
	f := apierr.From(err)
	if f.Cause != nil {
		c.Log.ErrorContext(c.ctx, "cannot import or export an entry", "error", f.Cause)
	}
	m := &shinglev1.EntryFailure{Code: int32(f.Code), Reason: f.Name, Message: f.GRPCStatus().Message(), Field: f.Field}
	if len(f.Violations) == 1 {
		m.Field = f.Violations[0].GetField()
	}
	return m
}
