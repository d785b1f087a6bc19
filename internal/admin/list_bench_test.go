package admin_test

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/storetest"
)

// BenchmarkListDomains times a page of a tenant's domains, as a mean over pages in a row,
// and the count of them. Neither should grow with the tenant.
func BenchmarkListDomains(b *testing.B) {
	const step = 10_000
	c, seeded := start(b), 0
	for _, size := range []int{10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprintf("domains=%d", size), func(b *testing.B) {
			for ; seeded < size; seeded += step {
				seedDomains(b, c, seeded, step)
			}
			list := func(req *pb.ListDomainsRequest) func() {
				return func() { req.PageToken = must(c.ListDomains(c.ctx, req)).GetNextPageToken() }
			}
			export := &pb.ExportEntriesRequest{Parent: acme}
			benchCall(b, "page", list(&pb.ListDomainsRequest{Parent: acme}))
			benchCall(b, "all-tenants", list(&pb.ListDomainsRequest{Parent: "tenants/-"}))
			benchCall(b, "export", func() { export.PageToken = must(c.exporting(export)).GetNextPageToken() })
			benchCall(b, "count", func() { c.domainCount(acme) })
		})
	}
}

func benchCall(b *testing.B, name string, call func()) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		spent := measure(name, func() {
			for b.Loop() {
				call()
			}
		})
		b.ReportMetric(float64(spent.cpu.Microseconds())/float64(b.N), "cpu-µs/op")
	})
}

// seedDomains writes the records and index entries of n of acme's domains, and no counts.
func seedDomains(b *testing.B, c *client, first, n int) {
	b.Helper()
	values := make(map[string]string)
	for i := range n {
		d := &model.Domain{
			Meta: &model.Meta{Uid: 1, Generation: 1}, Hostname: fmt.Sprintf("shop.customer-%d.com", first+i), Tenant: "acme",
			Site: &model.SiteRef{Tenant: "acme", Id: "web"}, Proof: pb.Domain_VOUCHED,
		}
		const root = store.DefaultPrefix + "/v1/"
		values[root+storetest.ServingKey(d.Key())] = "\x01" + string(must(proto.Marshal(d)))
		values[fmt.Sprintf("%sindex/%03x/acme/%03x/%s", root, model.PartitionOf("acme"), d.Key().Partition(), d.GetHostname())] = ""
	}
	putRaw(b, c.server.Store.Etcd, values)
}
