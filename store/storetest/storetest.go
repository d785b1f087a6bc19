// Package storetest gives tests a store on a real etcd: the embedded one, or the binary that
// SHINGLE_TEST_ETCD names.
package storetest

import (
	"net"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/certs/keyfile"
	"github.com/shingle-proxy/shingle/internal/node/etcdembed"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/etcdconn"
	"github.com/shingle-proxy/shingle/store/sealing"
)

// A Fixture is an initialised store on an etcd of its own. It ends with the test.
type Fixture struct {
	*store.Store
	Etcd    *clientv3.Client
	KeyFile []byte

	member member
}

// New returns an empty store.
func New(tb testing.TB) *Fixture {
	tb.Helper()
	return WithQuota(tb, 0)
}

// WithQuota returns an empty store on an etcd that is full at the given size.
func WithQuota(tb testing.TB, bytes int64) *Fixture {
	tb.Helper()
	f := start(tb, etcdembed.Config{Dir: tb.TempDir(), NoSync: true, QuotaBytes: bytes}, keyfile.New())
	must(tb, f.Init(tb.Context()))
	return f
}

// Shrink compacts and defragments etcd, and returns its size then.
func (f *Fixture) Shrink(tb testing.TB) int64 {
	tb.Helper()
	ctx, endpoint := tb.Context(), f.Listen(tb)
	client, err := etcdconn.Dial([]string{endpoint})
	must(tb, err)
	defer client.Close()
	status, err := client.Status(ctx, endpoint)
	must(tb, err)
	_, err = client.Compact(ctx, status.Header.GetRevision(), clientv3.WithCompactPhysical())
	must(tb, err)
	_, err = client.Defragment(ctx, endpoint)
	must(tb, err)
	status, err = client.Status(ctx, endpoint)
	must(tb, err)
	return status.DbSize
}

// Empty returns an etcd with no store, and the keys for one.
func Empty(tb testing.TB, keyFile []byte) *Fixture {
	tb.Helper()
	return start(tb, etcdembed.Config{Dir: tb.TempDir(), NoSync: true}, keyFile)
}

// Backup returns a second etcd with all that the first holds now, revisions included.
// To send the first one's clients there is to restore it.
func (f *Fixture) Backup(tb testing.TB) *Fixture {
	tb.Helper()
	dir := tb.TempDir()
	must(tb, f.member.CopyTo(dir))
	return start(tb, etcdembed.Config{Dir: dir, NoSync: true}, f.KeyFile)
}

func start(tb testing.TB, config etcdembed.Config, keyFile []byte) *Fixture {
	tb.Helper()
	member := startMember(tb, config)
	tb.Cleanup(member.Close)
	client, err := member.Client()
	must(tb, err)
	tb.Cleanup(func() { client.Close() })
	client.KV = patientKV{client.KV}
	keyring, err := sealing.ParseKeyring(keyFile)
	must(tb, err)
	return &Fixture{Store: store.New(client, store.DefaultPrefix, keyring), Etcd: client, KeyFile: keyFile, member: member}
}

// Replica returns the same store as another process would have it.
func (f *Fixture) Replica() *store.Store {
	return store.New(f.Etcd, store.DefaultPrefix, f.Keyring())
}

// Listen serves etcd on a new loopback port, and returns its address.
func (f *Fixture) Listen(tb testing.TB) string {
	tb.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	f.member.Serve(l)
	return l.Addr().String()
}

// Write commits a transaction, and fails the test if it cannot.
func (f *Fixture) Write(tb testing.TB, fn func(*store.Tx) error) {
	tb.Helper()
	must(tb, f.Update(patiently(tb.Context()), fn))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
