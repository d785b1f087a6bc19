package admin

import (
	"errors"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/hostname"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/store"
)

// cascadeTime is how long one call goes on deleting, unless its deadline is near.
const cascadeTime = 20 * time.Second

// A cascade deletes what depends on a site or tenant, in many transactions. Each stands
// by itself, so it may stop anywhere.
type cascade[R record] interface {
	// survey refuses, before anything is deleted, what would be refused on the way.
	survey(R) error
	// step does a bounded part of the work, and reports whether that was the last.
	step(root func(*store.Tx) (R, error)) (done bool, err error)
	// pause makes sure that the next call goes on from here.
	pause(root func(*store.Tx) (R, error)) error
}

// removeAll is remove, after a cascade.
func (k *kind[N, R, M]) removeAll(c *call, name N, req deleteRequest, work cascade[R]) (m M, err error) {
	// Every transaction asks again, as the record may change meanwhile.
	root := func(tx *store.Tx) (R, error) { return k.removable(c, tx, name, req) }
	var last reply[M]
	err = c.write(true, func(tx *store.Tx) error {
		r, err := root(tx)
		if err == nil {
			last, err = k.reply(c, tx, r)
		}
		return err
	})
	if err == nil {
		err = work.survey(last.record.(R))
	}
	if err == nil && req.GetValidateOnly() {
		return last.finish(true), nil
	}

	allowed := cascadeTime
	if deadline, ok := c.ctx.Deadline(); ok {
		allowed = min(allowed, time.Until(deadline)/2)
	}
	for until := c.Now().Add(allowed); err == nil; {
		var done bool
		if done, err = work.step(root); done {
			if m, err = k.remove(c, name, req); !errors.Is(err, store.ErrInUse) {
				return m, err
			}
			err = nil // something has just been added
		}
		if err == nil && (c.Now().After(until) || c.running.Err() != nil) {
			if err = work.pause(root); err == nil {
				err = deleteUnfinished.errorf("the %s has more to delete than one call has time for; repeat the call to go on", k.noun)
			}
		}
	}
	if missing(err) {
		return k.remove(c, name, req) // which knows what to say
	}
	return m, err
}

// A siteCascade deletes the domains that name a site. Nothing lists those, so it looks
// through the tenant's domains, or if others use the site, through all.
type siteCascade struct {
	*call
	cursor  string
	resumed bool
}

func (w *siteCascade) survey(s *model.Site) error {
	return w.surveyWildcards(s.GetTenant(), func(d *model.Domain) bool { return d.GetSite().Key() == s.Key() })
}

