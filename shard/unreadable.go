package shard

import (
	"slices"
	"sync"

	"github.com/shingle-proxy/shingle/internal/link"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// maxUnreadable is how many records routers are told of. A wait is for a recent write.
const maxUnreadable = 256

// unreadables are the records whose newest form has come from etcd and could not be read.
// Routers are told of them, so that a wait for one fails.
type unreadables struct {
	mu    sync.Mutex
	keys  []model.Key // oldest first
	count int32       // of the times that any was met, by a lookup too
}

// forget takes the keys that match off the list.
func (u *unreadables) forget(match func(model.Key) bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.keys = slices.DeleteFunc(u.keys, match)
}

func (u *unreadables) add(key model.Key) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.keys = append(u.keys, key); len(u.keys) > maxUnreadable {
		u.keys = slices.Delete(u.keys, 0, 1)
	}
}

func (u *unreadables) describe(status *link.Status) {
	u.mu.Lock()
	defer u.mu.Unlock()
	status.UnreadableRecords = u.count
	for _, key := range u.keys {
		status.UnreadableKeys = append(status.UnreadableKeys, link.HashKey(key))
	}
}

// vet reports whether a value that has come from etcd can be read, as a deletion can, and
// remembers the answer.
func (s *Shard) vet(entry store.Entry) bool {
	s.unreadable.forget(func(key model.Key) bool { return key == entry.Key })
	if entry.Value == nil {
		return true
	}
	record, err := store.Decode(entry.Key, entry.Value)
	if domain, ok := record.(*model.Domain); ok {
		_, err = s.store.Keyring().PrivateKey(domain)
	}
	if err != nil {
		s.unreadable.add(entry.Key)
		s.reportUnreadable(entry.Key, err)
	}
	return err == nil
}

func (s *Shard) reportUnreadable(key model.Key, err error) {
	s.unreadable.mu.Lock()
	s.unreadable.count++
	s.unreadable.mu.Unlock()
	s.log.Error("cannot read a record; its last good form stands, if there is one", "key", key.String(), "error", err)
}
