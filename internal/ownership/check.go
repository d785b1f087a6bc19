package ownership

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/model/hostname"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
)

// restartAfter is how old a backoff must be for a request to start it again.
const restartAfter = 5 * time.Minute

// An occasion is why a domain is checked.
type occasion int

const (
	scheduled occasion = iota
	requested
	rechecked
	watched
)

// Check checks a tenant's claim now, verifies it if it can, and stores what is wrong. If
// anything is, the backoff starts again, as somebody is at work on the name. A claim that
// has gone is no error.
func (v *Verifier) Check(ctx context.Context, tenant string, name hostname.Name) error {
	return v.check(ctx, tenant, name, requested)
}

// Watch is [Verifier.Check] for a page that checks again and again while it is open. It
// leaves an order that has failed to its own backoff, unless a record has been mended.
func (v *Verifier) Watch(ctx context.Context, tenant string, name hostname.Name) error {
	return v.check(ctx, tenant, name, watched)
}

func (v *Verifier) check(ctx context.Context, tenant string, name hostname.Name, why occasion) error {
	err := v.try(ctx, tenant, name, why)
	if errors.Is(err, errStale) {
		err = v.try(ctx, tenant, name, why)
	}
	if errors.Is(err, errStale) { // others are at it
		return nil
	}
	return err
}

func (v *Verifier) try(ctx context.Context, tenant string, name hostname.Name, why occasion) error {
	var (
		c      claim
		status *model.Status
		entry  *model.Check
	)
	err := v.Store.View(ctx, func(tx *store.Tx) (err error) {
		if err := domaindb.PreloadCheck(tx, tenant, name); err != nil {
			return err
		}
		entry, err = domaindb.Check(tx, tenant, name.String())
		if err != nil {
			return err
		}
		c, err = loadClaim(tx, tenant, name)
		if err != nil {
			return err
		}
		status, err = domaindb.Status(tx, c.Domain)
		return err
	})
	switch gone := errors.Is(err, store.ErrNotFound); {
	case gone && entry != nil:
		return v.update(ctx, func(tx *store.Tx) error { return domaindb.EndChecks(tx, entry) })
	case gone:
		return nil
	case err != nil:
		return err
	case !c.Verified() && c.suspended(c.Domain): // it wins nothing, and its backoff runs on
		return nil
	}

	c, lack, err := v.settle(ctx, c)
	if err != nil {
		return err
	}
	problems := v.diagnose(ctx, c, lack)
	// A resolver that is down must not mark every domain, nor wipe out what is known of them.
	wanted := why == requested || why != rechecked && len(status.GetChecker()) == 0
	if ctx.Err() != nil || !wanted && slices.ContainsFunc(problems, dnscheck.Unknown) {
		return ctx.Err()
	}

	// The issuer may be waiting for records that have now been mended.
	if status.GetIssuer() != nil && (why == requested || len(problems) < len(status.GetChecker())) {
		if err := v.wakeIssuer(ctx, c, status.GetIssuer(), problems); err != nil {
			return err
		}
	}

	news := !sameProblems(problems, status.GetChecker())
	if why != requested { // a CDN gives other addresses each time
		news = !sameProblems(withoutAddresses(problems), withoutAddresses(status.GetChecker()))
	}
	// The checks of an exposed name go on, as its proof may be a record that is about to go.
	end := len(problems) == 0 && entry != nil && !c.exposed()
	start := len(problems) > 0 && (why == requested || why == watched || why == rechecked && news) &&
		time.Since(time.UnixMilli(entry.GetStartUnixMilli())) > restartAfter
	if !end && !start && !news {
		return nil
	}
	return v.write(ctx, c, func(tx *store.Tx, c claim) error {
		now, err := domaindb.Status(tx, c.Domain)
		switch {
		case err != nil:
		case !sameProblems(now.GetChecker(), status.GetChecker()): // which may be from a later look at DNS
			err = errStale
		case end:
			err = domaindb.EndChecks(tx, entry)
		case start:
			err = domaindb.StartCheck(tx, c.Domain)
		}
		if err != nil {
			return err
		}
		return domaindb.SetCheckerProblems(tx, c.Domain, problems)
	})
}

// settle verifies or displaces c if DNS says so. It returns c as it then is, and any problem
// with its proof.
func (v *Verifier) settle(ctx context.Context, c claim) (claim, *shinglev1.Problem, error) {
	if c.Verified() {
		return v.contest(ctx, c)
	}
	proof, p := v.prove(ctx, c)
	if p != nil {
		return c, p, nil
	}
	c, err := v.verify(ctx, c, proof)
	return c, nil, err
}

// diagnose returns lack, if there is that, and what else would keep c from working. It
// stops at the first question that DNS leaves unanswered, as the rest would only wait as long.
func (v *Verifier) diagnose(ctx context.Context, c claim, lack *shinglev1.Problem) (problems []*shinglev1.Problem) {
	if lack != nil {
		problems = append(problems, lack)
	}
	add := func(applies bool, check func() *shinglev1.Problem) {
		if applies && !slices.ContainsFunc(problems, dnscheck.Unknown) {
			if p := check(); p != nil {
				problems = append(problems, p)
			}
		}
	}
	add(c.Serves(), func() *shinglev1.Problem { return v.DNS.Points(ctx, c.name) })
	borrows := model.ChooseDomain(c.Domain, c.wildcard).Borrows()
	// Not for a pending claim, by which anyone could read these records of an internal name.
	orders := v.CAs != nil && c.Verified() && c.Managed() && !borrows
	add(orders && c.name.IsWildcard(), func() *shinglev1.Problem { return v.DNS.Delegated(ctx, c.name, c.tenants[c.GetTenant()].Delegate()) })
	add(orders, func() *shinglev1.Problem { return v.DNS.CAA(ctx, c.name, v.CAs()...) })
	return problems
}

// withoutAddresses returns copies of problems, less the addresses that were seen.
func withoutAddresses(problems []*shinglev1.Problem) (copies []*shinglev1.Problem) {
	for _, p := range problems {
		p = proto.CloneOf(p)
		p.Seen = slices.DeleteFunc(p.GetSeen(), func(r *shinglev1.DnsRecord) bool { return r.GetType() == "A" || r.GetType() == "AAAA" })
		copies = append(copies, p)
	}
	return copies
}

// sameProblems reports whether a and b differ in their start times at most.
func sameProblems(a, b []*shinglev1.Problem) bool {
	return slices.EqualFunc(a, b, func(a, b *shinglev1.Problem) bool {
		a = proto.CloneOf(a)
		a.StartTime = b.GetStartTime()
		return proto.Equal(a, b)
	})
}
