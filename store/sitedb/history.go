package sitedb

import (
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
)

// MaxHistory is how many of a site's latest versions are kept. Its last good one is
// kept besides, however old.
const MaxHistory = 20

// History returns the versions of s that are kept, newest first.
func History(tx *store.Tx, s *model.Site) ([]*model.HistoryEntry, error) {
	var numbers []int64
	for n := s.GetVersion(); n >= 0 && recent(s, n); n-- {
		numbers = append(numbers, n)
	}
	if good := s.GetLastGood(); good != nil && !recent(s, good.GetVersion()) {
		numbers = append(numbers, good.GetVersion())
	}
	keys := make([]string, len(numbers))
	for i, n := range numbers {
		keys[i] = versionKey(s, n)
	}
	if err := tx.Load(keys...); err != nil {
		return nil, err
	}
	var history []*model.HistoryEntry
	for _, n := range numbers {
		entry, err := historyEntry(tx, s, n)
		if err != nil {
			return nil, err
		}
		if entry != nil {
			history = append(history, entry)
		}
	}
	return history, nil
}

// Version returns version n of s, or fails with [store.ErrNotFound].
func Version(tx *store.Tx, s *model.Site, n int64) (*model.HistoryEntry, error) {
	entry, err := historyEntry(tx, s, n)
	if err == nil && entry == nil {
		err = store.Errorf(store.ErrNotFound, "site %q has no version %d; it is at version %d, and keeps its latest %d and its last good one",
			s.Key().ID, n, s.GetVersion(), MaxHistory)
	}
	return entry, err
}

// historyEntry returns version n of s, or nil if that is not kept.
func historyEntry(tx *store.Tx, s *model.Site, n int64) (*model.HistoryEntry, error) {
	entry := new(model.HistoryEntry)
	if ok, err := tx.Get(versionKey(s, n), entry); ok || err != nil {
		return entry, err
	}
	// A site may have been stored with no history.
	for _, v := range []*model.SiteVersion{s.Current(), s.GetLastGood()} {
		if v != nil && v.GetVersion() == n {
			return &model.HistoryEntry{Version: proto.CloneOf(v)}, nil
		}
	}
	return nil, nil
}

// previousGood returns the newest good version in the history of s before the current
// one, or nil.
func previousGood(tx *store.Tx, s *model.Site) (*model.SiteVersion, error) {
	history, err := History(tx, s)
	for _, entry := range history {
		if v := entry.GetVersion(); v.GetVersion() < s.GetVersion() && v.Good() {
			return v, nil
		}
	}
	return nil, err
}

func recent(s *model.Site, n int64) bool { return n > s.GetVersion()-MaxHistory }

// assignVersion gives s, which takes the place of old if there is one, its version, trial and
// last good version. A new version goes into the history. Clearing the trial of one that
// was rejected makes a new one too.
func assignVersion(tx *store.Tx, old, s *model.Site) error {
	retry := old.GetTrial().GetRejection() != nil && s.GetTrial() == nil
	s.Version, s.Trial, s.LastGood = old.GetVersion(), old.GetTrial(), old.GetLastGood()
	if old != nil && proto.Equal(old.GetConfig(), s.GetConfig()) && !retry {
		return nil
	}
	s.Version, s.Trial = s.GetVersion()+1, nil
	if old != nil && old.Current().Supersedes(old.GetLastGood()) {
		setLastGood(tx, s, old.Current())
	}
	trim(tx, s, s.GetVersion()-MaxHistory)
	entry := &model.HistoryEntry{Version: s.Current(), CreateUnixMilli: tx.Now().UnixMilli(), Author: tx.Author(), Person: tx.Person()}
	if s.GetSecrets() != nil {
		entry.Site = s.Key().String()
	}
	return tx.Put(versionKey(s, s.GetVersion()), entry)
}

func setLastGood(tx *store.Tx, s *model.Site, v *model.SiteVersion) {
	former := s.GetLastGood()
	s.LastGood = v
	if former != nil {
		trim(tx, s, former.GetVersion())
	}
}

// trim deletes version n of s, unless that is one to keep.
func trim(tx *store.Tx, s *model.Site, n int64) {
	if good := s.GetLastGood(); n >= 0 && !recent(s, n) && (good == nil || good.GetVersion() != n) {
		tx.Delete(versionKey(s, n))
	}
}

// historyPrefix starts the keys of the versions of s, and of no other site of its name.
func historyPrefix(s *model.Site) string {
	return schema.History.Key(s.Key().ID, schema.Number(s.GetMeta().GetUid()))
}

func versionKey(s *model.Site, n int64) string { return historyPrefix(s) + schema.Number(n) }
