package admin

import (
	"cmp"
	"errors"
	"strings"
	"time"

	"github.com/shingle-proxy/shingle/internal/admin/apierr"
	"github.com/shingle-proxy/shingle/internal/admin/request"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

// cascadeTime is how long one call goes on deleting, unless its deadline is near.
const cascadeTime = 20 * time.Second

// A cascade deletes what depends on a site or tenant, in many transactions. Each stands
// by itself, so it may stop anywhere.
type cascade[R record] struct {
	// survey refuses, before anything is deleted, what would be refused on the way.
	survey func(R) error
	// step does a bounded part of the work, and reports whether that was the last.
	step func(root func(*store.Tx) (R, error)) (done bool, err error)
	// pause makes sure that the next call goes on from here. It may be nil.
	pause func(root func(*store.Tx) (R, error)) error
}

// removeAll is remove, after a cascade.
func (k *kind[N, R, M]) removeAll(c *call, name N, req deleteRequest, work cascade[R]) (m M, err error) {
	// Every transaction asks again, as the record may change meanwhile.
	root := func(tx *store.Tx) (R, error) { return k.removable(c, tx, name, req) }
	var last reply[M]
	err = c.work.Write(true, func(tx *store.Tx) error {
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
		done, err = work.step(root)
		if done {
			m, err = k.remove(c, name, req)
			if !errors.Is(err, store.ErrInUse) {
				return m, err
			}
			err = nil // something has just been added
		}
		if err == nil && (c.Now().After(until) || c.running.Err() != nil) {
			if work.pause != nil {
				err = work.pause(root)
			}
			err = cmp.Or[error](err, apierr.DeleteUnfinished.Errorf("the %s has more to delete than one call has time for; repeat the call to go on", k.noun))
		}
	}
	if apierr.IsNotFound(err) {
		return k.remove(c, name, req) // which knows what to say
	}
	return m, err
}

func anyName(string) bool               { return true }
func anyDomainAtAll(*model.Domain) bool { return true }

// about says which of the records in a cascade err is about.
func about(noun, id string, err error) error {
	f := apierr.From(err)
	return f.Errorf("%s %q would be deleted too, and %s", noun, id, f.Message)
}

// surveyDomains fails if a tenant has a doomed domain that the caller may not delete. A provisioner
// may delete any but a shared wildcard.
func surveyDomains(c *call, tenant string, doomed func(*model.Domain) bool) error {
	if c.caller.IsOperator() {
		return nil
	}
	return eachDomain(c, tenant, func(name string) bool { return c.caller.Confined() || strings.HasPrefix(name, "*.") }, func(d *model.Domain) error {
		if err := c.caller.PermitDomain(d, nil); err != nil && doomed(d) {
			return about("domain", d.GetHostname(), err)
		}
		return nil
	})
}

// eachDomain calls fn for those of a tenant's domains whose names are wanted, until it fails.
func eachDomain(c *call, tenant string, wanted func(string) bool, fn func(*model.Domain) error) error {
	for cursor, more := "", true; more; more = cursor != "" {
		var (
			list []store.Listed[*model.Domain]
			next string
		)
		if err := c.work.View(func(tx *store.Tx) (err error) {
			list, next, err = domaindb.ListNamed(tx, tenant, cursor, request.MaxPageSize, wanted)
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
func deleteListed(c *call, list []store.Listed[*model.Domain], doomed func(*model.Domain) bool, begin func(*store.Tx) error, remove func(*store.Tx, *model.Domain) error) error {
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
		switch d, err := domaindb.Get(tx, listed.GetTenant(), host); {
		case apierr.IsNotFound(err), err == nil && !doomed(d):
			return nil
		case err != nil:
			return err
		default:
			if err := c.caller.PermitDomain(d, nil); err != nil {
				return about("domain", d.GetHostname(), err)
			}
			return remove(tx, d)
		}
	}
	for n := 0; len(left) > 0; left = left[n:] {
		err := c.work.Write(false, func(tx *store.Tx) error {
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
