package store

import (
	"google.golang.org/protobuf/proto"

	"github.com/shingle-proxy/shingle/internal/model"
)

// MaxHistory is how many of a site's latest versions are kept. Its last good one is
// kept besides, however old.
const MaxHistory = 20

// SetAuthor names the token to which this transaction's versions and events are put down.
func (tx *Tx) SetAuthor(tokenID string) { tx.author = tokenID }

// History returns the versions of s that are kept, newest first.
func (tx *Tx) History(s *model.Site) ([]*model.HistoryEntry, error) {
	var numbers []int64
	for n := s.GetVersion(); n >= 0 && recent(s, n); n-- {
		numbers = append(numbers, n)
	}
	if good := s.GetLastGood(); good != nil && !recent(s, good.GetVersion()) {
		numbers = append(numbers, good.GetVersion())
	}
	keys := make([]string, len(numbers))
	for i, n := range numbers {
		keys[i] = tx.keys.version(s, n)
	}
	if err := tx.load(keys...); err != nil {
		return nil, err
	}
	var history []*model.HistoryEntry
	for _, n := range numbers {
		entry, err := tx.entry(s, n)
		if err != nil {
			return nil, err
		}
		if entry != nil {
			history = append(history, entry)
		}
	}
	return history, nil
}

// Version returns version n of s, or fails with [ErrNotFound].
func (tx *Tx) Version(s *model.Site, n int64) (*model.HistoryEntry, error) {
	entry, err := tx.entry(s, n)
	if err == nil && entry == nil {
		err = errorf(ErrNotFound, "site %q has no version %d; it is at version %d, and keeps its latest %d and its last good one",
			s.Key().ID, n, s.GetVersion(), MaxHistory)
	}
	return entry, err
}

// entry returns version n of s, or nil if that is not kept.
func (tx *Tx) entry(s *model.Site, n int64) (*model.HistoryEntry, error) {
	entry := new(model.HistoryEntry)
	if ok, err := tx.get(tx.keys.version(s, n), entry); ok || err != nil {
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
func (tx *Tx) previousGood(s *model.Site) (*model.SiteVersion, error) {
	history, err := tx.History(s)
	for _, entry := range history {
		if v := entry.GetVersion(); v.GetVersion() < s.GetVersion() && v.Good() {
			return v, nil
		}
	}
	return nil, err
}

func recent(s *model.Site, n int64) bool { return n > s.GetVersion()-MaxHistory }

// number gives s, which takes the place of old if there is one, its version, trial and
// last good version. A new version goes into the history. Clearing the trial of one that
// was rejected makes a new one too.
func (tx *Tx) number(old, s *model.Site) error {
	retry := old.GetTrial().GetRejection() != nil && s.GetTrial() == nil
	s.Version, s.Trial, s.LastGood = old.GetVersion(), old.GetTrial(), old.GetLastGood()
	if old != nil && proto.Equal(old.GetConfig(), s.GetConfig()) && !retry {
		return nil
	}
	s.Version, s.Trial = s.GetVersion()+1, nil
	if old != nil && old.Current().Supersedes(old.GetLastGood()) {
		tx.setLastGood(s, old.Current())
	}
	tx.trim(s, s.GetVersion()-MaxHistory)
	return tx.put(tx.keys.version(s, s.GetVersion()),
		&model.HistoryEntry{Version: s.Current(), CreateUnixMilli: tx.now.UnixMilli(), Author: tx.author})
}

func (tx *Tx) setLastGood(s *model.Site, v *model.SiteVersion) {
	former := s.GetLastGood()
	s.LastGood = v
	if former != nil {
		tx.trim(s, former.GetVersion())
	}
}

// trim deletes version n of s, unless that is one to keep.
func (tx *Tx) trim(s *model.Site, n int64) {
	if good := s.GetLastGood(); n >= 0 && !recent(s, n) && (good == nil || good.GetVersion() != n) {
		tx.delete(tx.keys.version(s, n))
	}
}
