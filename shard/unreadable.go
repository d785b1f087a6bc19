package shard

import (
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/link"
	"github.com/shingle-proxy/shingle/internal/util/wake"
	"github.com/shingle-proxy/shingle/store/watch"
)

const (
	// maxUnreadable is how many records are listed. Of the rest, only their partitions are.
	maxUnreadable = 256
	// checkBatch is how many partitions of an earlier release's copy are listed again at a time.
	checkBatch = 128
)

// unreadables are the records whose newest form has come from etcd and could not be read. The
// copy's position passes them by, so the file keeps a note of them, and routers are told of
// them, so that a wait for one fails. It is safe for concurrent use.
type unreadables struct {
	mu        sync.Mutex
	keys      []model.Key
	unlisted  model.PartitionSet // those that have more
	unchecked model.PartitionSet // those that may have, as an earlier release kept no note
	met       int64              // by this process
}

// restore replaces the list with what a file has noted.
func (u *unreadables) restore(s saved) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.keys, u.unlisted, u.unchecked = nil, model.SetOf(s.gaps.GetUnlisted()), model.SetOf(s.gaps.GetUnchecked())
	for _, name := range s.gaps.GetUnreadable() {
		key, _ := model.ParseKey(name)
		u.keys = append(u.keys, key)
	}
	u.forget(model.AllPartitions().Without(s.held()))
}

func (u *unreadables) forget(partitions model.PartitionSet) {
	u.keys = slices.DeleteFunc(u.keys, func(key model.Key) bool { return partitions.Has(key.Partition()) })
	u.unlisted, u.unchecked = u.unlisted.Without(partitions), u.unchecked.Without(partitions)
}

func (u *unreadables) has(key model.Key) bool {
	return slices.Contains(u.keys, key) || u.unlisted.Has(key.Partition())
}

func (u *unreadables) add(key model.Key) {
	if len(u.keys) < maxUnreadable && utf8.ValidString(key.ID) {
		u.keys = append(u.keys, key)
	} else {
		u.unlisted.Add(key.Partition())
	}
}

func (u *unreadables) note() *model.Gaps {
	gaps := &model.Gaps{Unlisted: u.unlisted.Bytes(), Unchecked: u.unchecked.Bytes()}
	for _, key := range u.keys {
		gaps.Unreadable = append(gaps.Unreadable, key.String())
	}
	return gaps
}

// partitions returns those that have such a record, and the next few that may.
func (u *unreadables) partitions() (known, unchecked model.PartitionSet) {
	u.mu.Lock()
	defer u.mu.Unlock()
	known = u.unlisted
	for _, key := range u.keys {
		known.Add(key.Partition())
	}
	for p := range u.unchecked.All() {
		if unchecked.Len() < checkBatch {
			unchecked.Add(p)
		}
	}
	return known, unchecked
}

func (u *unreadables) describe(status *link.Status) {
	u.mu.Lock()
	defer u.mu.Unlock()
	status.UnreadableRecords = int32(len(u.keys) + u.unlisted.Len())
	for _, key := range u.keys {
		status.UnreadableKeys = append(status.UnreadableKeys, link.HashKey(key))
	}
	if u.unlisted.Len() > 0 {
		status.UnreadablePartitions = u.unlisted.Bytes()
	}
}

// UnreadableMet returns how many times this process has found a record to be unreadable.
func (s *Shard) UnreadableMet() int64 {
	s.unreadable.mu.Lock()
	defer s.unreadable.mu.Unlock()
	return s.unreadable.met
}

// vet returns why a value that has come from etcd cannot be read, or nil. A deletion can be.
func (s *Shard) vet(entry watch.Entry) error {
	if entry.Value == nil {
		return nil
	}
	_, err := s.open(entry.Key, entry.Value)
	return err
}

// learn records whether some records can be read, each by its error or nil. Of the partitions
// in whole, they include all that cannot.
func (s *Shard) learn(results map[model.Key]error, whole model.PartitionSet) {
	var news []model.Key
	u := &s.unreadable
	u.mu.Lock()
	for key, err := range results {
		if err != nil && !u.has(key) {
			news = append(news, key)
		}
	}
	keys, unlisted, unchecked := slices.Clone(u.keys), u.unlisted, u.unchecked
	u.forget(whole)
	for key, err := range results {
		if err == nil {
			u.keys = slices.DeleteFunc(u.keys, func(listed model.Key) bool { return listed == key })
		} else if !u.has(key) {
			u.add(key)
		}
	}
	u.met += int64(len(news))
	changed := !slices.Equal(keys, u.keys) || unlisted != u.unlisted || unchecked != u.unchecked
	if changed {
		s.disk.noteMessage(gapsKey, u.note())
	}
	u.mu.Unlock()

	for _, key := range news {
		s.log.Error("cannot read a record; its last good form stands, if there is one", "key", key.String(), "error", results[key])
	}
	if changed {
		s.update(func() {})
		wake.Signal(s.flush)
	}
}
