package transfer

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/shape"
)

const (
	batchRows  = 500
	batchBytes = 2 << 20 // a batch ends once it has this much
	// maxEntryBytes keeps a batch within what the API takes, so that a row that is too large fails alone.
	maxEntryBytes = 3 << 20
)

// A batch is the rows of one request, with those between them that have nothing to send.
type batch struct {
	rows []row
	// touches has what the rows write, as true, and what they only rely on, as false.
	touches map[string]bool
	bytes   int
	read    int64 // how much of the source had been read at its end
	readErr error // why the source ends here, if it is not its end

	done    chan struct{} // closed once the rest is set
	results []*shinglev1.EntryResult
	token   string
	err     error
}

func newBatch() *batch { return &batch{touches: make(map[string]bool), done: make(chan struct{})} }

// weigh returns how much of the API's limit on a request m takes. One that the API cannot take
// at all weighs too much.
func weigh(m proto.Message) int {
	size, err := shape.Of(m)
	if err != nil {
		return shape.MaxBytes
	}
	return size.Weight()
}

func (b *batch) add(r row) {
	size := weigh(r.entry)
	if size > maxEntryBytes {
		r.entry, r.err, size = nil, fmt.Errorf("it is larger than the limit of %d KiB, or too deeply nested", maxEntryBytes>>10), 0
	}
	b.rows, b.bytes = append(b.rows, r), b.bytes+size
	if r.entry == nil {
		return
	}
	needs, own := needs(r.entry), nameOf(r.entry)
	if d := r.entry.GetDomain(); d != nil {
		own = r.label // claims on one name bear on each other
		if wildcard, ok := r.host.Wildcard(); ok {
			needs = append(needs, wildcard.String())
		}
		if target := d.GetRedirect().GetHostname(); target != "" {
			needs = append(needs, target)
		}
	}
	b.touches[own], b.touches[nameOf(r.entry)] = true, true
	for _, name := range needs {
		if !b.touches[name] {
			b.touches[name] = false
		}
	}
}

// needs returns the full names of the tenants, and the site or domain, that e relies on, tenants first.
func needs(e *shinglev1.Entry) []string {
	tenant, _ := split(nameOf(e))
	names := []string{tenantName(tenant)}
	if site := e.GetDomain().GetSite(); site != "" {
		owner, _ := split(site)
		names = append(names, tenantName(owner), site)
	}
	if owner := e.GetRedirects().GetResource(); owner != "" {
		names = append(names, owner)
	}
	return names
}

// follows reports whether the outcome could differ if b overtook earlier.
func (b *batch) follows(earlier *batch) bool {
	for name, writes := range b.touches {
		if wrote, ok := earlier.touches[name]; ok && (writes || wrote) {
			return true
		}
	}
	return false
}

func (b *batch) entries() (entries []*shinglev1.Entry) {
	for _, r := range b.rows {
		if r.entry != nil {
			entries = append(entries, r.entry)
		}
	}
	return entries
}

// readBatches sends all of source to out, and closes it.
func (o *Options) readBatches(ctx context.Context, source *Source, out chan<- *batch) {
	defer close(out)
	b, seen := newBatch(), newRepeats()
	send := func() bool {
		b.read = source.offset()
		select {
		case out <- b:
			b = newBatch()
			return true
		case <-ctx.Done():
			return false
		}
	}
	add := func(r row) bool {
		if r.entry != nil && b.bytes > 0 && b.bytes+proto.Size(r.entry) > maxEntryBytes && !send() {
			return false
		}
		b.add(r)
		return len(b.rows) < batchRows && b.bytes < batchBytes || send()
	}
	for rec, err := range source.records {
		b.readErr = err
		if err != nil {
			break
		}
		r := o.decode(rec)
		switch {
		case rec.line == 0 && r.err != nil && (r.host.IsZero() || errors.Is(r.err, errExpired)): // nobody asked for this name
			r.label, r.warnings, r.err = rec.cells[colDomain], []string{"left out: " + r.err.Error()}, nil
		case r.entry != nil:
			r.err = seen.check(r, rec)
			if r.err != nil {
				r.entry = nil
			}
		}
		for _, before := range r.implied {
			if r.entry != nil && seen.isFirst(before) && !add(before) {
				return
			}
		}
		if !add(r) {
			return
		}
	}
	send()
}

// maxRepeats is how many rows are remembered, at about 60 bytes each.
const maxRepeats = 2 << 20

// repeats finds rows that contradict an earlier one. Were both sent, every run would change
// the record back and forth.
type repeats struct {
	seed  maphash.Seed
	seen  map[uint64]sighting
	files []string // those of the sightings
}

// A sighting is the first row of a subject. Its tenant and content are hashes.
type sighting struct{ file, line, tenant, content uint32 }

func newRepeats() *repeats {
	return &repeats{seed: maphash.MakeSeed(), seen: make(map[uint64]sighting)}
}

// isFirst reports whether no row so far has implied r too.
func (s *repeats) isFirst(r row) bool {
	key := maphash.String(s.seed, "implied "+nameOf(r.entry))
	_, ok := s.seen[key]
	if len(s.seen) < maxRepeats {
		s.seen[key] = sighting{}
	}
	return !ok
}

func (s *repeats) check(r row, rec record) error {
	name := nameOf(r.entry)
	tenant, _ := split(name)
	if r.kind == redirectsKind {
		name += "/redirects"
	}
	// Names count as they were understood, and not as they were spelt.
	rec.cells[colDomain], rec.cells[colTenant], rec.cells[colSite] = name, "", r.entry.GetDomain().GetSite()
	content := maphash.Comparable(s.seed, rec.cells)
	for key, value := range rec.notes {
		content ^= maphash.Comparable(s.seed, [2]string{key, value})
	}
	if len(s.files) == 0 || s.files[len(s.files)-1] != r.file {
		s.files = append(s.files, r.file)
	}
	now := sighting{uint32(len(s.files) - 1), uint32(r.line), uint32(maphash.String(s.seed, tenant)), uint32(content)}

	// A vouched row is filed under its hostname, which only one tenant can own, and any other
	// under its full name. So a row of the same domain may be under either.
	own, other := maphash.String(s.seed, name), maphash.String(s.seed, r.label)
	if r.entry.GetDomain().GetVouched() {
		own, other = other, own
	}
	first, ok := s.seen[own]
	if !ok && r.kind == domainKind {
		first, ok = s.seen[other]
		ok = ok && first.tenant == now.tenant
	}
	switch {
	case ok && first.content != now.content && s.files[first.file] != r.file:
		return fmt.Errorf("line %d of %s has it too, with other values; keep one of the two rows", first.line, s.files[first.file])
	case ok && first.content != now.content:
		return fmt.Errorf("line %d has it too, with other values; keep one of the two rows", first.line)
	case !ok && len(s.seen) < maxRepeats:
		s.seen[own] = now
	}
	return nil
}
