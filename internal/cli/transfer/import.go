package transfer

import (
	"context"
	"fmt"
	"slices"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
)

// inFlight is enough requests for a shard to check one while it writes another.
const inFlight = 3

// Options say how rows are imported.
type Options struct {
	// Tenant and Site are for rows that have none, and a row for another tenant fails. Tenant
	// is an id, and Site is as in a row.
	Tenant, Site string
	// TenantFrom is the key of metadata that names the tenant of a domain whose row has none.
	// With it, tenants may have another system's ids, and Tenant is only for the domains that lack the key.
	TenantFrom string
	// Verified vouches for domains whose rows do not say.
	Verified bool
	// Metadata is set on every domain, unless its row has the key.
	Metadata map[string]string
	// Dir is where the relative paths in rows start. If it is empty, no row may name a file, as
	// the rows may be from somebody who has no right to this machine's.
	Dir string
	// Certificates, if not nil, is asked for the domains whose rows have none.
	Certificates Finder
	// Confined is set for a tenant's token, which may not say what CA a certificate is from.
	Confined bool

	CreateTenants, KeepCertificates, DryRun bool
}

// Check returns an error if an option would fail every row.
func (o *Options) Check() error {
	if _, err := parseTenant(o.Tenant); o.Tenant != "" && err != nil {
		return fmt.Errorf("--tenant: %w", err)
	}
	if _, err := parseSite(o.Site); o.Site != "" && err != nil {
		return fmt.Errorf("--site: %w", err)
	}
	for key := range o.Metadata {
		if !model.ValidMetadataKey(key) {
			return fmt.Errorf("--metadata: %w", errNoteKey)
		}
	}
	return nil
}

// A ReadError says why the rest of a source could not be read. The rows before it are done.
type ReadError struct{ Err error }

func (e *ReadError) Error() string { return e.Err.Error() }
func (e *ReadError) Unwrap() error { return e.Err }

type importer struct {
	*Options
	api       shinglev1.TransferServiceClient
	observer  Observer
	rehearsal *rehearsal // nil unless it is a dry run
	result    Result
}

// Import sends the rows of source to api. No row overtakes one that it relies on. A row that
// fails is told to the observer, and is no error. With an error, the result is of the rows
// that are known to be done; some after them may be too.
//
// It does not repeat calls, though api safely may. It returns as soon as ctx ends, and may
// leave behind a read of the source that cannot be stopped.
func Import(ctx context.Context, api shinglev1.TransferServiceClient, source *Source, o Options, observer Observer) (Result, error) {
	im, limit := &importer{Options: &o, api: api, observer: observer}, inFlight
	if o.DryRun {
		im.rehearsal, limit = newRehearsal(), 1
	}
	err := im.run(ctx, source, limit)
	return im.result, err
}

func (im *importer) run(ctx context.Context, source *Source, limit int) error {
	var (
		flying []*batch // oldest first, which is the order in which they are counted
		next   *batch   // read, and waiting for its turn
	)
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		for _, b := range flying {
			<-b.done
		}
	}()
	batches := make(chan *batch)
	go im.readBatches(ctx, source, batches)

	for batches != nil || next != nil || len(flying) > 0 {
		if next != nil && len(flying) < limit && !slices.ContainsFunc(flying, next.follows) {
			go im.send(ctx, next)
			flying, next = append(flying, next), nil
		}
		var read <-chan *batch
		if next == nil {
			read = batches
		}
		var landed <-chan struct{}
		if len(flying) > 0 {
			landed = flying[0].done
		}
		select {
		case next = <-read:
			if next == nil {
				batches = nil
			}
		case <-landed:
			if err := im.count(flying[0]); err != nil {
				return err
			}
			flying = flying[1:]
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return ctx.Err() // which may be why the batches ended
}

func (im *importer) send(ctx context.Context, b *batch) {
	defer close(b.done)
	switch entries := b.entries(); {
	case len(entries) == 0:
	case im.DryRun:
		b.results, b.err = im.rehearse(ctx, entries)
	default:
		resp, err := im.call(ctx, im.request(entries))
		b.results, b.token, b.err = resp.GetResults(), resp.GetChangeToken(), err
	}
}

func (im *importer) request(entries []*shinglev1.Entry) *shinglev1.ImportEntriesRequest {
	return &shinglev1.ImportEntriesRequest{Entries: entries, ValidateOnly: im.DryRun, CreateTenants: im.CreateTenants, KeepCertificates: im.KeepCertificates}
}

func (im *importer) call(ctx context.Context, req *shinglev1.ImportEntriesRequest) (*shinglev1.ImportEntriesResponse, error) {
	resp, err := im.api.ImportEntries(ctx, req)
	if err == nil && len(resp.GetResults()) != len(req.GetEntries()) {
		return nil, fmt.Errorf("the API gave %d results for %d entries", len(resp.GetResults()), len(req.GetEntries()))
	}
	return resp, err
}
