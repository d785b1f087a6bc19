package issuing

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"time"

	"github.com/mholt/acmez/v3/acme"
	"google.golang.org/protobuf/proto"

	shinglev1 "github.com/shingle-proxy/shingle/api/shingle/v1"
	"github.com/shingle-proxy/shingle/internal/acme/acmeclient"
	"github.com/shingle-proxy/shingle/internal/acme/schedule"
	"github.com/shingle-proxy/shingle/internal/model"
	"github.com/shingle-proxy/shingle/internal/ownership/dnscheck"
	"github.com/shingle-proxy/shingle/store"
	"github.com/shingle-proxy/shingle/store/domaindb"
	"github.com/shingle-proxy/shingle/store/issuingdb"
)

// place checks that an order could succeed and is allowed, stores it, and then sends it.
func (j *job) place(ctx context.Context) (acmeclient.Order, error) {
	var none acmeclient.Order
	if err := j.confirm(ctx); err != nil {
		return none, err
	}
	replaces, suggested, err := j.replacement(ctx)
	if err != nil {
		return none, err
	}
	byDNS, pointed, problem := j.examine(ctx)
	if problem != nil {
		return none, cmp.Or[error](ctx.Err(), &schedule.Failure{Problem: problem})
	}
	if err := j.admit(ctx, suggested, byDNS, pointed); err != nil {
		return none, err
	}

	sendBy := time.UnixMilli(j.order.GetAttempt().GetStartUnixMilli()).Add(schedule.SendWithin)
	order, err := j.ca.client.NewOrder(ctx, j.signer, j.name.String(), replaces, sendBy)
	if e, ok := errors.AsType[*acmeclient.Error](err); ok && !e.Uncertain {
		// Most often it is alreadyReplaced, by an order that came to nothing.
		if replaces != nil && e.Final() && e.Type != acme.ProblemTypeAccountDoesNotExist {
			return none, j.startOver(ctx, schedule.Unplaced, true)
		}
		back := failureOf(e, j.name.String())
		back.Disposition = schedule.Unplaced
		return none, fmt.Errorf("%w: %w", back, e)
	}
	if err != nil {
		return none, err
	}
	return order, j.placed(ctx, order)
}

func (j *job) placed(ctx context.Context, order acmeclient.Order) error {
	j.reached = true
	return j.amend(ctx, func(o *model.Order) { o.RetryUnixMilli, o.Attempt.Url = 0, order.Location })
}

// replacement returns the leaf that the order is to name as replaced, if any, and whether
// this is the time that the CA suggests for that. If it now suggests a later one, the
// renewal is put off.
func (j *job) replacement(ctx context.Context) (leaf []byte, suggested bool, err error) {
	c := j.domain.GetCertificate()
	if directory := j.ca.account.Load().directory; !j.account.Ordered(c) || directory == nil || directory.RenewalInfo == "" {
		return nil, false, nil
	}
	window, _ := j.ca.renewalWindow(ctx, c.GetLeaf()) // a renewal goes ahead without ARI
	if d := proto.CloneOf(j.domain); j.plan.Lane != schedule.Reissue && window.Follow(time.Now(), d) && !j.s.rules.Load().Wants(time.Now(), d, nil) {
		return nil, false, cmp.Or(j.s.follow(ctx, j.domain, window), errLost)
	}
	if j.order.GetWithoutReplaces() {
		return nil, false, nil
	}
	return c.GetLeaf(), window.Has(time.Now()), nil
}

// examine chooses the challenge, or returns what in the name's records would defeat an order.
func (j *job) examine(ctx context.Context) (byDNS, pointed bool, problem *shinglev1.Problem) {
	undelegated := j.s.DNS.Delegated(ctx, j.name, j.delegate)
	var astray *shinglev1.Problem
	byDNS = undelegated == nil
	if j.domain.Serves() && (byDNS || !j.name.IsWildcard()) {
		astray = j.s.DNS.Points(ctx, j.name)
		pointed = astray == nil || astray.GetCode() == shinglev1.Problem_CDN_REDIRECT_LOOP
	}
	// A delegation gives certificates before traffic comes, but is often left behind when it goes.
	once := j.domain.GetCertificate().GetPointed()
	left := once && (astray.GetCode() == shinglev1.Problem_RECORD_MISSING || astray.GetCode() == shinglev1.Problem_RECORD_WRONG && j.s.DNS.Left(ctx, j.name))
	switch {
	case !byDNS && j.name.IsWildcard():
		return false, false, undelegated
	case !byDNS && !pointed, left:
		return false, false, astray
	}
	either := byDNS && pointed && !j.name.IsWildcard()
	if either && j.order.GetDnsFailed() {
		byDNS = false
	}
	ca := j.ca.inCAA(j.account)
	ca.Method = method(byDNS)
	problem = j.s.DNS.CAA(ctx, j.name, ca)
	if problem != nil && !dnscheck.Unknown(problem) && either {
		ca.Method = method(!byDNS)
		if j.s.DNS.CAA(ctx, j.name, ca) == nil { // the record allows only that
			return !byDNS, true, nil
		}
	}
	return byDNS, pointed || once, problem
}

// admit draws on the CA's allowances and stores an attempt, with its key, or fails.
func (j *job) admit(ctx context.Context, suggested, byDNS, pointed bool) error {
	key, err := newKey()
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	err = j.writeWithLimits(ctx, func(tx *store.Tx, j *job, b schedule.Buckets) (*shinglev1.Problem, error) {
		rules := *j.s.rules.Load()
		var err error
		rules.Control, err = issuingdb.Control(tx)
		if err != nil { // so that a pause is at once
			return nil, err
		}
		now := time.Now()
		if _, at, wanted := rules.Plan(now, j.domain, j.order); !wanted || at.After(now) {
			return nil, errLost
		}
		if problem := rules.Admit(now, j.plan, suggested, j.order, b); problem != nil {
			return problem, nil
		}
		a := j.order.GetAttempt()
		if a == nil {
			if need, _, _ := rules.Plan(now, j.domain, j.order); need.Barred.Has(j.plan.CA) {
				return nil, nil // it goes on to the next
			}
			return nil, errCrowded
		}
		a.Turn, a.Account, a.ByDns, a.Pointed = newTurn(), j.account.GetId(), byDNS, pointed
		j.s.Store.Keyring().SealOrderKey(j.order, der)
		if j.order.AwaitsDNS() || j.order.GetFailure() == shinglev1.Problem_AWAITING_ALLOWANCE { // which is over
			return nil, domaindb.SetIssuerProblem(tx, j.domain, nil)
		}
		return nil, nil
	})
	if err == nil && j.order.GetAttempt() == nil {
		return errLater
	}
	return err
}
