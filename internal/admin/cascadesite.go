package admin

import (
	"errors"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// A siteCascade deletes the domains that name a site. Nothing lists those, so it looks
// through the tenant's domains, or if others use the site, through all.
type siteCascade struct {
	*call
	cursor  string
	resumed bool
}

func cascadeSite(c *call) cascade[*model.Site] {
	w := &siteCascade{call: c}
	return cascade[*model.Site]{survey: w.survey, step: w.step, pause: w.pause}
}

func (w *siteCascade) survey(s *model.Site) error {
	return surveyDomains(w.call, s.GetTenant(), func(d *model.Domain) bool { return d.GetSite().Key() == s.Key() })
}

func (w *siteCascade) step(root func(*store.Tx) (*model.Site, error)) (done bool, err error) {
	var (
		found []store.Listed[*model.Domain]
		site  model.Key
		next  string
	)
	err = w.work.View(func(tx *store.Tx) error {
		s, err := root(tx)
		if err != nil {
			return err
		}
		site = s.Key()
		usage, err := usagedb.Get(tx, site)
		done = usage.GetDomains() == 0
		if err != nil || done {
			return err
		}
		if !w.resumed {
			w.cursor, w.resumed = usage.GetCascadeCursor(), true
		}
		scope := s.GetTenant()
		if usage.GetForeignDomains() > 0 {
			scope = ""
		}
		found, next, err = domaindb.ListNamed(tx, scope, w.cursor, scanStep, anyName)
		if errors.Is(err, store.ErrCursor) {
			return nil // it is of the wider scope, so start again
		}
		return err
	})
	if err != nil || done {
		return err == nil, err
	}
	err = deleteListed(w.call, found, func(d *model.Domain) bool { return d.GetSite().Key() == site },
		func(tx *store.Tx) error { return w.note(tx, root) },
		func(tx *store.Tx, d *model.Domain) error {
			tx.Record(model.DomainEvent(shinglev1.Event_DELETED, d).Saying("with its site"))
			_, err := discardDomain(w.call, tx, d)
			return err
		})
	w.cursor = next
	return false, err
}

func (w *siteCascade) note(tx *store.Tx, root func(*store.Tx) (*model.Site, error)) error {
	s, err := root(tx)
	if err != nil {
		return err
	}
	return sitedb.SetCascadeCursor(tx, s, w.cursor)
}

func (w *siteCascade) pause(root func(*store.Tx) (*model.Site, error)) error {
	return w.work.Write(false, func(tx *store.Tx) error { return w.note(tx, root) })
}
