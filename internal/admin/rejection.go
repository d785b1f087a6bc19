package admin

import (
	"cmp"
	"fmt"
	"strings"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/auth"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
)

// rejection returns as much of r as the caller may know, or nil if r is. The record
// at fault is nil if there is none, or it is gone. A version is only a site's.
func (p *presenter) rejection(r *model.Rejection, atFault auth.OwnedRecord, version int64) *shinglev1.Rejection {
	if r == nil {
		return nil
	}
	m := new(shinglev1.Rejection)
	if r.GetUnixMilli() != 0 {
		m.RejectTime = timestamp(r.GetUnixMilli())
	}
	if p.caller.SeesEnvoys() {
		m.Envoy = envoyID(r.GetEnvoy())
	}
	if !p.caller.SeesFaultOf(atFault) {
		return m
	}
	if !p.caller.IsViewer() { // Envoy's words can quote what is hidden from one
		m.Reason = r.GetReason()
	}
	switch record := atFault.(type) {
	case *model.Site:
		m.Resource, m.SiteVersion = model.SiteName(record.GetTenant(), record.GetId()), version
	case *model.Domain:
		m.Resource = model.DomainName(record.GetTenant(), record.GetHostname())
	}
	return m
}

func (p *presenter) siteRejection(s *model.Site, v *model.SiteVersion) *shinglev1.Rejection {
	return p.rejection(v.GetTrial().GetRejection(), s, v.GetVersion())
}

// rejectionOf returns what an Envoy has held against d or what it is served from, or nil.
func (p *presenter) rejectionOf(tx *store.Tx, d, lender *model.Domain) (*shinglev1.Rejection, error) {
	own := cmp.Or(p.rejection(d.GetRejection(), d, 0), p.rejection(lender.GetRejection(), lender, 0))
	if own != nil || d.GetSite() == nil {
		return own, nil
	}
	s, err := sitedb.Get(tx, d.GetSite().GetTenant(), d.GetSite().GetId())
	return p.siteRejection(s, s.Current()), err
}

// liveRejection returns a rejection that a wait has seen.
func liveRejection(c *call, e *model.RejectedError) *shinglev1.Rejection {
	var atFault auth.OwnedRecord
	r := &model.Rejection{Envoy: e.Envoy, Reason: e.Reason}
	// If the store does not answer, the rejection is put down to no record.
	_ = c.work.View(func(tx *store.Tx) error {
		s, d, err := servingRecord(tx, e.Culprit.Key)
		switch {
		case s != nil && s.GetMeta().GetUid() == e.Culprit.UID:
			atFault = s
			entry, _ := sitedb.Version(tx, s, e.Culprit.Number)
			r.UnixMilli = entry.GetVersion().GetTrial().GetRejection().GetUnixMilli()
		case d != nil && d.GetMeta().GetUid() == e.Culprit.UID:
			atFault, r.UnixMilli = d, d.GetRejection().GetUnixMilli()
		}
		return err
	})
	return c.present.rejection(r, atFault, e.Culprit.Number)
}

// standingRejection returns the stored rejection that keeps the record at key from being
// served as it was written, or nil.
func standingRejection(c *call, key model.Key) (rejection *shinglev1.Rejection, err error) {
	err = c.work.View(func(tx *store.Tx) error {
		s, d, err := servingRecord(tx, key)
		// A tenant's claim on a name that another serves is not concerned.
		if ref := d.GetSite(); ref != nil && (!c.caller.Confined() || d.GetTenant() == c.caller.GetTenant()) {
			s, err = sitedb.Get(tx, ref.GetTenant(), ref.GetId())
			if s.GetLastGood() != nil {
				return nil
			}
		}
		if s.Current().Withheld() {
			rejection = c.present.siteRejection(s, s.Current())
		}
		return err
	})
	return rejection, err
}

// servingRecord returns the site or the domain at key, if there is one.
func servingRecord(tx *store.Tx, key model.Key) (s *model.Site, d *model.Domain, err error) {
	if tenant, id, _ := strings.Cut(key.ID, "/"); key.Kind == model.KindSite {
		s, err = sitedb.Get(tx, tenant, id)
	} else if host, bad := hostname.Parse(key.ID); key.Kind == model.KindDomain && bad == nil {
		d, err = domaindb.Serving(tx, host)
	}
	if apierr.IsNotFound(err) {
		err = nil
	}
	return s, d, err
}

func describeRejection(r *shinglev1.Rejection) string {
	who, what := "an Envoy", "the change"
	if r.GetEnvoy() != "" {
		who = "Envoy " + r.GetEnvoy()
	}
	if parts := strings.Split(r.GetResource(), "/"); len(parts) == 4 && parts[2] == "sites" {
		what = fmt.Sprintf("version %d of site %s/%s", r.GetSiteVersion(), parts[1], parts[3])
	} else if len(parts) == 4 {
		what = "domain " + parts[3]
	}
	if r.GetReason() == "" {
		return who + " rejected " + what + ", and the operator can see why"
	}
	return who + " rejected " + what + ": " + r.GetReason()
}
