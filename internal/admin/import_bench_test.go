package admin_test

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/internal/admin/admintest"
	"github.com/shingle-proxy/shingle/internal/certs/certstest"
	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
	"github.com/shingle-proxy/shingle/store"
)

// durableEtcd returns an etcd that waits for its disk, as one in production does.
func durableEtcd(b *testing.B) *clientv3.Client {
	b.Helper()
	member := must(etcdembed.Start(b.Context(), etcdembed.Config{Dir: b.TempDir()}))
	b.Cleanup(member.Close)
	etcd := must(member.Client())
	b.Cleanup(func() { etcd.Close() })
	return etcd
}

// putRaw writes values in transactions as full as etcd allows.
func putRaw(b *testing.B, etcd *clientv3.Client, values map[string]string) {
	b.Helper()
	for keys := range slices.Chunk(slices.Collect(maps.Keys(values)), 128) {
		var ops []clientv3.Op
		for _, key := range keys {
			ops = append(ops, clientv3.OpPut(key, values[key]))
		}
		must(etcd.Txn(b.Context()).Then(ops...).Commit())
	}
}

// BenchmarkImport imports domains with certificates, one call at a time, and then writes
// the same keys and values straight to another etcd.
func BenchmarkImport(b *testing.B) {
	const domains = 10_000
	ca, pairs := certstest.NewCA(b), make([]certstest.Pair, domains)
	host := func(i int) string { return fmt.Sprintf("shop.customer-%d.com", i) }
	for i := range pairs {
		pair := ca.Issue(b, certstest.Spec{Names: []string{host(i)}})
		pairs[i] = certstest.Pair{ChainPEM: pair.ChainPEM, KeyPEM: pair.KeyPEM}
	}
	for _, perTenant := range []int{domains, 10, 1} {
		var entries []*pb.Entry
		for i, pair := range pairs {
			tenant := fmt.Sprintf("tenants/t%d", i/perTenant)
			if i%perTenant == 0 {
				entries = append(entries, siteEntry(tenant+"/sites/web", site(fmt.Sprintf("https://app%d.example.net", i))))
			}
			entries = append(entries, domainEntry(tenant, host(i), &pb.Domain{Site: tenant + "/sites/web", Vouched: true, CertificateUpload: upload(pair)}))
		}
		b.Run(fmt.Sprintf("domains-per-tenant=%d", perTenant), func(b *testing.B) {
			for b.Loop() {
				benchImport(b, entries, domains)
			}
		})
	}
}

func benchImport(b *testing.B, entries []*pb.Entry, domains float64) {
	b.Helper()
	etcd := durableEtcd(b)
	var secret string
	server := admintest.New(b, func(c *admin.Config) {
		c.Store = store.New(etcd, store.DefaultPrefix, c.Store.Keyring())
		check(c.Store.Init(b.Context()))
		secret = must(admin.MintOperatorToken(b.Context(), c.Store, "benchmark"))
	})
	c := connect(b, server, secret)
	run := func(want pb.EntryResult_Outcome) {
		for chunk := range slices.Chunk(entries, 1000) {
			for _, r := range must(c.importing(&pb.ImportEntriesRequest{Entries: chunk, CreateTenants: true})).GetResults() {
				if r.GetOutcome() != want {
					b.Fatalf("got %v, want %v", r, want)
				}
			}
		}
	}
	imported := measure("import", func() { run(pb.EntryResult_CREATED) })
	repeated := measure("rerun", func() { run(pb.EntryResult_UNCHANGED) })

	all, values := must(etcd.Get(b.Context(), store.DefaultPrefix, clientv3.WithPrefix())), make(map[string]string)
	for _, kv := range all.Kvs {
		values[string(kv.GetKey())] = string(kv.GetValue())
	}
	other := durableEtcd(b)
	raw := measure("raw", func() { putRaw(b, other, values) })

	must(etcd.Compact(b.Context(), all.Header.GetRevision(), clientv3.WithCompactPhysical()))
	b.ReportMetric(float64(must(etcd.Status(b.Context(), etcd.Endpoints()[0])).DbSizeInUse)/domains, "etcd-B/domain")
	for _, spent := range []cost{imported, repeated, raw} {
		b.ReportMetric(float64(spent.wall.Microseconds())/domains, spent.of+"-µs/domain")
		b.ReportMetric(float64(spent.cpu.Microseconds())/domains, spent.of+"-cpu-µs/domain")
	}
	b.ReportMetric(imported.wall.Seconds()/raw.wall.Seconds(), "import/raw")
}

// A cost is what some work took of the process, which is client, server and etcd in one.
type cost struct {
	of        string
	wall, cpu time.Duration
}

func measure(name string, work func()) cost {
	runtime.GC()
	start, before := time.Now(), cpuTime()
	work()
	return cost{name, time.Since(start), cpuTime() - before}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
