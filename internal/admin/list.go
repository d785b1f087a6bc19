package admin

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
	// maxPageBytes keeps a reply within the 4 MiB that gRPC clients accept.
	maxPageBytes = 3 << 20
	// maxScan bounds the work of a page whose filter matches little.
	maxScan = 5000
	// scanStep is how many records are held in memory at a time.
	scanStep = 250
)

type listRequest interface {
	GetPageSize() int32
	GetPageToken() string
	GetFilter() string
}

// A listing is a collection of records, to be shown a page at a time.
type listing[R any, M proto.Message] struct {
	tenant string // whose they are, or empty if they are not one tenant's
	fields []filter.Field
	fetch  func(tx *store.Tx, cursor string, limit int) ([]store.Listed[R], error)
	// show returns nil for a record that the caller may not see.
	show func(*call, *store.Tx, R) (M, error)
}

// page returns the page that req asks for, and the token of the next.
func (l listing[R, M]) page(c *call, req listRequest) (page []M, next string, err error) {
	size := c.pageSize(req.GetPageSize())
	message := empty[M]().ProtoReflect().Descriptor()
	matches, err := filter.Compile(req.GetFilter(), message, l.fields)
	if err != nil {
		c.invalid("filter", "%v", err)
	}
	tokens := newPageTokens(string(message.Name()), l.tenant, req.GetFilter())
	cursor, ok := tokens.decode(req.GetPageToken())
	if !ok {
		c.refusePageToken()
	}

	room := maxPageBytes
	for scanned := 0; scanned < maxScan; {
		limit := min(scanStep, maxScan-scanned)
		if req.GetFilter() == "" {
			limit = min(limit, size-len(page)+1) // one more shows whether this page is the last
		}
		rows, err := l.scan(c, cursor, limit)
		if err != nil {
			return nil, "", err
		}
		for _, row := range rows {
			if m := row.Record.ProtoReflect(); m.IsValid() && matches(m) {
				if room -= proto.Size(row.Record); len(page) == size || room < 0 {
					return page, tokens.encode(cursor), nil
				}
				page = append(page, row.Record)
			}
			cursor = row.Cursor
		}
		if len(rows) < limit {
			return page, "", nil
		}
		scanned += limit
	}
	return page, tokens.encode(cursor), nil
}

func (l listing[R, M]) scan(c *call, cursor string, limit int) (rows []store.Listed[M], err error) {
	err = c.view(func(tx *store.Tx) error {
		if l.tenant != "" {
			if _, err := tenantdb.Get(tx, l.tenant); err != nil {
				return err
			}
		}
		records, err := l.fetch(tx, cursor, limit)
		if err != nil {
			return err
		}
		rows = make([]store.Listed[M], len(records))
		for i, r := range records {
			rows[i].Cursor = r.Cursor
			if rows[i].Record, err = l.show(c, tx, r.Record); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, store.ErrCursor) {
		c.refusePageToken()
		return nil, c.refusal()
	}
	return rows, err
}

func (c *call) pageSize(asked int32) int {
	if asked < 0 {
		c.invalid("page_size", "must not be negative; leave it unset for %d", defaultPageSize)
	}
	return int(min(cmp.Or(asked, defaultPageSize), maxPageSize))
}

func (c *call) refusePageToken() {
	c.invalid("page_token", "is not from this list; pass the previous page's next_page_token, with the same parent and filter")
}

// pageTokens ties cursors to one list. That catches mistakes, and need do no more:
// the store keeps any cursor within the list that it is given to.
type pageTokens [8]byte

func newPageTokens(kind, tenant, filter string) pageTokens {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s", kind, tenant, filter))
	return pageTokens(sum[:])
}

func (p pageTokens) encode(cursor string) string {
	return base64.RawURLEncoding.EncodeToString(append(p[:], cursor...))
}

func (p pageTokens) decode(token string) (cursor string, ok bool) {
	raw, err := base64.RawURLEncoding.DecodeString(token)
	raw, ok = bytes.CutPrefix(raw, p[:])
	return string(raw), token == "" || err == nil && ok
}
