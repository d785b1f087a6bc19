package shard_test

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/certs"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/shard"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/storetest"
)

var stored = flag.Int("stored", 100_000, "the larger number of domains in BenchmarkCopy")

// A stock is a store of many domains, and a file for a copy of it.
type stock struct {
	*storetest.Fixture
	bundle certs.Bundle
	path   string
}

func nth(i int) string { return fmt.Sprintf("shop%d.example.test", i) }

// put writes domains of about 1.6 KB straight to etcd, and returns the position of the last.
func (s *stock) put(b *testing.B, from, to int) (last model.Position) {
	b.Helper()
	var ops []clientv3.Op
	s.Write(b, func(tx *store.Tx) error { // which only seals their keys
		for i := from; i < to; i++ {
			d := storetest.Domain("acme", nth(i))
			d.Metadata = map[string]string{"padding": strings.Repeat("x", 900)}
			must(b, domaindb.SetCertificate(tx, d, s.bundle, shinglev1.Certificate_UPLOADED))
			value, err := proto.Marshal(d)
			must(b, err)
			ops = append(ops, clientv3.OpPut(store.DefaultPrefix+"/v1/"+storetest.ServingKey(d.Key()), "\x01"+string(value)))
		}
		return nil
	})
	for some := range slices.Chunk(ops, 128) {
		resp, err := s.Etcd.Txn(b.Context()).Then(some...).Commit()
		must(b, err)
		last.Revision = resp.Header.GetRevision()
	}
	return last
}

// start returns a shard once it can answer for every name.
func (s *stock) start(b *testing.B) (_ *shard.Shard, stop func()) {
	b.Helper()
	copied, err := shard.Open(shard.Config{Path: s.path, Store: s.Replica(), Log: slog.New(slog.DiscardHandler)})
	must(b, err)
	copied.Assign(model.AllPartitions())
	ctx, cancel := context.WithCancel(b.Context())
	ended := make(chan error)
	go func() { ended <- copied.Run(ctx) }()
	<-copied.Ready()
	return copied, func() { cancel(); must(b, <-ended); must(b, copied.Close()) }
}

// BenchmarkCopy shows what follows the number of domains stored, which only a load should.
// etcd is in the process, and its work is in the figures.
func BenchmarkCopy(b *testing.B) {
	for _, n := range []int{10_000, *stored} {
		b.Run(fmt.Sprint("stored=", n), func(b *testing.B) {
			s := &stock{storetest.New(b), storetest.Bundle(b, nth(0)), filepath.Join(b.TempDir(), "shard.db")}
			for i := 0; i < n; i += 1000 {
				s.put(b, i, min(i+1000, n))
			}
			b.Run("load", s.benchmarkLoad)
			_, stop := s.start(b)
			stop()
			b.Run("restart", s.benchmarkRestart)
			copied, stop := s.start(b)
			defer stop()
			b.Run("lookup", func(b *testing.B) { benchmarkLookup(b, copied, n) })
			b.Run("edit", func(b *testing.B) { s.benchmarkEdit(b, copied) })
			b.Run("import=1000", func(b *testing.B) {
				answer, _ := copied.Get(key(nth(0)))
				for b.Loop() {
					last := s.put(b, n, n+1000)
					last.Epoch, n = answer.Position.Epoch, n+1000
					must(b, copied.Await(b.Context(), last))
				}
			})
		})
	}
}

func (s *stock) benchmarkLoad(b *testing.B) {
	for b.Loop() {
		must(b, os.RemoveAll(s.path))
		_, stop := s.start(b)
		stop()
	}
	info, err := os.Stat(s.path)
	must(b, err)
	b.ReportMetric(float64(info.Size()>>20), "file-MiB")
}

func (s *stock) benchmarkRestart(b *testing.B) {
	for b.Loop() {
		_, stop := s.start(b)
		b.StopTimer()
		stop()
		b.StartTimer()
	}
}

func benchmarkLookup(b *testing.B, copied *shard.Shard, n int) {
	b.Helper()
	for b.Loop() {
		if answer, _ := copied.Get(key(nth(rand.N(n)))); answer.PrivateKey == nil {
			b.Fatalf("no key for %s", answer.Key)
		}
	}
}

// benchmarkEdit times a write to etcd until a subscriber is told of it.
func (s *stock) benchmarkEdit(b *testing.B, copied *shard.Shard) {
	b.Helper()
	session := copied.NewSession()
	session.Subscribe(key(nth(0)))
	defer session.Unsubscribe(key(nth(0)))
	for <-session.Wake(); b.Loop(); <-session.Wake() {
		s.put(b, 0, 1)
	}
}
