package admin

import (
	"errors"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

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

// A listing is a small collection of records, to be read from etcd a page at a time. Large ones are a [search].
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
	wanted := checkFilter(c, req, message, l.fields)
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
			if m := row.Record.ProtoReflect(); m.IsValid() && wanted.Matches(m) {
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
	err = viewTenant(c, l.tenant, func(tx *store.Tx) error {
		records, err := l.fetch(tx, cursor, limit)
		if err != nil {
			return err
		}
		rows = make([]store.Listed[M], len(records))
		for i, r := range records {
			rows[i].Cursor = r.Cursor
			m, err := l.show(c, tx, r.Record)
			if err != nil {
				return err
			}
			rows[i].Record = concealed(c, m) // ahead of the filter, which could spell a secret out
		}
		return nil
	})
	if errors.Is(err, store.ErrCursor) {
		c.check.RefusePageToken()
		return nil, c.check.Refusal()
	}
	return rows, err
}

// viewTenant runs fn on a snapshot, unless that lacks the tenant whose list is asked for. It may be empty.
func viewTenant(c *call, tenant string, fn func(*store.Tx) error) error {
	return c.work.View(func(tx *store.Tx) error {
		if tenant != "" {
			if _, err := tenantdb.Get(tx, tenant); err != nil {
				return err
			}
		}
		return fn(tx)
	})
}

func checkFilter(c *call, req listRequest, message protoreflect.MessageDescriptor, fields []filter.Field) filter.Filter {
	f, err := filter.Compile(req.GetFilter(), message, fields)
	if err != nil {
		c.check.Invalid("filter", "%v", err)
	}
	return f
}

// nameField lets a filter give the tenant or site at path by its full name, or by
// the short one that people type: "acme", or "acme/web".
func nameField(path string) filter.Field {
	return filter.Field{Path: path, Form: func(text, name string) string {
		short := shortName(name)
		// Trying both forms would have "t*" match every name.
		if isFullName(text) && text != short { // a tenant may be called "tenants"
			return name
		}
		return short
	}}
}

func shortName(name string) string {
	return strings.Replace(strings.TrimPrefix(name, "tenants/"), "/sites/", "/", 1)
}

func isFullName(pattern string) bool {
	return strings.HasPrefix(pattern, "tenants/") || strings.HasPrefix(pattern, "*/") || strings.Contains(pattern, "/sites/")
}
