package sitedb

import (
	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/tenantdb"
)

// RecordVerdict stores an ACK or NACK on a version of a site, and moves its last good version to match.
func RecordVerdict(tx *store.Tx, v *model.Verdict) error {
	s := new(model.Site)
	if ok, err := tx.Get(schema.Serving(v.Subject().Key), s); !ok || s.GetMeta().GetUid() != v.GetUid() {
		return err
	}
	n := v.GetVersion()
	entry, err := historyEntry(tx, s, n)
	if err != nil || entry == nil || !entry.GetVersion().Record(v) {
		return err
	}
	if err := tx.Put(versionKey(s, n), entry); err != nil {
		return err
	}
	if v.GetRejection() != nil {
		t, err := tenantdb.Get(tx, s.GetTenant())
		if err != nil {
			return err
		}
		e := model.SiteEvent(shinglev1.Event_REJECTED, t, s)
		e.SiteVersion = n
		tx.Record(e)
	}
	switch heard, good := entry.GetVersion(), s.GetLastGood(); {
	case n == s.GetVersion():
		s.Trial = heard.GetTrial()
	case heard.Good() && (good == nil || good.GetVersion() < n):
		setLastGood(tx, s, heard)
	case good != nil && good.GetVersion() == n && !s.Current().Withheld() && !heard.GetTrial().GetAccepted():
		// While the fleet serves it, if others have accepted it, or with nothing else to
		// fall back on, it stays: one odd Envoy must not take the others back.
		previous, err := previousGood(tx, s)
		if err != nil || previous == nil {
			return err
		}
		setLastGood(tx, s, previous)
	default:
		return nil // only the history cares, so no host is woken
	}
	return store.Annotate(tx, s.Key(), s)
}