func (w *siteCascade) step(root func(*store.Tx) (*model.Site, error)) (done bool, err error) {
	var (
		found []store.Listed[*model.Domain]
		site  model.Key
		next  string
	)
	err = w.view(func(tx *store.Tx) error {
		s, err := root(tx)
		if err != nil {
			return err
		}
		site = s.Key()
		usage, err := tx.Usage(site)
		if done = usage.GetDomains() == 0; err != nil || done {
			return err
		}
		if !w.resumed {
			w.cursor, w.resumed = usage.GetCascadeCursor(), true
		}
		scope := s.GetTenant()
		if usage.GetForeignDomains() > 0 {
			scope = ""
		}
		if found, next, err = tx.DomainsNamed(scope, w.cursor, scanStep, anyName); errors.Is(err, store.ErrCursor) {
			return nil // it is of the wider scope, so start again
		}
		return err
	})
	if err != nil || done {
		return err == nil, err
	}
	err = w.deleteListed(found, func(d *model.Domain) bool { return d.GetSite().Key() == site },
		func(tx *store.Tx) error { return w.note(tx, root) },
		func(tx *store.Tx, d *model.Domain) error {
			tx.Record(model.DomainEvent(shinglev1.Event_DELETED, d).Saying("with its site"))
			_, err := tx.DiscardDomain(d, w.Retention, w.confined())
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
	return tx.SetCascadeCursor(s, w.cursor)
}

func (w *siteCascade) pause(root func(*store.Tx) (*model.Site, error)) error {
	return w.write(false, func(tx *store.Tx) error { return w.note(tx, root) })
}

// A tenantCascade deletes a tenant's domains and then its sites, each time the first that are left.
type tenantCascade struct{ *call }

func (w tenantCascade) survey(t *model.Tenant) error {
	for cursor, more := "", true; more; {
		err := w.view(func(tx *store.Tx) error {
			list, err := tx.Sites(t.GetId(), cursor, scanStep)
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
	return w.surveyWildcards(t.GetId(), anyDomainAtAll)
}

func (w tenantCascade) surveySite(tx *store.Tx, s *model.Site) error {
	if err := w.permitSite(s, nil); err != nil {
		return about("site", s.Key().ID, err)
	}
	usage, err := tx.Usage(s.Key())
	if usage.GetForeignDomains() > 0 {
		return inUse.errorf("other tenants' domains use site %q; move them, or delete that site by force, first", s.Key().ID)
	}
	return err
}

func (w tenantCascade) step(root func(*store.Tx) (*model.Tenant, error)) (done bool, err error) {
	var found []store.Listed[*model.Domain]
	err = w.view(func(tx *store.Tx) error {
		t, err := root(tx)
		if err == nil {
			found, _, err = tx.DomainsNamed(t.GetId(), "", scanStep, anyName)
		}
		return err
	})
	if err != nil {
		return false, err
	}
	if len(found) == 0 {
		return w.deleteSite(root)
	}
	return false, w.deleteListed(found, anyDomainAtAll,
		func(tx *store.Tx) error { _, err := root(tx); return err },
		func(tx *store.Tx, d *model.Domain) error {
			tx.Record(model.DomainEvent(shinglev1.Event_DELETED, d).Saying("with its tenant"))
			return tx.DeleteDomain(d)
		})
}

// deleteSite deletes one of the tenant's sites, or reports that it has none.
func (w tenantCascade) deleteSite(root func(*store.Tx) (*model.Tenant, error)) (none bool, err error) {
	err = w.write(false, func(tx *store.Tx) error {
		t, err := root(tx)
		if err != nil {
			return err
		}
		list, err := tx.Sites(t.GetId(), "", 1)
		if none = len(list) == 0; err != nil || none {
			return err
		}
		s := list[0].Record
		if err := w.surveySite(tx, s); err != nil {
			return err
		}
		tx.Record(model.SiteEvent(shinglev1.Event_DELETED, t, s).Saying("with its tenant"))
		return tx.DeleteSite(s)
	})
	if errors.Is(err, store.ErrInUse) {
		return false, nil // by a domain that has just been added
	}
	return none && err == nil, err
}

func (tenantCascade) pause(func(*store.Tx) (*model.Tenant, error)) error { return nil }

func anyName(string) bool               { return true }
func anyDomainAtAll(*model.Domain) bool { return true }

// about says which of the records in a cascade err is about.
func about(noun, id string, err error) error {
	f := explain(err)
	return f.errorf("%s %q would be deleted too, and %s", noun, id, f.message)
}

// surveyWildcards fails if a tenant has a doomed wildcard that the caller may not delete.
// It may delete any other domain within its reach.
func (c *call) surveyWildcards(tenant string, doomed func(*model.Domain) bool) error {
	if c.isOperator() {
		return nil
	}
	return c.eachDomain(tenant, func(name string) bool { return strings.HasPrefix(name, "*.") }, func(d *model.Domain) error {
		if err := c.permitDomain(d, nil); err != nil && doomed(d) {
			return about("domain", d.GetHostname(), err)
		}
		return nil
	})
}

// eachDomain calls fn for those of a tenant's domains whose names are wanted, until it fails.
func (c *call) eachDomain(tenant string, wanted func(string) bool, fn func(*model.Domain) error) error {
	for cursor, more := "", true; more; more = cursor != "" {
		var (
			list []store.Listed[*model.Domain]
			next string
		)
		if err := c.view(func(tx *store.Tx) (err error) {
			list, next, err = tx.DomainsNamed(tenant, cursor, maxPageSize, wanted)
			return err
		}); err != nil {
			return err
		}
		for _, d := range list {
			if err := fn(d.Record); err != nil {
				return err
			}
		}
		cursor = next
	}
	return nil
}

// deleteListed calls remove for those of list that are doomed, and still are when read
// again, with as many in a transaction as fit. Each transaction starts with begin.
func (c *call) deleteListed(list []store.Listed[*model.Domain], doomed func(*model.Domain) bool, begin func(*store.Tx) error, remove func(*store.Tx, *model.Domain) error) error {
	var left []*model.Domain
	for _, d := range list {
		if doomed(d.Record) {
			left = append(left, d.Record)
		}
	}
	one := func(tx *store.Tx, listed *model.Domain) error {
		host, err := hostname.Parse(listed.GetHostname())
		if err != nil {
			return err
		}
		switch d, err := tx.Domain(listed.GetTenant(), host); {
		case missing(err), err == nil && !doomed(d):
			return nil
		case err != nil:
			return err
		default:
			if err := c.permitDomain(d, nil); err != nil {
				return about("domain", d.GetHostname(), err)
			}
			return remove(tx, d)
		}
	}
	for n := 0; len(left) > 0; left = left[n:] {
		err := c.write(false, func(tx *store.Tx) error {
			err := begin(tx)
			for n = 0; err == nil && n < len(left) && !tx.Crowded(); n++ {
				err = one(tx, left[n])
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
