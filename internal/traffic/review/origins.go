package review

import (
	"context"
	"errors"
	"strings"
	"time"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/traffic"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/sitedb"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

const (
	// faultLease is how long a stored fault holds unless it is renewed. So none stays for ever that the ledger
	// has no record of, as after a restore.
	faultLease = 30 * time.Minute
	// faultMemory is how long an origin that gets no request is taken to be as it last was.
	faultMemory = time.Hour
	// editLag is how long after an edit of a site a failure from before it may still be stored.
	editLag = 5 * time.Second
)

var problemCodes = map[traffic.Measure]shinglev1.Problem_Code{
	traffic.OriginRefused: shinglev1.Problem_ORIGIN_REFUSED,
	traffic.OriginTimeout: shinglev1.Problem_ORIGIN_TIMEOUT,
	traffic.OriginTLS:     shinglev1.Problem_ORIGIN_TLS,
	traffic.OriginDNS:     shinglev1.Problem_ORIGIN_DNS,
	traffic.OriginReset:   shinglev1.Problem_ORIGIN_RESET,
}

// A fault is what has been stored of a site, and when.
type fault struct {
	code   shinglev1.Problem_Code // or zero for none
	stored time.Time
}

// reviewOrigins brings the store's faults into line with the ledger.
func (r *Reviewer) reviewOrigins(ctx context.Context, duties model.PartitionSet, now time.Time) error {
	suspects, err := r.Ledger.Suspects(ctx)
	if err != nil {
		return err
	}
	known := r.faults
	r.faults = make(map[string]fault)
	for site, latest := range suspects {
		tenant, id, _ := strings.Cut(site, "/")
		if !duties.Has(model.SiteKey(tenant, id).Partition()) {
			continue
		}
		f, code, since := known[site], problemCodes[latest.Cause], r.relevantSince(model.SiteKey(tenant, id), now)
		if latest.Time.Unix() < since.Unix() {
			code = 0
		}
		// A cause that keeps changing is worth a write only now and then.
		if age := now.Sub(f.stored); (f.code == 0) != (code == 0) || age > faultLease/2 || f.code != code && age > interval*slowRounds {
			if failure := r.Store.Update(ctx, func(tx *store.Tx) error { return setFault(tx, tenant, id, code, now) }); failure != nil {
				err = failure
				continue
			}
			f = fault{code, now}
		}
		if r.faults[site] = f; code == 0 {
			err = errors.Join(err, r.Ledger.Clear(ctx, site, since))
		}
	}
	return err
}

// relevantSince returns from when a failure still says how a site is. An edit may have replaced the origin
// that failed, and if it has not, the next requests fail too.
func (r *Reviewer) relevantSince(site model.Key, now time.Time) time.Time {
	answer, _ := r.Copy.Get(site)
	s, _ := answer.Record.(*model.Site)
	if edited := time.UnixMilli(s.GetMeta().GetUpdateUnixMilli()).Add(editLag); now.Sub(edited) > editLag && now.Sub(edited) < faultMemory &&
		s.GetMeta().GetGeneration() > 1 {
		return edited
	}
	return now.Add(-faultMemory)
}

// setFault stores why a site's origin is failing, or for zero that none is. It records the start and the end.
func setFault(tx *store.Tx, tenant, id string, code shinglev1.Problem_Code, now time.Time) error {
	s, err := sitedb.Get(tx, tenant, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	t, err := tenantdb.Get(tx, tenant)
	if err != nil {
		return err
	}
	usage, err := usagedb.Get(tx, s.Key())
	was := usage.GetOriginFault()
	if err != nil || was == nil && code == 0 {
		return err
	}
	next := &model.OriginFault{Code: code, StartUnix: now.Unix(), ExpireUnix: now.Add(faultLease).Unix()}
	switch {
	case code == 0:
		next = nil
		tx.Record(model.SiteEvent(shinglev1.Event_ORIGIN_RECOVERED, t, s))
	case was.Holds(now):
		next.StartUnix = was.GetStartUnix()
	default:
		tx.Record(model.SiteEvent(shinglev1.Event_ORIGIN_FAILING, t, s).Saying(next.Cause()))
	}
	_, err = usagedb.Change(tx, s.Key(), func(u *model.Usage) { u.OriginFault = next })
	return err
}
