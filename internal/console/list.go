package console

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
)

const (
	pageSize = 50
	// maxSorted is the longest list that can be sorted by a column. The API lists in the order of
	// names, so for any other order the console has to fetch every row.
	maxSorted = 500
)

// A batch is what a call for a page returns.
type batch[M any] struct {
	Rows      []M
	next      string
	Total     int32
	Estimated bool
}

type counted interface {
	GetNextPageToken() string
	GetTotalSize() int32
	GetTotalSizeEstimated() bool
}

func batchOf[M any](rows []M, resp counted) batch[M] {
	return batch[M]{rows, resp.GetNextPageToken(), resp.GetTotalSize(), resp.GetTotalSizeEstimated()}
}

// A column is a heading of a list. One with no key does not sort.
type column[M any] struct {
	label, key string
	// minor columns are left out on a narrow screen.
	minor   bool
	compare func(a, b M) int
}

func by[M any, K cmp.Ordered](key func(M) K) func(a, b M) int {
	return func(a, b M) int { return cmp.Compare(key(a), key(b)) }
}

func byTime[M any](key func(M) *timestamppb.Timestamp) func(a, b M) int {
	return by(func(m M) int64 { return key(m).AsTime().UnixMilli() })
}

// A list is one page of a table, as the URL's "sort" and "page" ask for it.
type list[M any] struct {
	batch[M]
	Headers     []header
	First, Next string // URLs, where there are such pages
	TooLong     bool   // to be sorted
}

type header struct {
	Label, URL, Order string
	Minor             bool
}

func newList[M any](v *visit, fetch func(size int32, token string) (batch[M], error), columns ...column[M]) (l list[M], err error) {
	key, descending := strings.CutPrefix(v.Query("sort"), "-")
	sorted := slices.IndexFunc(columns, func(c column[M]) bool { return c.key == key && key != "" })
	page := v.Query("page")
	if sorted >= 0 {
		if l.batch, err = fetch(maxSorted, ""); err != nil {
			return l, err
		}
	}
	if sorted < 0 || l.next != "" {
		sorted = -1
		l.batch, err = fetch(pageSize, page)
	} else {
		if slices.SortStableFunc(l.Rows, columns[sorted].compare); descending {
			slices.Reverse(l.Rows)
		}
		from, _ := strconv.Atoi(page)
		if l.Rows = l.Rows[min(max(from, 0), len(l.Rows)):]; len(l.Rows) > pageSize {
			l.Rows, l.next = l.Rows[:pageSize], strconv.Itoa(max(from, 0)+pageSize)
		}
	}
	if l.next != "" {
		l.Next = v.With("page", l.next)
	}
	if page != "" {
		l.First = v.With("page", "")
	}
	l.TooLong = l.Total > maxSorted
	for i, c := range columns {
		h, sort := header{Label: c.label, Minor: c.minor}, c.key
		if i == max(sorted, 0) && descending && sorted >= 0 {
			h.Order = "descending"
		} else if i == max(sorted, 0) {
			h.Order, sort = "ascending", "-"+c.key
		}
		if c.key != "" && !l.TooLong {
			h.URL = v.With("sort", sort, "page", "")
		}
		l.Headers = append(l.Headers, h)
	}
	return l, err
}

// A choice is an option of a list's filter, with what it means to the API.
type choice struct{ value, label, filter string }

// filterOf returns the AIP-160 term of the choice that the URL's "show" makes, and the options to offer.
func filterOf(v *visit, choices []choice) (term string, options []option) {
	for _, c := range choices {
		if options = append(options, option{c.value, c.label}); c.value == v.Query("show") {
			term = c.filter
		}
	}
	return term, options
}

func allOf(terms ...string) string {
	return strings.Join(slices.DeleteFunc(terms, func(t string) bool { return t == "" }), " AND ")
}

// A listPage is a list with its filter.
type listPage[M any] struct {
	list[M]
	Choices []option
}

func (v *visit) fetchDomains(req *pb.ListDomainsRequest) (batch[*pb.Domain], error) {
	resp, err := v.api.ListDomains(v.ctx, req)
	return batchOf(resp.GetDomains(), resp), err
}

func (v *visit) fetchSites(req *pb.ListSitesRequest) (batch[*pb.Site], error) {
	resp, err := v.api.ListSites(v.ctx, req)
	return batchOf(resp.GetSites(), resp), err
}

func (v *visit) fetchTenants(req *pb.ListTenantsRequest) (batch[*pb.Tenant], error) {
	resp, err := v.api.ListTenants(v.ctx, req)
	return batchOf(resp.GetTenants(), resp), err
}
