package transfer

import (
	"context"
	"errors"
	"hash/maphash"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	maxRequestBytes   = 4<<20 - 64<<10
	maxRehearsalBytes = 256 << 20
	rehearsalOverhead = 100 // of an entry in the map
	maxAssumed        = 2000
)

var errRehearsalFull = errors.New("a dry run cannot keep more tenants and sites in mind; import those first, or try the file in parts")

// A rehearsal has the tenants and sites that a dry run would have written, and what it would
// have used of their quotas, since the API forgets all that after each request.
type rehearsal struct {
	written map[string][]byte // entries by their full names; encoded, they take a fraction of the room
	bytes   int
	// lastDomain is the one domain that is kept, as an export has a list of redirects right behind its domain.
	lastDomain *shinglev1.Entry
	// domains has a hash of the full name of each that was written, so that a repeated row is counted once.
	domains map[uint64]bool
	seed    maphash.Seed
	used    QuotaUse
}

func newRehearsal() *rehearsal {
	return &rehearsal{written: make(map[string][]byte), domains: make(map[uint64]bool), seed: maphash.MakeSeed(), used: make(QuotaUse)}
}

// assumed returns what entries need of it, with each site after its tenant.
func (r *rehearsal) assumed(entries []*shinglev1.Entry) (assumed []*shinglev1.Entry, _ error) {
	added := make(map[string]bool)
	for _, e := range entries {
		for _, name := range append(needs(e), nameOf(e)) {
			if data, ok := r.written[name]; ok && !added[name] {
				m := new(shinglev1.Entry)
				if err := proto.Unmarshal(data, m); err != nil {
					return nil, err
				}
				assumed, added[name] = append(assumed, m), true
			} else if e.GetRedirects() != nil && name == nameOf(r.lastDomain) && !added[name] {
				before, err := r.assumed([]*shinglev1.Entry{r.lastDomain})
				if err != nil {
					return nil, err
				}
				assumed, added[name] = append(append(assumed, before...), r.lastDomain), true
			}
		}
		// A row that repeats an earlier one has the same values, or it would have been refused.
		if name := nameOf(e); e.GetDomain() != nil && r.domains[maphash.String(r.seed, name)] && !added[name] {
			assumed, added[name] = append(assumed, e), true
		}
	}
	return assumed, nil
}

func (r *rehearsal) remember(e *shinglev1.Entry, result *shinglev1.EntryResult) error {
	if result.GetTenantCreated() {
		if err := r.keep(&shinglev1.Entry{Resource: &shinglev1.Entry_Tenant{Tenant: &shinglev1.Tenant{Name: needs(e)[0]}}}); err != nil {
			return err
		}
	}
	switch outcome := result.GetOutcome(); {
	case outcome != shinglev1.EntryResult_CREATED && outcome != shinglev1.EntryResult_UPDATED:
	case e.GetDomain() != nil:
		r.lastDomain = e
		if len(r.domains) < maxRepeats {
			r.domains[maphash.String(r.seed, nameOf(e))] = true
		}
	case e.GetTenant() != nil, e.GetSite() != nil:
		return r.keep(e)
	}
	return nil
}

func (r *rehearsal) keep(e *shinglev1.Entry) error {
	data, err := proto.Marshal(e)
	r.bytes += len(data) + rehearsalOverhead
	if r.bytes > maxRehearsalBytes {
		return errRehearsalFull
	}
	r.written[nameOf(e)] = data
	return err
}

// rehearse returns the results that entries would have after all that were rehearsed before.
func (im *importer) rehearse(ctx context.Context, entries []*shinglev1.Entry) (_ []*shinglev1.EntryResult, err error) {
	req := im.request(entries)
	req.Assumed, err = im.rehearsal.assumed(entries)
	if err != nil {
		return nil, err
	}
	req.AssumedQuotaUse = im.rehearsal.used.before(entries)
	if half := len(entries) / 2; half > 0 && (weigh(req) > maxRequestBytes || len(req.GetAssumed()) > maxAssumed) {
		first, err := im.rehearse(ctx, entries[:half])
		if err != nil {
			return nil, err
		}
		second, err := im.rehearse(ctx, entries[half:])
		return append(first, second...), err
	}
	resp, err := im.call(ctx, req)
	im.rehearsal.used.Update(resp.GetQuotaUse())
	for i, result := range resp.GetResults() {
		if err := im.rehearsal.remember(entries[i], result); err != nil {
			return nil, err
		}
	}
	return resp.GetResults(), err
}
