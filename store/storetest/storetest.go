// Package storetest gives tests a store on a real etcd.
package storetest

import (
	"net"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/etcdembed"
	"github.com/shingle-proxy/shingle/store"
)

// A Fixture is an initialised store on an etcd of its own. It ends with the test.
type Fixture struct {
	*store.Store
	Etcd    *clientv3.Client
	KeyFile []byte

	member *etcdembed.Etcd
}

// New returns an empty store.
func New(tb testing.TB) *Fixture {
	tb.Helper()
	member, err := etcdembed.Start(tb.Context(), etcdembed.Config{Dir: tb.TempDir(), NoSync: true})
	must(tb, err)
	tb.Cleanup(member.Close)
	client, err := member.Client()
	must(tb, err)
	tb.Cleanup(func() { client.Close() })

	f := &Fixture{Etcd: client, KeyFile: store.NewKeyFile(), member: member}
	keyring, err := store.ParseKeyring(f.KeyFile)
	must(tb, err)
	f.Store = store.New(client, store.DefaultPrefix, keyring)
	must(tb, f.Init(tb.Context()))
	return f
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
	must(tb, f.Update(tb.Context(), fn))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
