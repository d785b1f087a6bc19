package admin

import (
	"errors"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// A tenantCascade deletes a tenant's domains and then its sites, each time the first that are left.
type tenantCascade struct{ *call }

func cascadeTenant(c *call) cascade[*model.Tenant] {
	w := tenantCascade{c}
	return cascade[*model.Tenant]{survey: w.survey, step: w.step}
}

func (w tenantCascade) survey(t *model.Tenant) error {
	for cursor, more := "", true; more; {
		err := w.work.View(func(tx *store.Tx) error {
			list, err := sitedb.List(tx, t.GetId(), cursor, scanStep)
			for _, s := range list {
				if err := w.surveySite(tx, s.Record); err != nil {
					return err
				}
				cursor = s.Cursor
			}
			more = len(list) == scanStep
			return err
		})
		if err != nil {
			return err
		}
	}
	return surveyDomains(w.call, t.GetId(), anyDomainAtAll)
}

func (w tenantCascade) surveySite(tx *store.Tx, s *model.Site) error {
	if err := w.caller.PermitSite(s, nil); err != nil {
		return about("site", s.Key().ID, err)
	}
	usage, err := usagedb.Get(tx, s.Key())
	if usage.GetForeignDomains() > 0 {
		return apierr.InUse.Errorf("other tenants' domains use site %q; move them, or delete that site by force, first", s.Key().ID)
	}
	return err
}

func (w tenantCascade) step(root func(*store.Tx) (*model.Tenant, error)) (done bool, err error) {
	var found []store.Listed[*model.Domain]
	err = w.work.View(func(tx *store.Tx) error {
		t, err := root(tx)
		if err == nil {
			found, _, err = domaindb.ListNamed(tx, t.GetId(), "", scanStep, anyName)
		}
		return err
	})
	if err != nil {
		return false, err
	}
	if len(found) == 0 {
		return w.deleteSite(root)
	}
	return false, deleteListed(w.call, found, anyDomainAtAll,
		func(tx *store.Tx) error { _, err := root(tx); return err },
		func(tx *store.Tx, d *model.Domain) error {
			tx.Record(model.DomainEvent(shinglev1.Event_DELETED, d).Saying("with its tenant"))
			return domaindb.Delete(tx, d)
		})
}

// deleteSite deletes one of the tenant's sites, or reports that it has none.
func (w tenantCascade) deleteSite(root func(*store.Tx) (*model.Tenant, error)) (none bool, err error) {
	err = w.work.Write(false, func(tx *store.Tx) error {
		t, err := root(tx)
		if err != nil {
			return err
		}
		list, err := sitedb.List(tx, t.GetId(), "", 1)
		none = len(list) == 0
		if err != nil || none {
			return err
		}
		s := list[0].Record
		if err := w.surveySite(tx, s); err != nil {
			return err
		}
		tx.Record(model.SiteEvent(shinglev1.Event_DELETED, t, s).Saying("with its tenant"))
		return sitedb.Delete(tx, s)
	})
	if errors.Is(err, store.ErrInUse) {
		return false, nil // by a domain that has just been added
	}
	return none && err == nil, err
}
