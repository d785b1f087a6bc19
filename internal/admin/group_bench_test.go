package admin_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	pb "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin"
	"github.com/shingle-proxy/shingle/store"
)

// A distantKV holds up each transaction on its way to etcd, and again on its way back.
type distantKV struct{ clientv3.KV }

const distance = 10 * time.Millisecond

func (kv distantKV) Txn(ctx context.Context) clientv3.Txn { return distantTxn{kv.KV.Txn(ctx)} }

type distantTxn struct{ clientv3.Txn }

func (t distantTxn) If(cmps ...clientv3.Cmp) clientv3.Txn { return distantTxn{t.Txn.If(cmps...)} }
func (t distantTxn) Then(ops ...clientv3.Op) clientv3.Txn { return distantTxn{t.Txn.Then(ops...)} }
func (t distantTxn) Else(ops ...clientv3.Op) clientv3.Txn { return distantTxn{t.Txn.Else(ops...)} }

func (t distantTxn) Commit() (*clientv3.TxnResponse, error) {
	time.Sleep(distance)
	defer time.Sleep(distance)
	return t.Txn.Commit()
}

// BenchmarkCreatesFarFromEtcd adds domains to one shared site with a provisioner's token.
func BenchmarkCreatesFarFromEtcd(b *testing.B) {
	for _, load := range []struct{ callers, servers int }{{1, 1}, {64, 1}, {64, 3}} {
		b.Run(fmt.Sprintf("callers=%d/servers=%d", load.callers, load.servers), func(b *testing.B) {
			operator := start(b)
			operator.limit("domains=unlimited")
			f, secret := operator.server.Store, operator.asProvisioner().secret
			var clients []*client
			for range load.servers {
				clients = append(clients, connect(b, operator.server.Replica(b, func(c *admin.Config) {
					c.Store = store.New(&clientv3.Client{KV: distantKV{f.Etcd}}, store.DefaultPrefix, f.Keyring())
				}), secret))
			}
			var serial atomic.Int64
			var callers sync.WaitGroup
			b.ResetTimer()
			for i := range load.callers {
				callers.Go(func() {
					for n := serial.Add(1); n <= int64(b.N); n = serial.Add(1) {
						if _, err := clients[i%len(clients)].addDomain(acme, fmt.Sprintf("www.d%d.example.com", n), &pb.Domain{Site: acmeWeb, Vouched: true}); err != nil {
							b.Error(err)
						}
					}
				})
			}
			callers.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "creates/s")
		})
	}
}
