package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/catalog"
	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/store"
)

const (
	// searchTimeout is several times what it takes to diagnose a million domains.
	searchTimeout = 2 * time.Minute
	// What a tenant is charged, as bytes, for each row and each record that it reads from the catalog.
	rowBytes, recordBytes = 4, 64
)

type searchRequest interface {
	listRequest
	GetQuery() string
}

// A shelf is a table of the catalog, as a list shows it.
type shelf[M proto.Message] struct {
	table catalog.Table
	// narrow moves what it can of a sieve's filter into tests of rows. tx reads from the view.
	narrow func(*call, *store.Tx, *catalog.View, *sieve[M]) error
	// preload fetches at once what showing some rows would read piece by piece.
	preload func(*store.Tx, []catalog.Ref) error
	// show fails with [store.ErrNotFound] if the row's record is gone.
	show func(*call, *store.Tx, catalog.Ref) (M, error)
}

// A search is a list in the order of names, with a total. The catalog says which records match,
// and the page is then read from etcd.
type search[M proto.Message] struct {
	tenant  string // whose they are, or empty for all
	fields  []filter.Field
	shelves []shelf[M] // in the order in which they are listed

	query  rowTest // nil if there is none
	filter filter.Filter
}

// A place is a row of a search.
type place struct {
	shelf int
	catalog.Ref
}

// A total is how many records match.
type total struct {
	size      int32
	estimated bool
}

// A result is a page of a search.
type result[M proto.Message] struct {
	page []M
	next string
	total
}

// A bookmark is what a page token holds. Only the first page is counted, and passes its total on.
type bookmark struct {
	total
	shelf int
	after string // the key of a row of that; empty before the first page
}

const bookmarkFormat = "%d %t %d %q"

func (b bookmark) String() string {
	return fmt.Sprintf(bookmarkFormat, b.size, b.estimated, b.shelf, b.after)
}

func parseBookmark(text string, shelves int) (b bookmark, ok bool) {
	if text == "" {
		return b, true
	}
	_, err := fmt.Sscanf(text, bookmarkFormat, &b.size, &b.estimated, &b.shelf, &b.after)
	return b, err == nil && b.shelf >= 0 && b.shelf < shelves
}

// page returns the page that req asks for. It is empty only if it is the last.
func (s search[M]) page(c *call, req searchRequest) (r result[M], err error) {
	size := c.check.PageSize(req.GetPageSize())
	message := empty[M]().ProtoReflect().Descriptor()
	s.filter = checkFilter(c, req, message, s.fields)
	s.query = checkQuery(c, req.GetQuery())
	tokens := request.NewPageTokens(string(message.Name()), s.tenant, fmt.Sprintf("%d %q %s", len(s.shelves), req.GetQuery(), req.GetFilter()))
	text, ours := tokens.Decode(req.GetPageToken())
	at, ok := parseBookmark(text, len(s.shelves))
	if !ours || !ok {
		c.check.RefusePageToken()
	}

	for more := true; more && len(r.page) == 0; { // all that were found may have changed since
		found, err := s.find(c, at, size+1) // one more shows whether this page is the last
		if err != nil {
			return result[M]{}, err
		}
		if at.after == "" {
			at.total = found.total()
		}
		var used int
		r.page, used, err = s.read(c, found.places[:min(size, len(found.places))])
		if err != nil {
			return result[M]{}, err
		}
		r.next, r.total = "", at.total
		if more = used < len(found.places); more {
			at.shelf, at.after = found.places[used-1].shelf, found.places[used-1].Key()
			r.next = tokens.Encode(at.String())
		}
	}
	return r, nil
}

// findings are the first rows that match, and how many more do.
type findings struct {
	places    []place
	more      float64
	estimated bool
}

func (f findings) total() total {
	return total{int32(min(float64(len(f.places))+math.Round(f.more), math.MaxInt32)), f.estimated}
}

// find returns up to limit rows after a bookmark, as of a moment since the call began. For
// a first page, it counts the rest.
func (s search[M]) find(c *call, at bookmark, limit int) (found findings, err error) {
	var snapshot *store.Tx
	if err := viewTenant(c, s.tenant, func(tx *store.Tx) error { snapshot = tx; return nil }); err != nil {
		return findings{}, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, searchTimeout)
	defer cancel()
	endTurn, err := c.ticket.AwaitSearch(ctx)
	if err != nil {
		return findings{}, err
	}
	defer endTurn()
	err = c.Catalog.Read(ctx, snapshot.Position(), func(v *catalog.View) (err error) {
		tx := snapshot.Through(ctx, v)
		found, err = s.findIn(ctx, c, tx, v, at, limit)
		rows, records := v.Work()
		c.ticket.ChargeBytes(rows*rowBytes + records*recordBytes + tx.BytesRead())
		return err
	})
	if errors.Is(err, catalog.ErrBehind) {
		err = apierr.CatalogBehind.Errorf("this server is still indexing the store, or cannot write its index; try again, or ask another")
	}
	return found, err
}

func (s search[M]) findIn(ctx context.Context, c *call, tx *store.Tx, v *catalog.View, at bookmark, limit int) (found findings, _ error) {
	counting := at.after == ""
	for i, after := at.shelf, at.after; i < len(s.shelves) && (counting || len(found.places) < limit); i, after = i+1, "" {
		shelf := s.shelves[i]
		sieve := &sieve[M]{ctx: ctx, rest: slices.Clone(s.filter)}
		sieve.show = func(row *catalog.Row) (M, error) { return shelf.show(c, tx, row.Ref()) }
		if s.query != nil {
			sieve.tests = append(sieve.tests, s.query)
		}
		if err := shelf.narrow(c, tx, v, sieve); err != nil {
			return findings{}, err
		}
		rows := v.Search(catalog.Query{Table: shelf.table, Tenant: s.tenant, After: after, Keep: sieve.keeps})
		refs, err := sieve.first(rows, limit-len(found.places))
		for _, ref := range refs {
			found.places = append(found.places, place{i, ref})
		}
		if err == nil && counting {
			var more float64
			var estimated bool
			more, estimated, err = sieve.count(rows, maxCounted)
			found.more, found.estimated = found.more+more, found.estimated || estimated
		}
		if err != nil {
			return findings{}, err
		}
	}
	return found, nil
}

// read returns those of the records at some places that still match, for as long as a page has
// room, and how many places that took.
func (s search[M]) read(c *call, places []place) (page []M, used int, _ error) {
	room := maxPageBytes
	for some := range slices.Chunk(places, scanStep) {
		shown, err := s.show(c, some)
		if err != nil {
			return nil, 0, err
		}
		for _, m := range shown {
			if r := m.ProtoReflect(); r.IsValid() && s.filter.Matches(r) {
				if room -= proto.Size(m); room < 0 && len(page) > 0 {
					return page, used, nil
				}
				page = append(page, m)
			}
			used++
		}
	}
	return page, used, nil
}

// show returns the resource at each place, or nil where there is none any more.
func (s search[M]) show(c *call, places []place) (shown []M, err error) {
	refs := make([][]catalog.Ref, len(s.shelves))
	for _, p := range places {
		refs[p.shelf] = append(refs[p.shelf], p.Ref)
	}
	err = c.work.View(func(tx *store.Tx) error {
		shown = shown[:0]
		for i, shelf := range s.shelves {
			if err := shelf.preload(tx, refs[i]); err != nil {
				return err
			}
			for _, ref := range refs[i] {
				m, err := shelf.show(c, tx, ref)
				if _, err := store.Found(err); err != nil {
					return err
				}
				shown = append(shown, m)
			}
		}
		return nil
	})
	return shown, err
}
