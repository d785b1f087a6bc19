// Package store is the transaction core over etcd. A [Tx] reads a snapshot, stages writes,
// and commits them only if nothing that it read has changed. Every transaction first checks
// that etcd still holds this store and has lost none of its writes.
//
// The core reads no tenant, site or domain. Package schema declares the keys, and each subject
// has a package of functions over a Tx, such as tenantdb and domaindb. Who may make a change
// is the concern of none of them. The tests in this folder exercise the subjects together.
package store

import (
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/namespace"
	"google.golang.org/grpc"

	"github.com/shingle-proxy/shingle/store/sealing"
)

// DefaultPrefix is the etcd key beneath which a store lives unless told otherwise.
const DefaultPrefix = "/shingle"

// A Store is the records beneath one prefix of one etcd cluster. It is safe for
// concurrent use.
//
// Once it has found etcd empty, holding another store, or without a write that it has seen,
// all reads and writes fail with [ErrNoStore], in every process, until one calls [Store.Adopt].
type Store struct {
	client   *clientv3.Client
	root     string // "<prefix>/v1/"
	etcd     Namespace
	keyring  *sealing.Keyring
	fence    fence
	id       writerID
	releases releases

	// writer is held by the one Update that may run. Nearly every write moves a
	// count that others move too, such as a shared site's, so writes made side
	// by side would only abort each other.
	writer lock
	// queue lets each caller have only one commit in line for writer.
	queue fairQueue
}

// New returns the store beneath prefix. It does not contact etcd.
func New(etcd *clientv3.Client, prefix string, keyring *sealing.Keyring) *Store {
	root := strings.TrimRight(prefix, "/") + "/v1/"
	s := &Store{
		client:  etcd,
		root:    root,
		etcd:    Namespace{namespace.NewKV(etcd.KV, root), namespace.NewWatcher(etcd.Watcher, root), etcd.Lease},
		keyring: keyring.Fork(),
		writer:  newLock(),
	}
	s.id.draw()
	return s
}

// A Namespace is etcd, with every key relative to a store's root.
type Namespace struct {
	clientv3.KV
	clientv3.Watcher
	clientv3.Lease
}

// Namespace returns etcd itself, for leases and watches. It makes none of a transaction's checks.
func (s *Store) Namespace() Namespace { return s.etcd }

// Root returns the prefix of every key of the store in etcd.
func (s *Store) Root() string { return s.root }

// Conn returns the connection to the member of etcd that is in use.
func (s *Store) Conn() *grpc.ClientConn { return s.client.ActiveConnection() }

// Keyring returns the keys that seal the store's secrets.
func (s *Store) Keyring() *sealing.Keyring { return s.keyring }
