package transfer

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	maxRequestBytes   = 4<<20 - 64<<10
	maxRehearsalBytes = 256 << 20
	rehearsalOverhead = 100 // of an entry in the map
)

var errRehearsalFull = errors.New("a dry run cannot keep more tenants and sites in mind; import those first, or try the file in parts")

// A rehearsal has the tenants and sites that a dry run would have written, since the API
// forgets them after each request.
type rehearsal struct {
	written map[string][]byte // entries by their full names; encoded, they take a fraction of the room
	bytes   int
	// lastDomain is the one domain that is kept, as an export has a list of redirects right behind its domain.
	lastDomain *shinglev1.Entry
}

func newRehearsal() *rehearsal { return &rehearsal{written: make(map[string][]byte)} }

// assumed returns what entries need of it, with each site after its tenant.
func (r *rehearsal) assumed(entries []*shinglev1.Entry) (assumed []*shinglev1.Entry, _ error) {
	added := make(map[string]bool)
	for _, e := range entries {
		for _, name := range needs(e) {
			if data, ok := r.written[name]; ok && !added[name] {
				m := new(shinglev1.Entry)
				if err := proto.Unmarshal(data, m); err != nil {
					return nil, err
				}
				assumed, added[name] = append(assumed, m), true
			} else if name == nameOf(r.lastDomain) && !added[name] {
				before, err := r.assumed([]*shinglev1.Entry{r.lastDomain})
				if err != nil {
					return nil, err
				}
				assumed, added[name] = append(append(assumed, before...), r.lastDomain), true
			}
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
	if half := len(entries) / 2; half > 0 && weigh(req) > maxRequestBytes {
		first, err := im.rehearse(ctx, entries[:half])
		if err != nil {
			return nil, err
		}
		second, err := im.rehearse(ctx, entries[half:])
		return append(first, second...), err
	}
	resp, err := im.call(ctx, req)
	for i, result := range resp.GetResults() {
		if err := im.rehearsal.remember(entries[i], result); err != nil {
			return nil, err
		}
	}
	return resp.GetResults(), err
}
