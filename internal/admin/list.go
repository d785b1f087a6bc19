package admin

import (
	"errors"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/admin/filter"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

const (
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
	size := c.check.PageSize(req.GetPageSize())
	message := empty[M]().ProtoReflect().Descriptor()
	matches, err := filter.Compile(req.GetFilter(), message, l.fields)
	if err != nil {
		c.check.Invalid("filter", "%v", err)
	}
	tokens := request.NewPageTokens(string(message.Name()), l.tenant, req.GetFilter())
	cursor, ok := tokens.Decode(req.GetPageToken())
	if !ok {
		c.check.RefusePageToken()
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
				room -= proto.Size(row.Record)
				if len(page) == size || room < 0 {
					return page, tokens.Encode(cursor), nil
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
	return page, tokens.Encode(cursor), nil
}

func (l listing[R, M]) scan(c *call, cursor string, limit int) (rows []store.Listed[M], err error) {
	err = c.work.View(func(tx *store.Tx) error {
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
			rows[i].Record, err = l.show(c, tx, r.Record)
			if err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, store.ErrCursor) {
		c.check.RefusePageToken()
		return nil, c.check.Refusal()
	}
	return rows, err
}

// nameField lets a filter give the tenant or site at path by its full name, or by
// the short one that people type: "acme", or "acme/web".
func nameField(path string) filter.Field {
	return filter.Field{Path: path, Form: func(text, name string) string {
		short := strings.Replace(strings.TrimPrefix(name, "tenants/"), "/sites/", "/", 1)
		// Trying both forms would have "t*" match every name.
		full := strings.HasPrefix(text, "tenants/") || strings.HasPrefix(text, "*/") || strings.Contains(text, "/sites/")
		if full && text != short { // a tenant may be called "tenants"
			return name
		}
		return short
	}}
}
