package store

import (
	"cmp"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/util/textutil"
)

// The most bytes of a rejection's texts that are stored.
const (
	maxEnvoyID = 256
	maxReason  = 2048
)

// Hear stores what an Envoy made of a version of a site or a generation of a domain.
// It writes nothing if that is no news, or is about something that is gone. It is no
// change to the record, whose generation and update time stay as they are.
func (tx *Tx) Hear(v *model.Verdict) error {
	subject := v.Subject()
	v = model.NewVerdict(subject, tx.bounded(v.GetRejection()))
	switch subject.Key.Kind {
	case model.KindSite:
		return tx.hearSite(v)
	case model.KindDomain:
		return tx.hearDomain(v)
	default:
		return nil
	}
}

func (tx *Tx) hearSite(v *model.Verdict) error {
	s := new(model.Site)
	if ok, err := tx.get(tx.keys.serving(v.Subject().Key), s); !ok || s.GetMeta().GetUid() != v.GetUid() {
		return err
	}
	n := v.GetVersion()
	entry, err := tx.entry(s, n)
	if err != nil || entry == nil || !entry.GetVersion().Hear(v) {
		return err
	}
	if err := tx.put(tx.keys.version(s, n), entry); err != nil {
		return err
	}
	if v.GetRejection() != nil {
		t, err := tx.Tenant(s.GetTenant())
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
		tx.setLastGood(s, heard)
	case good != nil && good.GetVersion() == n && !s.Current().Withheld() && !heard.GetTrial().GetAccepted():
		// While the fleet serves it, if others have accepted it, or with nothing else to
		// fall back on, it stays: one odd Envoy must not take the others back.
		previous, err := tx.previousGood(s)
		if err != nil || previous == nil {
			return err
		}
		tx.setLastGood(s, previous)
	default:
		return nil // only the history cares, so no host is woken
	}
	return tx.annotate(s.Key(), s)
}

func (tx *Tx) hearDomain(v *model.Verdict) error {
	d, err := tx.serving(v.Subject().Key.ID)
	if d == nil || d.GetMeta().GetUid() != v.GetUid() || d.GetMeta().GetGeneration() != v.GetVersion() ||
		d.GetRejection() != nil || v.GetRejection() == nil {
		return err
	}
	d.Rejection = v.GetRejection()
	tx.Record(model.DomainEvent(shinglev1.Event_REJECTED, d))
	return tx.annotate(d.Key(), d)
}

// annotate writes back a serving record with the Meta that it was read with.
func (tx *Tx) annotate(key model.Key, record versioned) error {
	record.GetMeta().Epoch, record.GetMeta().Revision = 0, 0
	return tx.put(tx.keys.serving(key), record)
}

func (tx *Tx) bounded(r *model.Rejection) *model.Rejection {
	if r == nil {
		return nil
	}
	return &model.Rejection{
		Envoy:     textutil.Clip(r.GetEnvoy(), maxEnvoyID),
		Reason:    textutil.Clip(r.GetReason(), maxReason),
		UnixMilli: cmp.Or(r.GetUnixMilli(), tx.now.UnixMilli()),
	}
}
