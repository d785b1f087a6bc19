package storetest

import (
	"fmt"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/etcdconn"
	"github.com/shingle-proxy/shingle/store/sealing"
)

const root = store.DefaultPrefix + "/v1/"

// ServingKey returns where a record is kept, as [Fixture.Dump] spells it.
func ServingKey(key model.Key) string { return fmt.Sprintf("serving/%03x/%s", key.Partition(), key) }

// Dump returns every value of the store as etcd has it, by its key beneath the root. It
// leaves out the empty keys that say which processes have written.
func (f *Fixture) Dump(tb testing.TB) map[string]string {
	tb.Helper()
	resp, err := f.Etcd.Get(tb.Context(), root, clientv3.WithPrefix())
	must(tb, err)
	values := make(map[string]string, len(resp.Kvs))
	for _, kv := range resp.Kvs {
		if key := strings.TrimPrefix(string(kv.GetKey()), root); !strings.HasPrefix(key, "writer/") {
			values[key] = string(kv.GetValue())
		}
	}
	return values
}

// PutRaw writes a value behind the store's back. The key is as [Fixture.Dump] spells it.
func (f *Fixture) PutRaw(tb testing.TB, key, value string) {
	tb.Helper()
	_, err := f.Etcd.Put(tb.Context(), root+key, value)
	must(tb, err)
}

// Wipe deletes the store, identity and all.
func (f *Fixture) Wipe(tb testing.TB) {
	tb.Helper()
	_, err := f.Etcd.Delete(tb.Context(), root, clientv3.WithPrefix())
	must(tb, err)
}

// Via returns the store as a process would have it that reaches etcd at addr.
func (f *Fixture) Via(tb testing.TB, addr string) *store.Store {
	tb.Helper()
	client, err := etcdconn.Dial([]string{addr})
	must(tb, err)
	tb.Cleanup(func() { client.Close() })
	return store.New(client, store.DefaultPrefix, f.Keyring())
}

// WithKeys returns the store as a process would have it that has another key file.
func (f *Fixture) WithKeys(tb testing.TB, keyFile []byte) *store.Store {
	tb.Helper()
	keyring, err := sealing.ParseKeyring(keyFile)
	must(tb, err)
	return store.New(f.Etcd, store.DefaultPrefix, keyring)
}
