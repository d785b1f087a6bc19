package domaindb

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/model/quota"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/schema"
	"github.com/shingle-proxy/shingle/store/tenantdb"
	"github.com/shingle-proxy/shingle/store/usagedb"
)

// A domain's record says what events have told of it. Each write compares that with how things
// stand, at no further cost. A domain can also go live or stop without being written: by its
// tenant's suspension, by its wildcard's certificate, or by time. [Announce] is for those.

// Lender returns the wildcard whose certificate d borrows or waits for, or nil.
func Lender(tx *store.Tx, d *model.Domain) (*model.Domain, error) {
	if !d.Verified() || !model.NeedsWildcard(d) {
		return nil, nil
	}
	host, err := hostname.Parse(d.GetHostname())
	if err != nil {
		return nil, err
	}
	wildcard, err := Wildcard(tx, host)
	if err != nil || !model.ChooseDomain(d, wildcard).Borrows() {
		return nil, err
	}
	return wildcard, nil
}

// news returns what is now to be said of d, and the events that say it, given what old has said.
func news(tx *store.Tx, old, d *model.Domain) (*model.Announced, []*model.Event, error) {
	t, err := tenantdb.Get(tx, d.GetTenant())
	if err != nil {
		return nil, nil, err
	}
	lender, err := Lender(tx, d)
	if err != nil {
		return nil, nil, err
	}
	said := old.GetAnnounced()
	if said == nil && old != nil { // an earlier release wrote it, and showed it as active if it had a certificate
		said = &model.Announced{Live: old.Verified() && (old.GetCertificate() != nil || lender.GetCertificate() != nil)}
	}
	var events []*model.Event
	down := d.WhyNotLive(t, lender, tx.Now())
	next := &model.Announced{Live: down == "", ExpiringUnix: said.GetExpiringUnix()}
	switch {
	case next.GetLive() && !said.GetLive():
		events = append(events, model.DomainEvent(shinglev1.Event_WENT_LIVE, d))
	case !next.GetLive() && said.GetLive():
		events = append(events, model.DomainEvent(shinglev1.Event_STOPPED_SERVING, d).Saying(down))
	}
	if c := d.GetCertificate(); next.GetLive() && c != nil && !tx.Now().Before(c.WarnTime()) && c.GetNotAfterUnix() != said.GetExpiringUnix() {
		next.ExpiringUnix = c.GetNotAfterUnix()
		events = append(events, model.DomainEvent(shinglev1.Event_CERTIFICATE_EXPIRING, d).Saying("it is valid until "+c.NotAfter().UTC().Format(time.RFC3339)))
	}
	return next, events, nil
}

// announce records what a write of d in place of old, which may be nil, means for its customer.
func announce(tx *store.Tx, old, d *model.Domain) (err error) {
	var events []*model.Event
	d.Announced, events, err = news(tx, old, d)
	tx.RecordEffects(events...)
	if d.IsWildcard() && (len(events) > 0 || old != nil && old.Terms() != d.Terms()) {
		tx.Mark(schema.Stirred.Key())
	}
	return err
}

// announceEnd is announce for a domain that is being deleted.
func announceEnd(tx *store.Tx, d *model.Domain) {
	if d.GetAnnounced().GetLive() || d.GetAnnounced() == nil && d.Verified() && d.GetCertificate() != nil {
		tx.RecordEffects(model.DomainEvent(shinglev1.Event_STOPPED_SERVING, d).Saying("it was deleted, or moved to another tenant"))
	}
	if d.IsWildcard() && d.Verified() {
		tx.Mark(schema.Stirred.Key())
	}
}

// outdated reports whether d's record has to be written to say what has been announced. One of an
// earlier release says nothing, which will do if it has a certificate. Without one, how it stood
// could no longer be told once its wildcard had changed.
func outdated(tx *store.Tx, d *model.Domain) (bool, error) {
	_, events, err := news(tx, d, d)
	return err == nil && (len(events) > 0 || d.GetAnnounced() == nil && model.NeedsWildcard(d)), err
}

// Unannounced returns the hostnames of those among some serving records that [Announce] would write.
func Unannounced(tx *store.Tx, domains []*model.Domain) (names []string, err error) {
	var keys []string
	for _, d := range domains {
		keys = append(keys, schema.Serving(model.TenantKey(d.GetTenant())))
		if host, err := hostname.Parse(d.GetHostname()); err == nil && model.NeedsWildcard(d) {
			if wildcard, ok := host.Wildcard(); ok {
				keys = append(keys, schema.Serving(model.DomainKey(wildcard)))
			}
		}
	}
	if err := tx.Prefetch(keys...); err != nil {
		return nil, err
	}
	for _, d := range domains {
		if due, _ := outdated(tx, d); due { // one that cannot be judged must not hold up the rest
			names = append(names, d.GetHostname())
		}
	}
	return names, nil
}

// Announce records the news of a name's serving record, if there is any. That is no edit of the domain.
func Announce(tx *store.Tx, name string) error {
	d, err := ServingNamed(tx, name)
	if d == nil {
		return err
	}
	if due, err := outdated(tx, d); !due {
		return err
	}
	if err := announce(tx, proto.CloneOf(d), d); err != nil {
		return err
	}
	return store.Annotate(tx, d.Key(), d)
}

// Stirred returns a position that changes whenever domains may have gone live or stopped by another record's doing.
func Stirred(tx *store.Tx) (model.Position, error) {
	key := schema.Stirred.Key()
	err := tx.Load(key)
	return model.Position{Epoch: tx.Position().Epoch, Revision: tx.Stored(key).GetModRevision()}, err
}

// Whoever keeps a domain's DNS can make its problems come and go without a write, which a tenant's
// rates would count. So their events have a daily limit of their own.
const (
	problemEventsPerTenant = 1000
	problemEventsPerDomain = 8
)

// announceProblems records the problems of d that end and start, as its status goes from old to next.
func announceProblems(tx *store.Tx, d *model.Domain, old, next *model.Status) error {
	var events []*model.Event
	tell := func(action shinglev1.Event_Action, codes, but []shinglev1.Problem_Code) {
		for _, code := range codes {
			if !slices.Contains(but, code) {
				e := model.DomainEvent(action, d)
				e.Problem, events = code, append(events, e)
			}
		}
	}
	tell(shinglev1.Event_PROBLEM_ENDED, codesIn(old), codesIn(next))
	tell(shinglev1.Event_PROBLEM_STARTED, codesIn(next), codesIn(old))
	if len(events) == 0 {
		return nil
	}
	_, err := usagedb.Change(tx, model.TenantKey(d.GetTenant()), func(u *model.Usage) {
		limit := quota.Rate{Amount: problemEventsPerTenant + problemEventsPerDomain*u.GetDomains(), Period: 24 * time.Hour}
		if pace := quota.Pace(u.GetProblemPace()); limit.Wait(pace, tx.Now()) == 0 {
			u.ProblemPace = int64(limit.Charge(pace, tx.Now(), len(events)))
			tx.RecordEffects(events...)
		}
	})
	return err
}

// codesIn leaves out a suspension, which the issuer does not clear when it ends, and which STOPPED_SERVING tells of.
func codesIn(s *model.Status) (codes []shinglev1.Problem_Code) {
	for _, p := range append(slices.Clone(s.GetChecker()), s.GetIssuer()) {
		if code := p.GetCode(); p != nil && code != shinglev1.Problem_TENANT_SUSPENDED && !slices.Contains(codes, code) {
			codes = append(codes, code)
		}
	}
	return codes
}
