package store_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/storetest"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/tokendb"
)

// A list gives any kind of record as "<tenant>/<id>".
type list func(tx *store.Tx, tenant, cursor string, limit int) ([]store.Listed[string], error)

func listOf[T any](fetch func(*store.Tx, string, string, int) ([]store.Listed[T], error), id func(T) string) list {
	return func(tx *store.Tx, tenant, cursor string, limit int) (ids []store.Listed[string], err error) {
		page, err := fetch(tx, tenant, cursor, limit)
		for _, listed := range page {
			ids = append(ids, store.Listed[string]{Record: id(listed.Record), Cursor: listed.Cursor})
		}
		return ids, err
	}
}

func listDomains(tx *store.Tx, tenant, cursor string, limit int) ([]store.Listed[*model.Domain], error) {
	list, _, err := domaindb.ListNamed(tx, tenant, cursor, limit, func(string) bool { return true })
	return list, err
}

var lists = map[string]list{
	"tenants": listOf(
		func(tx *store.Tx, _, cursor string, limit int) ([]store.Listed[*model.Tenant], error) {
			return tenantdb.List(tx, cursor, limit)
		},
		func(t *model.Tenant) string { return t.GetId() + "/" }),
	"sites":   listOf(sitedb.List, func(s *model.Site) string { return s.Key().ID }),
	"domains": listOf(listDomains, func(d *model.Domain) string { return d.GetTenant() + "/" + d.GetHostname() }),
	"tokens": listOf(
		func(tx *store.Tx, tenant, cursor string, limit int) ([]store.Listed[*model.Token], error) {
			owner, _ := tenantdb.Get(tx, tenant) // nil for all
			return tokendb.List(tx, owner, cursor, limit)
		},
		func(t *model.Token) string { return t.GetTenant() + "/" + t.GetId()[31:] }),
}

// neighbour returns the first id that is prefix and a number, and in partition p.
func neighbour(prefix string, p model.Partition) string {
	for i := 0; ; i++ {
		if id := fmt.Sprint(prefix, i); model.PartitionOf(id) == p {
			return id
		}
	}
}

// populate stores tenants whose keys are next to each other, and others at both ends
// of the partitions. It returns what each list should hold.
func populate(t *testing.T, f *storetest.Fixture) map[string][]string {
	t.Helper()
	p := model.PartitionOf("a")
	want := make(map[string][]string)
	for _, id := range []string{"a", neighbour("a", p), neighbour("a-", p), neighbour("first", 0), neighbour("last", model.Partitions-1)} {
		f.AddTenant(t, id)
		f.Write(t, func(tx *store.Tx) error {
			return errors.Join(
				sitedb.Put(tx, &model.Site{Tenant: id, Id: "web-2"}),
				domaindb.Put(tx, pending(id, "example.co")),
				domaindb.Put(tx, storetest.Domain(id, "*."+id+".example.com")),
				createToken(id, 1)(tx), createToken(id, 2)(tx))
		})
		want["tenants"] = append(want["tenants"], id+"/")
		want["sites"] = append(want["sites"], id+"/web", id+"/web-2")
		want["domains"] = append(want["domains"], id+"/example.co", id+"/*."+id+".example.com")
		want["tokens"] = append(want["tokens"], id+"/1", id+"/2")
	}
	for _, name := range []string{neighbour("example.co", model.PartitionOf("example.co")), neighbour("x.a", 0), neighbour("x.a", model.Partitions-1)} {
		f.Put(t, storetest.Domain("a", name))
		want["domains"] = append(want["domains"], "a/"+name)
	}
	return want
}

func TestLists(t *testing.T) {
	f := storetest.New(t)
	stored := populate(t, f)
	for kind, list := range lists {
		for _, tenant := range []string{"", "a"} {
			if kind == "tenants" && tenant != "" {
				continue
			}
			want := slices.DeleteFunc(slices.Sorted(slices.Values(stored[kind])), func(id string) bool {
				return tenant != "" && !strings.HasPrefix(id, tenant+"/")
			})
			t.Run(fmt.Sprintf("%s of %q under every page size", kind, tenant), func(t *testing.T) {
				for limit := 1; limit <= len(want)+1; limit++ {
					if got := readAll(t, f, list, tenant, limit); !slices.Equal(got, want) {
						t.Errorf("in pages of %d: got %q, want %q", limit, got, want)
					}
				}
			})
			t.Run(fmt.Sprintf("%s of %q keep to themselves whatever the cursor", kind, tenant), func(t *testing.T) {
				must(t, f.View(t.Context(), func(tx *store.Tx) error {
					for _, cursor := range oddCursors(t, tx, list) {
						page, err := list(tx, tenant, cursor, 2)
						if err != nil && !errors.Is(err, store.ErrCursor) {
							t.Errorf("cursor %q: %v", cursor, err)
						}
						for _, listed := range page {
							if !slices.Contains(want, listed.Record) {
								t.Errorf("cursor %q gave %s", cursor, listed.Record)
							}
						}
					}
					return nil
				}))
			})
		}
	}
}

func readAll(t *testing.T, f *storetest.Fixture, list list, tenant string, limit int) (ids []string) {
	t.Helper()
	must(t, f.View(t.Context(), func(tx *store.Tx) error {
		for cursor := ""; ; {
			page, err := list(tx, tenant, cursor, limit)
			for _, listed := range page {
				ids, cursor = append(ids, listed.Record), listed.Cursor
			}
			if len(page) < limit {
				return err
			}
		}
	}))
	slices.Sort(ids)
	return ids
}

// oddCursors returns malformed cursors, and the real ones of every tenant.
func oddCursors(t *testing.T, tx *store.Tx, list list) []string {
	t.Helper()
	own := fmt.Sprintf("%03x/a", model.PartitionOf("a"))
	cursors := []string{
		"/", "//", "0", "5/", "3FF/", "400/", "-1/", "fffff/", "\x00", "\xff", "../identity", "000/a/", "000/\xff",
		own, own + "/", own + "/\xff", own + "/400/", own + "/000/\xff", own + "/../b/",
	}
	page, err := list(tx, "", "", 100)
	must(t, err)
	for _, listed := range page {
		cursors = append(cursors, listed.Cursor)
	}
	return cursors
}
