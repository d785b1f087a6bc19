package store_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/bulk"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/etcdconn"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// A rangeMeter notes the most keys that etcd has had to walk for one read.
type rangeMeter struct {
	clientv3.KV
	widest int64
}

func (m *rangeMeter) Do(ctx context.Context, op clientv3.Op) (clientv3.OpResponse, error) {
	resp, err := m.KV.Do(ctx, op)
	if err == nil && op.IsGet() {
		m.widest = max(m.widest, resp.Get().Count)
	}
	return resp, err
}

func TestAListOfAllDomainsNeverWalksALargeTenantWhole(t *testing.T) {
	const large = 1000
	f, p := storetest.New(t), model.PartitionOf("a")
	damaged := neighbour("a-m", p)
	var want []string
	// In the index, all but the last of those in partition p come before "a". By id, none does.
	for tenant, domains := range map[string]int{
		neighbour("first", 0): 3, neighbour("last", model.Partitions-1): 3,
		neighbour("a-b", p): 3, damaged: large, neighbour("a-z", p): 3, "a": large, neighbour("a", p): 3,
	} {
		f.AddTenant(t, tenant)
		for first := 0; first < domains; first += store.MaxBatch {
			var names []string
			var drafts []model.Record
			for i := first; i < min(first+store.MaxBatch, domains); i++ {
				name := fmt.Sprintf("n%d.%s.test", i, tenant)
				names, drafts = append(names, name), append(drafts, storetest.Domain(tenant, name))
				want = append(want, fmt.Sprintf("%03x/%s/%03x/%s", model.PartitionOf(tenant), tenant, model.PartitionOf(name), name))
			}
			f.Write(t, func(tx *store.Tx) error {
				must(t, bulk.Preload(tx, drafts...))
				for _, name := range names {
					must(t, domaindb.Put(tx, storetest.Domain(tenant, name)))
				}
				return nil
			})
		}
	}
	slices.Sort(want)
	f.PutRaw(t, fmt.Sprintf("usage/%s/%03x/%s", model.KindTenant, p, damaged), "junk")

	client, err := etcdconn.Dial([]string{f.Listen(t)})
	must(t, err)
	defer client.Close()
	meter := &rangeMeter{KV: client.KV}
	client.KV = meter
	s := store.New(client, store.DefaultPrefix, f.Keyring())
	// These pages end just before a large tenant, within one, at its end, and not at all.
	for _, limit := range []int{6, 250, 6 + large, 3 * large} {
		var got []string
		meter.widest = 0
		for cursor, full := "", true; full; {
			must(t, s.View(t.Context(), func(tx *store.Tx) error {
				page, err := bulk.Names(tx, model.KindDomain, "", cursor, limit)
				for _, listed := range page {
					got, cursor = append(got, listed.Cursor), listed.Cursor
				}
				full = len(page) == limit
				return err
			}))
		}
		if !slices.Equal(got, want) {
			t.Errorf("in pages of %d: got %d names, want %d in order:\n%.500s", limit, len(got), len(want), strings.Join(got, " "))
		}
		if meter.widest == 0 || meter.widest >= large {
			t.Errorf("in pages of %d: etcd walked %d keys for one read, want fewer than a large tenant's %d", limit, meter.widest, large)
		}
	}
}
